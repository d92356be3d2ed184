"""The constants of the tuner's Theorems 4.1 and 4.2, and the bounds that they give."""

import math
from dataclasses import dataclass

import numpy as np

from twinstep.checks import in_range, positive
from twinstep.rules.method import Value
from twinstep.theory.gain_limits import paper_gain_limit


@dataclass(frozen=True)
class Problem:
    """All that the bounds need to know of a stream.

    Args:
        distance: ‖θ* − θ₀‖.
        truth: ‖θ*‖.
        start: ‖θ₀‖.
        bias: The paper's d_max, which bounds the noise's mean.
        noise: The paper's σ_max, which bounds the noise's root mean square, mean included.
    """

    distance: float
    truth: float
    start: float = 0.0
    bias: float = 0.0
    noise: float = 0.0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            in_range(name, value, 0)
        if self.noise < self.bias:
            raise ValueError(f"noise={self.noise:g} includes the mean, so it is at least the bias")


class PaperBound:
    """Inequality (18), E[V⁺] − V ≤ −c₁V + c₂√V + c₃ + c₄ + c₅, and what follows from it.

    >>> bound = PaperBound(lr=0.04, beta=0.5, mu=0.01, problem=Problem(4, 4, noise=0.1))
    >>> round(bound.c1, 6), round(bound.K)
    (0.000125, 30650)
    """

    def __init__(self, lr: float, beta: float, mu: float, problem: Problem) -> None:
        limit = paper_gain_limit(beta, positive("mu", mu))
        if positive("lr", lr) > limit:
            raise ValueError(f"lr={lr:g} is above {limit:.6g}, where the paper's theorems end")
        p = problem
        self.c1 = 10 / 16 * mu * lr * beta
        self.c2 = 19609 / 6144 * p.bias
        self.c3 = mu * (3570 * beta + 896) / (224 * beta) * p.distance**2
        self.c4 = p.bias * (67 / 256 * p.start + p.distance / 8 + 15001 / 1536 * p.truth)
        self.c5 = lr * p.noise**2 * (4 * beta * abs(1 - 1.5 * beta) + 2 * (1 - beta) * beta + 2)
        self.c_hat = self.c3 + self.c4 + self.c5
        self.K = self._root(self.c_hat)  # above it, V falls in expectation
        self.T = self._root(self.c_hat + self.K)  # the level of Theorem 4.1's conclusion

    def _root(self, constant: float) -> float:
        """The larger root of c₁x − c₂√x = constant."""
        return ((self.c2 + math.sqrt(self.c2**2 + 4 * self.c1 * constant)) / (2 * self.c1)) ** 2

    def drift(self, v: Value) -> Value:
        """The right side of (18)."""
        return -self.c1 * v + self.c2 * np.sqrt(v) + self.c_hat

    def level(self, alpha: Value) -> Value:
        """Theorem 4.2's own K, for a rate 0 < α < c₁. It is never below Theorem 4.1's."""
        if not np.all((alpha > 0) & (alpha < self.c1)):
            raise ValueError(f"alpha must lie between 0 and c1={self.c1:g}")
        return np.maximum((self.c2 / (self.c1 - alpha)) ** 2, self.c_hat / alpha)

    def envelope(self, v0: float, steps: Value) -> Value:
        """A bound on E[V] `steps` after it was `v0`.

        It is the least of K + (1−α)ᵏ max(v0 − K, 0) over a grid of Theorem 4.2's rates.
        """
        alpha = self.c1 * np.linspace(0.001, 0.999, 999)
        level, decay = self.level(alpha), np.exp(np.multiply.outer(steps, np.log1p(-alpha)))
        return (level + decay * np.maximum(v0 - level, 0)).min(-1)
