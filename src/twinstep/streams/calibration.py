"""Choosing an affine change of the columns under which a normalised gradient method learns well."""

from typing import NamedTuple

import numpy as np

from twinstep.loops.cache import cached_jit
from twinstep.loops.calibrated import ROUNDING, SMALLEST
from twinstep.loops.chunk import Array

FEW_COLUMNS = 32  # whitening costs O(N²) a row, so by default it is kept to this many
_COLLINEAR = 3.0  # the mean variance inflation factor above which columns are whitened
_NULL = 1e-7  # a direction with less than this share of the largest spread is not amplified

# A calibration stands until a scale, or a whitened direction, is wrong by these factors, or a
# centre by this many scales.
_SCALE_SLACK, _MIX_SLACK, _CENTRE_SLACK = 2.5, 4.0, 1.5


class Calibration(NamedTuple):
    """z = ((x − centre) · gain) @ mix. A column that has never moved has gain 0."""

    centre: Array
    gain: Array
    mix: Array | None = None

    def coefficients(self, weights: Array) -> Array:
        """Weights on z, one model a row, as coefficients of x."""
        return (weights if self.mix is None else weights @ self.mix.T) * self.gain

    def weights(self, coefficients: Array) -> Array:
        scaled: Array = coefficients / np.where(self.gain > 0, self.gain, np.inf)
        return scaled if self.mix is None else np.asarray(np.linalg.solve(self.mix, scaled.T).T)


def recalibrate(
    old: Calibration, rows: Array, centred: bool, whiten: bool | None, may_shrink: bool
) -> tuple[Calibration | None, bool]:
    """The calibration for a sample of rows, unless `old` will do; and whether a column is stuck.

    Args:
        rows: The regressors come first in each. Other columns are ignored.
        centred: Whether the model has an intercept, without which no offset can be removed.
        whiten: `None` whitens few columns, if they are collinear.
        may_shrink: Whether the sample spans enough time to show that a spread has fallen.
    """
    centre, gain, stale, stuck = _rescale(rows, old.centre, old.gain, centred, may_shrink)
    count, dim = len(rows), len(gain)
    mix = None
    if old.mix is not None and (rows[:, :dim] == rows[0, :dim]).all():
        mix = old.mix  # silence says nothing about how the columns move together
    elif 2 < 2 * dim <= count and (dim <= FEW_COLUMNS if whiten is None else whiten):
        # Sampling alone inflates the factor; and columns that are whitened stay so a little longer.
        limit = 0.0 if whiten else _COLLINEAR / (1 - dim / count) / (1 if old.mix is None else 2)
        if old.mix is not None or not 0 < _inflation(rows, centre, gain) <= limit:
            scaled = (rows[:, :dim] - centre) * (gain / count**0.5)
            assumed = old.weights(np.diag(gain)).T  # a root of the covariance that `old` whitens
            mix = _whitening(scaled if may_shrink else np.vstack([scaled, assumed]), limit)
            if not (stale or mix is None or old.mix is None):
                change = np.linalg.svd(assumed @ mix, compute_uv=False)[: np.count_nonzero(gain)]
                stale = change[0] > _MIX_SLACK or change[-1] < 1 / _MIX_SLACK
    stale |= count == 1 or (mix is None) != (old.mix is None)
    return (Calibration(centre, gain, mix) if stale else None), stuck


@cached_jit(error_model="numpy")
def _inflation(rows: Array, centre: Array, gain: Array) -> float:
    """A quick variance inflation factor. Rounding can make it negative if it is very large."""
    dim = len(gain)
    gram, scaled = np.zeros((dim, dim)), np.empty(dim)
    for t in range(len(rows)):
        for j in range(dim):
            scaled[j] = (rows[t, j] - centre[j]) * gain[j]
        for i in range(dim):
            for j in range(dim):
                gram[i, j] += scaled[i] * scaled[j]
    trace = inverse_trace = 0.0
    for i in range(dim):
        trace += gram[i, i]
    for k in range(dim):  # Gauss-Jordan inversion in place
        pivot, gram[k, k] = gram[k, k], 1.0
        for j in range(dim):
            scaled[j] = gram[k, j] = gram[k, j] / pivot
        for i in range(dim):
            if i != k:
                factor, gram[i, k] = gram[i, k], 0.0
                for j in range(dim):
                    gram[i, j] -= factor * scaled[j]
    for i in range(dim):
        inverse_trace += gram[i, i]
    return trace * inverse_trace / dim**2


def _whitening(scaled: Array, limit: float) -> Array | None:
    """The inverse square root of the rows' covariance, if their inflation factor passes `limit`."""
    _, spread, axes = np.linalg.svd(scaled, full_matrices=False)
    live = spread > max(_NULL * spread[0], ROUNDING)
    if not live.any() or np.mean(spread[live] ** 2) * np.mean(spread[live] ** -2.0) <= limit:
        return None
    mix: Array = (axes.T / np.where(live, spread, 1.0)) @ axes
    return mix


@cached_jit(error_model="numpy")
def _rescale(
    rows: Array, old_centre: Array, old_gain: Array, centred: bool, may_shrink: bool
) -> tuple[Array, Array, bool, bool]:
    """Each column's centre and gain; whether the old ones are far off; whether one is stuck."""
    count, dim = len(rows), len(old_gain)
    centre, gain = old_centre.copy(), old_gain.copy()
    sums, squares, peak = np.zeros(dim), np.zeros(dim), np.zeros(dim)
    for t in range(count):
        for j in range(dim):
            move = rows[t, j] - rows[0, j]
            sums[j] += move
            squares[j] += move * move
            peak[j] = max(peak[j], abs(move))
    stale = stuck = False
    for j in range(dim):
        mean = rows[0, j] + sums[j] / count
        variance = max(squares[j] / count - (sums[j] / count) ** 2, 0.0)
        if peak[j] <= max(ROUNDING * abs(mean), SMALLEST):  # constant, so its scale stands
            stuck |= mean != 0.0
            if centred and (gain[j] == 0.0 or abs(mean - centre[j]) * gain[j] > 4.0):
                stale |= centre[j] != rows[0, j]
                centre[j] = rows[0, j]
            if centred or abs(mean) <= SMALLEST:
                continue
        # A mean that is small beside the spread is mostly sampling error.
        centre[j] = mean if centred and 16.0 * mean * mean > variance else 0.0
        scale = max((variance + (mean - centre[j]) ** 2) ** 0.5, peak[j] / 8.0)
        gain[j] = 1.0 / (scale * (1.0 + 8.0 / count))  # a few rows may understate the spread
        if not may_shrink and old_gain[j] > 0.0:
            gain[j] = min(gain[j], old_gain[j])
        stale |= count <= 16 or not 1 / _SCALE_SLACK < old_gain[j] / gain[j] < _SCALE_SLACK
        stale |= abs(centre[j] - old_centre[j]) * gain[j] > _CENTRE_SLACK
    return centre, gain, stale, stuck
