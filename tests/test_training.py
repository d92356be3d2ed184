"""What `train.py` computes."""

import numpy as np
import pandas as pd
import pytest
import torch

import transcriptions
from commands import QUIET, TINY_GAN, assert_same_state, checkpoint, run, summary, train
from twinstep.data.games import QuadraticGame
from twinstep.data.synthetic import SyntheticStream

GAME_METHODS = ["adam3", "oadagrad", "sadam", "amsgrad", "oadam", "extra_adam", "alt_adam"]
STREAM_METHODS = ["ht", "sgd", "nlms", "nesterov"]


def table(folder, name="metrics.csv"):
    return pd.read_csv(folder / name, index_col="step")


@pytest.mark.parametrize(
    "setting",
    [
        *(f"data=game optimizer={name}" for name in GAME_METHODS),
        *(f"optimizer={name}" for name in STREAM_METHODS),
        "data=bilinear optimizer=alt_adam optimizer.critic_steps=3 lookahead.period=4",
        "data=bilinear optimizer=adam3 lookahead.period=5",
        "optimizer=ht data.regressors=constant model.nesterov_start=true",
    ],
)
def test_autograd_follows_the_compiled_trajectory(setting, tmp_path):
    fast, slow = (
        run(tmp_path / mode, setting, f"steps=70 data.replicas=3 model.compiled={mode}")
        for mode in ("true", "false")
    )
    states = (checkpoint(folder)["state_dict"] for folder in (fast, slow))
    torch.testing.assert_close(*states, rtol=1e-10, atol=1e-10)
    np.testing.assert_allclose(table(fast, "replicas.csv"), table(slow, "replicas.csv"), 1e-9)


def test_the_games_metrics_are_the_papers(tmp_path):
    metrics, game = (
        table(run(tmp_path / "run", "steps=500 model.diagnostics=true")),
        QuadraticGame(0),
    )

    def field(z, s):
        return np.array([s + 2 * z[0] + 0.01 * z[1], s + 2 * z[1] - 0.01 * z[0]])

    draws = game.draws(0, 500, 1).ravel()
    path = transcriptions.adam3(
        np.zeros(2), lambda z, k: field(z, draws[k]), 0.01, (0, 1 / (1 + 1010**2), 0.1)
    )
    z = np.array([np.zeros(2), *(next(path) for _ in range(500))])
    squares = (field(z.T, 1012 / 3) ** 2).sum(0)
    error = np.linalg.norm(z - game.equilibrium, axis=1) / np.linalg.norm(game.equilibrium)
    steps = metrics.index.to_numpy()
    np.testing.assert_allclose(metrics.error, error[steps], rtol=1e-10)
    np.testing.assert_allclose(
        metrics.mean_sq_grad, squares.cumsum()[steps - 1] / steps, rtol=1e-10
    )
    np.testing.assert_allclose(metrics.field_norm, np.sqrt(squares[steps]), rtol=1e-10)
    assert metrics.step_size[500] == pytest.approx(0.01 / 1010, rel=0.01)


def test_figure_1_at_full_size(tmp_path):
    assert (
        train("-m", QUIET, f"hydra.sweep.dir={tmp_path} data=game optimizer=adam3,sadam").code == 0
    )
    adam3, sadam = summary(tmp_path / "0"), summary(tmp_path / "1")
    assert adam3["steps"] == 10**7 and adam3["error"] < 0.015 and 560 < adam3["mean_sq_grad"] < 600
    assert table(tmp_path / "0").error[10**5] == pytest.approx(0.14, abs=0.02)
    assert (sadam["error"], sadam["mean_sq_grad"]) == pytest.approx((0.997, 226_100), rel=1e-3)


def test_the_tuner_recovers_the_parameters(tmp_path):
    result = summary(run(tmp_path / "run", "optimizer=ht"))
    truth = SyntheticStream(0).truth
    error = np.linalg.norm(result["coefficients"] - truth) / np.linalg.norm(truth)
    assert error == pytest.approx(result["param_error"]) and error < 0.02
    assert (tmp_path / "run" / "figures" / "curves.png").exists()


def test_the_regressions_errors_are_one_step_ahead(tmp_path):
    folder = run(tmp_path / "run", "optimizer=ht steps=333")
    (phi,), (y,) = SyntheticStream(0).rows(0, 333)
    path = transcriptions.ht(
        np.zeros(16),
        lambda w, k: phi[k] * (phi[k] @ w - y[k]) / (1 + phi[k] @ phi[k]),
        0.1,
        0.5,
        1e-6,
    )
    squares = ((phi * [np.zeros(16), *(next(path) for _ in range(332))]).sum(1) - y) ** 2
    assert summary(folder)["rmse"] == pytest.approx(np.sqrt(squares[166:].mean()), rel=1e-10)
    metrics = table(folder)
    windows = [np.sqrt(part.mean()) for part in np.split(squares, metrics.index[:-1])]
    np.testing.assert_allclose(metrics.prediction_error, windows, rtol=1e-10)


def test_any_torch_optimizer_can_stand_in(tmp_path):
    custom = "data=regression optimizer=custom optimizer._target_=torch.optim.SGD"
    theirs = run(
        tmp_path / "a", custom, "+optimizer.momentum=0.9 +optimizer.nesterov=true steps=50"
    )
    ours = run(tmp_path / "b", "optimizer=nesterov optimizer.lr=1e-3 steps=50")
    np.testing.assert_allclose(summary(ours)["coefficients"], summary(theirs)["coefficients"])


def test_the_digits_gan_learns(tmp_path):
    folder = run(
        tmp_path / "run",
        "data=digits steps=200 data.batch_size=32 eval.every=10 eval.samples=500 eval.splits=1",
    )
    scores = table(folder).dropna(subset="digit_score")
    assert scores.digit_score[200] > scores.digit_score[10] + 1.5
    assert scores.digit_fid[200] < scores.digit_fid[10] / 3
    assert set(scores.score_samples) == {500} and set(scores.score_weights) == {"digit-classifier"}
    assert len(list(folder.glob("figures/samples-*.png"))) == 20


@pytest.mark.parametrize("method", ["adam3", "extra_adam", "alt_adam"])
@pytest.mark.parametrize("path", ["model.compiled=true", "model.graph=true"])
def test_the_gans_fast_paths_follow_the_plain_one(method, path, tmp_path):
    # With ε = 1, rounding noise in gradients that are truly zero is not blown up to whole steps.
    common = f"{TINY_GAN} steps=4 optimizer={method} optimizer.eps=1 optimizer.lr=0.1"
    common += " trainer.precision=64-true"
    fast, plain = (
        run(tmp_path / "a", common, path),
        run(tmp_path / "b", common, "model.compiled=false"),
    )
    states = (checkpoint(folder)["state_dict"] for folder in (fast, plain))
    torch.testing.assert_close(*states, rtol=0, atol=1e-9)


def test_bf16_stays_near_float32_with_a_two_gradient_method(tmp_path):
    common = f"{TINY_GAN} steps=2 optimizer=extra_adam optimizer.eps=1 optimizer.lr=0.02"
    common += " data.batch_size=64"  # rounding differs between CPUs, and averages out in a batch
    low, full = (
        run(tmp_path / "a", common, "trainer.precision=bf16-mixed"),
        run(tmp_path / "b", common),
    )
    # The critic's loss is the small difference of two terms, so each term is compared.
    low, full = (
        [s["critic_loss"] - s["penalty"], s["penalty"], s["generator_loss"], s["field_norm"]]
        for s in map(summary, (low, full))
    )
    assert low == pytest.approx(full, rel=0.05) and low != full


def test_watching_a_gan_changes_nothing(tmp_path):
    common = f"{TINY_GAN} steps=6 model.ema_decay=0.9"
    watched = (
        "eval.samples=40 eval.every=2 eval.iterate=x model.log_every=1 checkpoint.every_seconds=0"
    )
    state = torch.get_rng_state()
    quiet, busy = run(tmp_path / "a", common), run(tmp_path / "b", common, watched)
    assert_same_state(quiet, busy)
    assert torch.equal(torch.get_rng_state(), state)
    other = checkpoint(run(tmp_path / "c", common, "seed=1"))["state_dict"]
    assert not torch.equal(
        other["critic.0.weight"], checkpoint(quiet)["state_dict"]["critic.0.weight"]
    )


@pytest.mark.parametrize("setting", ["data=game", "optimizer=ht data.regressors=correlated"])
def test_watching_a_stream_changes_nothing(setting, tmp_path):
    sparse = run(tmp_path / "a", setting, "steps=20000 model.logs_per_decade=1")
    dense = run(tmp_path / "b", setting, "steps=20000 checkpoint.every_seconds=0")
    for key in "error", "mean_sq_grad", "rmse", "coefficients":
        assert summary(sparse).get(key) == summary(dense).get(key)


@pytest.mark.parametrize("method", [*GAME_METHODS, *STREAM_METHODS])
def test_an_optimizer_alone_picks_data_and_the_command_line_wins(method):
    listing = train(f"optimizer={method} optimizer.lr=0.0123 --cfg job --resolve").out
    assert f"name: {'game' if method in GAME_METHODS else 'regression'}" in listing
    assert "lr: 0.0123" in listing.partition("\noptimizer:")[2]


def test_help_teaches_the_commonest_commands():
    assert train("--help").out.count("python train.py") == 5
