"""The largest gain γ at which the tuner is stable for every sequence of regressors."""

from functools import lru_cache

import numpy as np
from numpy.polynomial import Polynomial

from twinstep.checks import in_range


def _check_shape(beta: float, mu: float) -> tuple[float, float]:
    return in_range("beta", beta, 0, 1, "()"), in_range("mu", mu, 0, 1)


def paper_gain_limit(beta: float, mu: float) -> float:
    """The largest γ that the paper's Theorems 4.1 and 4.2 allow."""
    beta, mu = _check_shape(beta, mu)
    return beta * (2 - beta) / (16 + beta**2 + mu * (57 * beta + 1) / (16 * beta))


def certified_gain_limit(beta: float, mu: float) -> float:
    """The largest γ at which the unforced part of V cannot grow, whatever the regressors.

    Along an eigenvector of the Hessian, with eigenvalue h ≤ 1 + μ, a step multiplies the errors by
    a matrix A(γh), and V is a quadratic form Q. Q − AᵀQA stays positive semidefinite until its
    determinant first vanishes.
    """
    beta, mu = _check_shape(beta, mu)
    return _first_root(beta) / (1 + mu)


@lru_cache(maxsize=256)
def _first_root(b: float) -> float:
    # The roots are found in 1/t: the cubic's leading coefficient vanishes as β nears 0 or 1.
    inverse = np.roots([
        -2 * b * (2 - b),
        b**4 - 6 * b**3 + 11 * b**2 - 8 * b + 4,
        4 * b**4 - 12 * b**3 + 16 * b**2 - 8 * b,
        4 * b**2 * (1 - b) ** 2,
    ])  # fmt: skip
    return float(1 / inverse[inverse.imag == 0].real.max())


@lru_cache(maxsize=256)
def leverage_limit(beta: float) -> float:
    """The largest leverage at which V cannot grow in a metric that takes in each row, at γ = 1.

    Along a row of leverage h, the step multiplies the errors by A(h), and the metric grows by
    1/(1 − h). So (1 − h)Q − AᵀQA must be positive semidefinite. Its determinant is h times a
    polynomial, and the limit is that polynomial's first root.
    """
    b, h = in_range("beta", beta, 0, 1, "(]"), Polynomial([0, 1])
    a = (1 - b) * (1 - b * h)
    gap, end = (a * (1 + h), b - 1 + b * h), (-h * a, 1 - b * h)  # the rows of θ − ϑ and of ϑ
    m00, m01, m11 = (
        (1 - h) * q - gap[i] * gap[j] - end[i] * end[j]
        for q, i, j in ((1, 0, 0), (-1, 0, 1), (2, 1, 1))
    )
    roots = Polynomial((m00 * m11 - m01 * m01).coef[1:]).trim(1e-14).roots()
    real = roots[np.abs(roots.imag) < 1e-9].real
    return float(real[real > 0].min(initial=1.0))


def check_gains(lr: float, beta: float, mu: float, certified: bool = True) -> None:
    """Raise `ValueError` unless the gains are in range and, if `certified`, within the limit."""
    in_range("lr", lr, 0)
    if not certified:
        in_range("beta", beta, 0, 1, "(]")
        in_range("mu", mu, 0)
    elif lr > (limit := certified_gain_limit(beta, mu)):
        raise ValueError(
            f"lr={lr:g} is above the certified gain limit {limit:.6g} for beta={beta:g} and "
            f"mu={mu:g}. Lower it, or set certified=False to give up the stability guarantee."
        )
