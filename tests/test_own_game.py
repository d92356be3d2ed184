"""`data._target_` as a game of the user's."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import pytorch_lightning as pl
import torch
from torch.utils.data import DataLoader

import own_games
from commands import QUIET, assert_same_run, checkpoint, run, summary, train
from twinstep.data.games import QuadraticGame, ZeroSumGame
from twinstep.models import Game
from twinstep.optim import Adam3

MATRIX = "data=own_game data._target_=matrix_game.MatrixGame"
SGD = partial(torch.optim.SGD, lr=0.1)


def fit(model, *data, **options):
    quiet = dict(logger=False, enable_checkpointing=False, enable_progress_bar=False)
    pl.Trainer(enable_model_summary=False, **quiet, **options).fit(model, *data)
    return model


def test_an_overridden_payoff_is_the_one_that_is_played():
    optimizer = partial(Adam3, lr=0.1, betas=(0, 0.9, 0.5))
    known, unknown = (
        fit(Game(game(), optimizer), max_steps=250)
        for game in (own_games.Solved, own_games.Shifted)
    )
    assert [player.item() for player in unknown()] == pytest.approx([3, -2], abs=1e-3)
    assert known.latest["error"] < 1e-3 and known.objective == "error"
    # Figure 1's equilibrium is not this game's.
    assert "error" not in unknown.latest and unknown.objective == "field_norm"


@pytest.mark.parametrize(
    "method",
    ["optimizer=extra_adam", "optimizer=alt_adam optimizer.critic_steps=2 lookahead.period=2"],
)
def test_figure_1s_payoff_as_ones_own_gives_the_compiled_loops_run(method, tmp_path):
    common = f"data=game {method} data.replicas=2 steps=12 model.diagnostics=true"
    common += " +trainer.accumulate_grad_batches=2"
    stock = run(tmp_path / "stock", common)
    own = run(tmp_path / "own", common, "data._target_=own_games.Same")
    torch.testing.assert_close(
        *(checkpoint(f)["state_dict"] for f in (own, stock)), rtol=1e-10, atol=0
    )
    ours, theirs = (pd.read_csv(f / "replicas.csv") for f in (own, stock))
    shared = ["error", "mean_sq_grad", "field_norm", "step_size"]
    np.testing.assert_allclose(ours[shared], theirs[shared], rtol=1e-10)


def test_the_curves_are_the_closed_forms(tmp_path):
    sgd = "optimizer=custom optimizer._target_=torch.optim.SGD optimizer.lr=0.1"
    folder = run(tmp_path / "run", "data._target_=own_games.Fit steps=9", sgd)
    rows = pd.read_csv(folder / "metrics.csv")
    left = 0.9**rows.step  # of the way
    np.testing.assert_allclose(rows.error, left)
    np.testing.assert_allclose(rows.field_norm, 10**0.5 * left)
    np.testing.assert_allclose(rows.mean_sq_grad, 10 * (1 - left**2) / 0.19 / rows.step)


def test_a_noisy_constrained_game_resumes_exactly(tmp_path):
    common = "data=own_game data._target_=own_games.Noisy data.replicas=2 lookahead.period=3"
    whole, parts = run(tmp_path / "a", common, "steps=7"), run(tmp_path / "b", common, "steps=4")
    assert "trust=[own_games]" in train(f"resume={parts} steps=7").err
    assert train(f"resume={parts} steps=7 trust=[own_games]").code == 0
    assert_same_run(parts, whole)
    theta, alpha = Game.load_from_checkpoint(whole / "checkpoints/last.ckpt", trust=["own_games"])()
    assert theta.shape == (2, 2, 3) and theta.max() <= 0.5 and not torch.equal(*theta)
    assert alpha.sum(1).tolist() == pytest.approx([1, 1], abs=1e-6)


def test_seeds_differ_and_leave_the_global_generators_alone():
    before = torch.get_rng_state()
    ends = [fit(Game(own_games.Noisy(), seed=seed), max_steps=2).theta for seed in (0, 0, 1)]
    assert torch.equal(ends[0], ends[1]) and not torch.equal(ends[0], ends[2])
    assert torch.equal(torch.get_rng_state(), before)


def test_the_example_in_a_sweep(tmp_path):
    sweep = "optimizer=adam3,sadam +data.rows=4 +data.columns=5 steps=400 objective=duality_gap"
    result = train("-m", QUIET, MATRIX, sweep, "model.logs_per_decade=2 hydra.sweep.dir=out")
    assert result.code == 0, result.err
    ours, adams = (summary(path.parent) for path in sorted(tmp_path.glob("out/*/summary.json")))
    assert ours["duality_gap"] < 0.02 < adams["duality_gap"]


def test_a_loaders_rows_are_the_draws():
    rows = torch.arange(10.0, dtype=torch.float64).reshape(5, 2)
    theta, _ = fit(Game(own_games.Fit(), SGD), DataLoader(rows, 2), max_epochs=1)()
    torch.testing.assert_close(theta[0], 0.1 * 0.9 ** torch.arange(4, -1, -1).double() @ rows)


def test_the_compiled_loop_leaves_nothing_out():
    def hooked(groups):
        optimizer = Adam3(groups)
        optimizer.register_step_post_hook(lambda *_: None)
        return optimizer

    patched = QuadraticGame()
    patched.payoff = lambda theta, alpha, s: theta - alpha
    changed = [partial(Adam3, **keys) for keys in ({"weight_decay": 1}, {"maximize": True})]
    games = [Game(patched), *(Game(None, optimizer) for optimizer in (*changed, hooked))]
    assert not any(fit(game, max_steps=1).runs_compiled for game in games)
    assert fit(Game(None, partial(Adam3, lr=0.1, bounds=(-0.2, 1))), max_steps=9).theta == -0.2
    assert fit(Game(), max_steps=1).runs_compiled


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("data=own_game", "data._target_ needs a value"),
        ("data._target_=own_games.Stranger", "model=game cannot train on"),
        ("data._target_=own_games.Fit data.c=5", "no setting data.c"),
        (f"{MATRIX} optimizer=custom", "RMSprop would ignore bounds and simplex"),
        ("data.replicas=3 +optimizer.simplex=true", "a player that is a vector"),
    ],
)
def test_mistaken_commands(settings, message):
    result = train(QUIET, settings, "steps=1")
    assert result.code == 2 and message in result.err, result.err


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"equilibrium": None}, r"needs a method start"),
        ({}, r"needs a method payoff"),
        ({"start": lambda self: torch.zeros(3)}, r"start\(\) must be \(theta, alpha\)"),
        ({"start": lambda self: ([0, 0], 0)}, r"equilibrium has shapes \[\(\), \(\)\]"),
        ({"payoff": lambda self, theta, alpha, s: theta.item()}, "must return a tensor"),
        ({"constraints": ({"bound": (0, 1)}, {})}, "constraints must be two dicts"),
    ],
)
def test_mistaken_classes(members, message):
    kind = type("Mine", (ZeroSumGame,), {"equilibrium": (0, 0)} | members)
    with pytest.raises(ValueError, match=message):
        fit(Game(kind()), max_steps=1)
