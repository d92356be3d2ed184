"""A model on lags as a dynamic system: its free run, and its polynomials."""

import math

import numpy as np
from scipy import signal

from twinstep.loops.cache import cached_jit
from twinstep.loops.chunk import Array
from twinstep.streams.lags import Lags


def free_run(lags: Lags, model: Array, series: Array, measured: Array | None = None) -> None:
    """Fill in the series' targets after the first `lags.depth`, from its inputs and their own past.

    A sample that lacks an input is NaN. Where its own past is NaN, the run takes `measured`.

    Args:
        model: The coefficients, then the intercept.
    """
    depth, forced = lags.depth, np.full(len(series) - lags.depth, model[-1])
    if not len(forced):
        return
    for j, taps in enumerate(_taps(lags, model) if lags.nb else ()):
        first = depth - lags.delay - lags.nb + 1
        forced += np.convolve(series[first : len(series) - lags.delay, j], taps, "valid")
    run = series[:, -1].copy()
    fallback = run if measured is None else np.ascontiguousarray(measured)
    _recurse(model[: lags.na].copy(), forced, fallback, run)
    series[:, -1] = run


@cached_jit()
def _recurse(feedback: Array, forced: Array, measured: Array, run: Array) -> None:
    depth = len(run) - len(forced)
    for t in range(depth, len(run)):
        value = forced[t - depth]
        for lag in range(1, len(feedback) + 1):
            past = run[t - lag]
            value += feedback[lag - 1] * (measured[t - lag] if math.isnan(past) else past)
        # An unstable run must stay a number, or it would pass for a gap.
        run[t] = value if math.isnan(value) else min(max(value, -1e150), 1e150)


def rest_level(lags: Lags, model: Array) -> float:
    """Where the output settles while the inputs are 0; or 0, if it does not settle."""
    stable = (np.abs(poles(lags, model)) < 1 - 1e-9).all()
    return float(model[-1] / _denominator(lags, model).sum()) if stable else 0.0


def poles(lags: Lags, model: Array) -> np.typing.NDArray[np.complex128]:
    """The largest comes first."""
    roots = np.roots(_denominator(lags, model)).astype(complex)
    return roots[np.argsort(-np.abs(roots), kind="stable")]


def transfer_function(lags: Lags, model: Array, which: int, dt: float) -> signal.dlti:
    """From one input to the output, in falling powers of z."""
    below, above = (
        _denominator(lags, model),
        np.append(np.zeros(lags.delay), _taps(lags, model)[which]),
    )
    order = max(len(above), len(below))
    above, below = (np.pad(part, (0, order - len(part))) for part in (above, below))
    # The constructor would drop leading coefficients below 1e-14, whatever the units.
    system = signal.dlti([1.0], below, dt=dt)
    system.num = np.trim_zeros(above, "f") if above.any() else above[:1]
    return system


def _denominator(lags: Lags, model: Array) -> Array:
    return np.append(1.0, -model[: lags.na])


def _taps(lags: Lags, model: Array) -> Array:
    return model[lags.na : -1].reshape(lags.inputs, lags.nb)
