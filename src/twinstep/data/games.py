"""Two-player zero-sum games: the base of a user's own, and that of ADAM³'s Figure 1."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from scipy.special import bdtr

from twinstep.checks import finite, in_range, require_memory, whole
from twinstep.data import randomness
from twinstep.data.source import Source
from twinstep.loops.chunk import Array
from twinstep.rules.method import Value

_CHANCE = 1 / 3  # that s = c


class ZeroSumGame(Source):
    """min over θ, max over α of the mean of `payoff(theta, alpha, s)`. Subclass it for your game.

    Each player is one tensor, of any shape. Its methods may draw from the global random generators,
    which are seeded from the position in the run.

    Attributes:
        constraints: θ's and α's group keys: `bounds`, `simplex` or neither.
        equilibrium: (θ, α), if it is known.
        mean: An s at which `payoff` is the mean payoff, if there is one. The curves then use it.

    Args:
        replicas: Independent runs of the game.
    """

    constraints: Sequence[dict[str, Any]] = {}, {}
    equilibrium: Any = None
    mean: Any = None
    replicas = 1
    # What the default data leave in the config when only their `_target_` is changed.
    spare_settings: ClassVar = dict(c=1010.0, k=0.01, curvature=1.0, batch_size=1, replicas=1)

    def __init__(self, replicas: int = 1) -> None:
        super().__init__()
        self.replicas = whole("replicas", replicas)
        require_memory(f"replicas={replicas}", 1024 * replicas)

    def payoff(self, theta: Value, alpha: Value, s: Any) -> Value:
        """What θ pays α, in torch. If it has several elements, they are summed."""
        raise ValueError(f"{type(self).__name__} needs a method payoff(self, theta, alpha, s)")

    def start(self) -> Sequence[Any]:
        """The first θ and α. By default they are zeros of the equilibrium's shapes."""
        if self.equilibrium is None:
            raise ValueError(
                f"{type(self).__name__} needs a method start(self), for the first theta and alpha"
            )
        return [p * 0 if torch.is_tensor(p) else np.zeros(np.shape(p)) for p in self.equilibrium]

    def sample(self) -> Any:
        """s for one gradient: noise, a minibatch, or anything else that `payoff` takes."""
        return None

    def metrics(self, theta: Value, alpha: Value) -> Mapping[str, Any]:
        """More curves, each a number by its name."""
        return {}

    # What the model asks.

    def overrides(self, *names: str) -> bool:
        """Whether the user has replaced any of those members of twinstep's class."""
        ours = next(kind for kind in type(self).__mro__ if kind.__module__ == __name__)
        return any(
            name in vars(self) or getattr(type(self), name) is not getattr(ours, name)
            for name in names
        )

    @property
    def draws_numbers(self) -> bool:
        """Whether s comes from `QuadraticGame.draws`."""
        return isinstance(self, QuadraticGame) and not self.overrides("sample")

    @property
    def is_quadratic(self) -> bool:
        """Whether it is the game that the compiled loop was written for."""
        changed = self.overrides("payoff", "start", "constraints", "metrics")
        plain = self.draws_numbers and not changed and self.equilibrium is not None
        return plain and not any(map(np.ndim, self.equilibrium))


class QuadraticGame(ZeroSumGame):
    """min over θ, max over α of f = s(θ − α) + a(θ² − α²) + kθα; s is c one time in three, else 1.

    The defaults are the game of ADAM³'s Figure 1. `curvature` is a; at 0 the game is bilinear.
    A gradient averages `batch_size` draws of s. Both players start at 0.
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
        super().__init__(replicas)
        self.shape = in_range("curvature", curvature, 0), finite("k", k)
        if not any(self.shape):
            raise ValueError("k must not be 0 when curvature is 0: the game has no equilibrium")
        require_memory(f"batch_size={batch_size}", 32 * whole("batch_size", batch_size))
        self.mean = 1 + (in_range("c", c, 1) - 1) * _CHANCE
        hits = np.arange(batch_size + 1)
        self._law = 1 + (c - 1) * hits / batch_size, bdtr(hits, batch_size, _CHANCE)
        self._keys = randomness.keys(seed, "game", replicas)

    @property
    def equilibrium(self) -> Array:
        a, k = self.shape
        return np.asarray(-self.mean / (4 * a * a + k * k) * np.array([2 * a - k, 2 * a + k]))

    def start(self) -> Sequence[Any]:
        return (0.0, 0.0) if self.equilibrium is None else super().start()

    def payoff(self, theta: Value, alpha: Value, s: Value) -> Value:
        a, k = self.shape
        return s * (theta - alpha) + a * (theta**2 - alpha**2) + k * theta * alpha

    def draws(self, start: int, stop: int, per_step: int) -> Array:
        """s for each gradient of those steps, as (steps, gradients a step, replicas)."""
        flat: Array = randomness.discrete(self._keys, start * per_step, stop * per_step, *self._law)
        return flat.reshape(stop - start, per_step, self.replicas)
