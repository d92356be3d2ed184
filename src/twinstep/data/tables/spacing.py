"""How evenly stamps follow each other."""

import numpy as np
from numpy.typing import NDArray

from twinstep.loops.chunk import Array

JITTER = 0.5  # of a period; a step that is further off is nearer to none or to two


def period_of(steps: Array) -> float:
    """The middle of the shortest common ones among these positive steps; the rest may be gaps."""
    steps = np.sort(steps)
    period, before = float(steps[len(steps) // 10]), 0.0
    while period > before:
        count = int(steps.searchsorted(period * (1 + JITTER + 1e-9), "right"))
        period, before = max(float(steps[count // 2]), period), period
    return period


def regular(stamps: Array) -> tuple[Array, NDArray[np.bool_]]:
    """The steps between the distinct stamps, in order, and which of them are about a period."""
    steps = np.diff(np.unique(stamps[~np.isnan(stamps)]))
    period = period_of(steps) if len(steps) else 1.0
    return steps, np.abs(steps / period - 1) < JITTER - 1e-3
