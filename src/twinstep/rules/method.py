"""What every back end needs to know about an update rule."""

from collections.abc import Callable
from typing import Any, NamedTuple

Value = Any  # a scalar in a compiled loop, a tensor elsewhere
Values = tuple[Value, ...]
Floats = tuple[float, ...]
Update = tuple[Value, Values]
Rule = Callable[[Value, Value, Values, Values], Update]


class Method(NamedTuple):
    """An optimization method, as one rule for each gradient that a step takes.

    A rule maps `(point, gradient, state, gains)` to `(point, state)`. It may return only the
    leading fields of the state; the rest keep their values. It has no branch on values, and no
    literal, which would turn float32 arithmetic into float64.

    `gains(settings, step, last_lr)` gives the scalars of step number `step`, counted from 1.
    `settings` starts with the learning rate, and `last_lr` is the rate of the step before.
    """

    name: str
    rules: tuple[Rule, ...]
    gains: Callable[[Floats, int, float], Floats]
    state: tuple[str, ...]
    normalized: bool = False  # whether the caller divides gradients by 1 + ‖φ‖²

    @property
    def has_matrix(self) -> bool:
        """Whether it keeps an N × N covariance, and so has a loop of its own in place of rules."""
        return "covariance" in self.state
