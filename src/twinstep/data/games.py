"""The synthetic games."""

import numpy as np
from scipy.special import bdtr

from twinstep.checks import finite, in_range, require_memory, whole
from twinstep.data import randomness
from twinstep.data.source import Source
from twinstep.loops.chunk import Array
from twinstep.rules.method import Value

_CHANCE = 1 / 3  # that s = c


class QuadraticGame(Source):
    """min over θ, max over α of f = s(θ − α) + a(θ² − α²) + kθα; s is c one time in three, else 1.

    The defaults are the game of ADAM³'s Figure 1. `curvature` is a; at 0 the game is bilinear.
    A gradient averages `batch_size` draws of s. Replicas are independent runs of the game.
    """

    def __init__(
        self,
        seed: int = 0,
        c: float = 1010.0,
        k: float = 0.01,
        curvature: float = 1.0,
        batch_size: int = 1,
        replicas: int = 1,
    ) -> None:
        super().__init__()
        self.shape = in_range("curvature", curvature, 0), finite("k", k)
        if not any(self.shape):
            raise ValueError("k must not be 0 when curvature is 0: the game has no equilibrium")
        self.replicas = whole("replicas", replicas)
        require_memory(f"replicas={replicas}", 1024 * replicas)
        require_memory(f"batch_size={batch_size}", 32 * whole("batch_size", batch_size))
        self.mean = 1 + (in_range("c", c, 1) - 1) * _CHANCE
        hits = np.arange(batch_size + 1)
        self._law = 1 + (c - 1) * hits / batch_size, bdtr(hits, batch_size, _CHANCE)
        self._keys = randomness.keys(seed, "game", replicas)

    @property
    def equilibrium(self) -> Array:
        a, k = self.shape
        return np.asarray(-self.mean / (4 * a * a + k * k) * np.array([2 * a - k, 2 * a + k]))

    def payoff(self, theta: Value, alpha: Value, s: Value) -> Value:
        a, k = self.shape
        return s * (theta - alpha) + a * (theta**2 - alpha**2) + k * theta * alpha

    def draws(self, start: int, stop: int, per_step: int) -> Array:
        """s for each gradient of those steps, as (steps, gradients a step, replicas)."""
        flat: Array = randomness.discrete(self._keys, start * per_step, stop * per_step, *self._law)
        return flat.reshape(stop - start, per_step, self.replicas)
