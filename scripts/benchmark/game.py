"""Figure 1's game, 10⁷ steps."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
import optax
from timing import Row, fit, race, versus

from twinstep.data.games import QuadraticGame

STEPS = 10**7
TRAIN = Path(__file__).parents[2] / "train.py"

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_platforms", "cpu")


def optax_game(draws):
    """The same game and the same running sum, by AMSGrad, on draws that are made beforehand."""
    amsgrad = optax.amsgrad(0.01, b1=0.0, b2=1 / (1 + 1010**2))

    def field(z, s):
        return s + 2 * z + jax.numpy.array([0.01, -0.01]) * z[::-1]

    def step(carry, s):
        z, state, squares = carry
        update, state = amsgrad.update(field(z, s), state)
        return (z + update, state, squares + (field(z, 1012 / 3) ** 2).sum()), None

    start = jax.numpy.zeros(2)
    (z, _, squares), _ = jax.lax.scan(step, (start, amsgrad.init(start), 0.0), draws)
    return z, squares


def in_fit(replicas: int, target: float) -> Row:
    draws = QuadraticGame(0, replicas=replicas).draws(0, STEPS, 1)[:, 0]
    peer = jax.jit(jax.vmap(optax_game, 1) if replicas > 1 else optax_game)
    draws = jax.numpy.asarray(draws.squeeze())
    setting = ["data=game", f"data.replicas={replicas}"]
    ours, theirs = race(
        lambda: fit(setting)[0], lambda: jax.block_until_ready(peer(draws)), rounds=4
    )
    same, (z, squares) = fit([*setting, "optimizer=amsgrad"])[1].task, peer(draws)
    np.testing.assert_allclose(same.theta.detach(), np.ravel(z[..., 0]), rtol=1e-4)
    np.testing.assert_allclose(same.squares, np.ravel(squares), rtol=1e-4)
    name = f"optax under `scan`{' and `vmap`' * (replicas > 1)}"
    return versus(
        f"Figure 1's game in `Trainer.fit`, replicas: {replicas}", ours, name, theirs, target
    )


def rows() -> Iterator[Row]:
    yield in_fit(1, 1.5)
    yield in_fit(16, 2)
    with tempfile.TemporaryDirectory() as folder:

        def python(*arguments):
            return lambda: subprocess.run(
                [sys.executable, *arguments], cwd=folder, check=True, capture_output=True
            )

        ours, floor = race(python(TRAIN), python("-c", "import pytorch_lightning, wandb"), rounds=3)
    yield versus(
        "`python train.py`, the whole command", ours, "importing Lightning and wandb", floor, 0.5
    )
