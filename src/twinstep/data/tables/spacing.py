"""How evenly stamps follow each other."""

import numpy as np
from numpy.typing import NDArray

from twinstep.loops.chunk import Array

JITTER = 0.5  # of a period; a step that is further off is nearer to none or to two


def period_of(steps: Array) -> float:
    """The usual one of these positive steps, even if as many are gaps."""
    short = np.quantile(steps, 0.3, method="lower")
    return float(np.median(steps[steps < 1.75 * short]))


def regular(stamps: Array) -> tuple[Array, NDArray[np.bool_]]:
    """The steps between the distinct stamps, in order, and which of them are about a period."""
    steps = np.diff(np.unique(stamps[~np.isnan(stamps)]))
    period = period_of(steps) if len(steps) else 1.0
    return steps, np.abs(steps / period - 1) < JITTER - 1e-3
