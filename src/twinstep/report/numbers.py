"""Reading slopes and crossings off curves, and writing numbers for people."""

import math

import numpy as np
from numpy.typing import ArrayLike

from twinstep.loops.chunk import Array

_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def show(value: float, digits: int = 3) -> str:
    """
    >>> show(226143.2), show(0.004123, 2), show(-2.5e-7), show(1e7), show(math.inf)
    ('226,000', '0.0041', '−2.5×10⁻⁷', '10⁷', '∞')
    """
    if not math.isfinite(value):
        return "undefined" if math.isnan(value) else "−" * (value < 0) + "∞"
    rounded = float(f"{value:.{digits}g}")
    if rounded == 0 or 1e-4 <= abs(rounded) < 1e6:
        return f"{rounded:,.10g}".replace("-", "−")
    mantissa, exponent = f"{rounded:.{digits - 1}e}".split("e")
    factor = f"{float(mantissa):g}×".replace("-", "−")
    return f"{factor * (factor != '1×')}10{str(int(exponent)).translate(_RAISED)}"


def spread(values: Array, digits: int = 3) -> str:
    """The mean over seeds, and their range if it shows."""
    mean, low, high = (show(float(v), digits) for v in (values.mean(), values.min(), values.max()))
    return mean if low == high else f"{mean} ({low} to {high})"


def span(values: ArrayLike, digits: int = 2) -> str:
    low, high = show(float(np.min(values)), digits), show(float(np.max(values)), digits)
    return low if low == high else f"{low} to {high}"


def slope(x: ArrayLike, y: ArrayLike) -> float:
    """The exponent of the power law that fits best; NaN if none does."""
    logs = np.log(np.array([x, y], float))
    if logs.shape[1] < 2 or not np.isfinite(logs).all():
        return math.nan
    return float(np.polyfit(logs[0], logs[1], 1)[0])


def settles_at(steps: Array, values: Array, level: float) -> float:
    """The step from which `values` stay at or below `level`, interpolated between rows.

    >>> round(settles_at(np.array([1, 10, 100]), np.array([1, 0.1, 0.001]), 0.01))
    55
    """
    (above,) = np.nonzero(~(values <= level))
    if not len(steps) or (len(above) and above[-1] == len(steps) - 1):
        return math.inf
    if not len(above):
        return float(steps[0])
    rows = [above[-1] + 1, above[-1]]
    return float(np.interp(math.log(level), np.log(np.maximum(values[rows], 1e-300)), steps[rows]))
