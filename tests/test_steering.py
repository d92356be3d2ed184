"""Each player's rate, schedulers, clipping and accumulation, with every optimizer."""

import numpy as np
import pytest
import torch

from commands import assert_same_run, checkpoint, run, summary, train
from twinstep.data.games import QuadraticGame

pytestmark = pytest.mark.usefixtures("without_curves")

METHODS = [
    *(
        f"optimizer={name}"
        for name in ["adam3", "oadagrad", "sadam", "amsgrad", "oadam", "extra_adam"]
    ),
    "optimizer=alt_adam optimizer.critic_steps=2 lookahead.period=2",
    "optimizer=custom",
]
GAN = (
    "data=digits eval.samples=0 model.latent=3 trainer.precision=64-true "
    "model.generator._target_=own.smooth_generator model.critic._target_=own.smooth_critic"
)
SGD = "optimizer=custom optimizer._target_=torch.optim.SGD"
HALVING = (
    "+scheduler._target_=torch.optim.lr_scheduler.StepLR +scheduler.step_size=2 "
    "+scheduler.gamma=0.5"
)


def weights(folder, player):
    state = checkpoint(folder)["state_dict"]
    return torch.cat([value.flatten() for key, value in state.items() if key.startswith(player)])


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    return run(tmp_path_factory.mktemp("start"), GAN, SGD, "optimizer.lr=0 steps=1")


@pytest.mark.parametrize("method", METHODS)
def test_accumulating_matches_the_large_batch(method, tmp_path):
    common = f"{GAN} {method} steps=3 model.loss=non_saturating model.penalty=1 optimizer.lr=0.01"
    large = run(tmp_path / "large", common, "data.batch_size=12")
    small = run(tmp_path / "small", common, "data.batch_size=4 +trainer.accumulate_grad_batches=3")
    states = (checkpoint(folder)["state_dict"] for folder in (small, large))
    torch.testing.assert_close(*states, rtol=0, atol=1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_all_of_them_together_resume_exactly(method, start, tmp_path):
    common = f"{GAN} {method} {HALVING} optimizer.lr=0 optimizer.critic_lr=0.08"
    common += " +trainer.gradient_clip_val=0.01 +trainer.accumulate_grad_batches=2"
    whole, parts = run(tmp_path / "a", common, "steps=5"), run(tmp_path / "b", common, "steps=3")
    assert train(f"resume={parts} steps=5 trust=[own]").code == 0
    assert_same_run(parts, whole)
    groups = checkpoint(whole)["optimizer_states"][0]["param_groups"]
    assert [group["lr"] for group in groups] == [0, 0.02]
    assert torch.equal(weights(whole, "generator"), weights(start, "generator"))
    assert not torch.equal(weights(whole, "critic"), weights(start, "critic"))
    refused = train(f"resume={parts} steps=6 trust=[own] +trainer.gradient_clip_val=1")
    assert "gradient_clip_val=1 (the run has 0.01)" in refused.err


@pytest.mark.parametrize(("algorithm", "order"), [("norm", 2), ("value", torch.inf)])
def test_each_players_gradient_is_clipped_on_its_own(algorithm, order, start, tmp_path):
    clipping = f"+trainer.gradient_clip_val=1e-3 +trainer.gradient_clip_algorithm={algorithm}"
    folder = run(
        tmp_path / "run", GAN, SGD, clipping, "optimizer.lr=1 optimizer.critic_lr=3 steps=1"
    )
    moves = [(weights(folder, p) - weights(start, p)).norm(order) for p in ("generator", "critic")]
    assert moves == pytest.approx([1e-3, 3e-3], rel=1e-4)


def test_a_game_follows_the_plain_recursion(tmp_path):
    options = "optimizer.lr=0.1 optimizer.critic_lr=0.02 +trainer.gradient_clip_val=300"
    more = "+trainer.accumulate_grad_batches=3 data.replicas=2 steps=9"
    folder = run(tmp_path / "run", "data=game", SGD, HALVING, options, more)
    z = np.zeros((2, 2))
    for k, draws in enumerate(QuadraticGame(0, replicas=2).draws(0, 9, 3)):
        field = np.mean(
            [[s + 2 * z[0] + 0.01 * z[1], s + 2 * z[1] - 0.01 * z[0]] for s in draws], 0
        )
        z -= 0.5 ** (k // 2) * np.array([[0.1], [0.02]]) * field.clip(-300, 300)
    np.testing.assert_allclose([weights(folder, name) for name in ("theta", "alpha")], z, 1e-6)


@pytest.mark.parametrize("method", METHODS[:1] + METHODS[5:7])
def test_the_compiled_game_has_each_players_rate(method, tmp_path):
    common = (
        f"data=game {method} optimizer.critic_lr=0.3 steps=40 +trainer.accumulate_grad_batches=2"
    )
    fast, slow = (
        run(tmp_path / mode, common, f"model.compiled={mode}") for mode in ("true", "false")
    )
    states = (checkpoint(folder)["state_dict"] for folder in (fast, slow))
    torch.testing.assert_close(*states, rtol=1e-10, atol=1e-10)
    assert weights(fast, "alpha").abs() > 5 * weights(fast, "theta").abs()


def test_a_scheduled_stream_resumes_exactly_past_its_half(tmp_path):
    common = f"optimizer=ht {HALVING} +trainer.gradient_clip_val=0.1"
    whole, parts = run(tmp_path / "a", common, "steps=12"), run(tmp_path / "b", common, "steps=9")
    assert train(f"resume={parts} steps=12").code == 0
    assert_same_run(parts, whole)
    plain = run(tmp_path / "c", "optimizer=ht steps=12")
    assert summary(plain)["coefficients"] != summary(whole)["coefficients"]


def test_a_plateau_is_judged_by_the_objective(tmp_path):
    plateau = "+scheduler._target_=torch.optim.lr_scheduler.ReduceLROnPlateau +scheduler.patience=0"
    watched = "+callbacks.mine._target_=own.Parabola objective=parabola eval.every=2 steps=10"
    folder = run(tmp_path / "run", GAN, plateau, watched, "optimizer.lr=1e-2")
    # The checkpoint comes before the last check, so only that of step 8 has lowered the rate.
    assert checkpoint(folder)["optimizer_states"][0]["param_groups"][0]["lr"] == pytest.approx(1e-3)
    assert "+scheduler.mode=max" in train("data=digits", plateau).err
