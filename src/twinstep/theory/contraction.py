"""The contraction rate and the noise bound that go with the certified gain limit."""

import math

import numpy as np

from twinstep.checks import positive
from twinstep.rules.method import Value
from twinstep.theory.drift import Problem
from twinstep.theory.gain_limits import certified_gain_limit, check_gains

_GRID, _ZOOMS = 513, 3


def _norm(t: Value, beta: float) -> Value:
    """‖A(t)‖ in V's norm, which is the Euclidean one of (θ − ϑ, ϑ − θ*)."""
    a = (1 - beta) * (1 - beta * t)
    p, q, r, s = a * (1 + t), (a + beta) * (1 + t) - 1, -t * a, 1 - t * (a + beta)
    return (np.hypot(p + s, q - r) + np.hypot(p - s, q + r)) / 2


def contraction_rate(lr: float, beta: float, mu: float) -> float:
    """ρ: without noise or bias, one step multiplies √V by at most this, whatever the regressor.

    Within the certified limit it is at most 1, and below 1 if μ > 0.
    """
    check_gains(lr, beta, mu, certified=False)
    low, high, peak = lr * mu, lr * (1 + mu), 0.0
    for _ in range(_ZOOMS):  # the peak may lie inside the interval
        t = np.linspace(low, high, _GRID)
        norms = _norm(t, beta)
        best = int(norms.argmax())
        low, high, peak = t[max(best - 1, 0)], t[min(best + 1, _GRID - 1)], float(norms[best])
    return peak


class CertifiedBound:
    """A bound on E[V] for any μ > 0 and any γ below the certified limit.

    With u = √E[V], a step gives u⁺ ≤ √((ρu + p)² + q²), where p comes from the leak and the
    noise's mean, and q from its variance. `level` is E[V] at that map's fixed point.

    >>> bound = CertifiedBound(lr=0.04, beta=0.5, mu=0.01, problem=Problem(4, 4, noise=0.1))
    >>> round(bound.rate, 4), round(bound.level)
    (0.9996, 626)
    """

    def __init__(self, lr: float, beta: float, mu: float, problem: Problem) -> None:
        limit = certified_gain_limit(beta, positive("mu", mu))
        self.rate = rho = contraction_rate(positive("lr", lr), beta, mu)
        if lr >= limit or rho >= 1:
            raise ValueError(
                f"lr={lr:g} and mu={mu:g} give no contraction; lr must be below {limit:.6g}"
            )
        share = beta * (1 - beta)
        # How far a unit of force moves the state is convex in t, so it peaks at an end.
        reach = max(
            math.hypot(share * (1 + t) - 1, 1 - t * share) for t in (lr * mu, lr * (1 + mu))
        )
        p = math.sqrt(lr) * reach * (mu * problem.distance + problem.bias / 2)
        q = math.sqrt(lr) * reach * problem.noise / 2
        slack = 1 - rho**2
        self.level = ((rho * p + math.sqrt(p**2 + slack * q**2)) / slack) ** 2

    def envelope(self, v0: float, steps: Value) -> Value:
        """A bound on E[V] `steps` after it was `v0`."""
        floor = math.sqrt(self.level)
        return (floor + self.rate ** np.asarray(steps) * max(math.sqrt(v0) - floor, 0)) ** 2
