"""A model on lags as a dynamic system: its free run, and its polynomials."""

import numpy as np
from numpy.typing import NDArray
from scipy import signal

from twinstep.loops.chunk import Array
from twinstep.streams.lags import Lags

_OVERFLOWN = 1e150  # an unstable run must stay a number, or it would pass for a gap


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
    run, na, below = series[:, -1], lags.na, _denominator(lags, model)
    run[depth:] = np.nan
    edges = depth + np.flatnonzero(np.diff(np.isnan(forced), prepend=True, append=True))
    for first, stop in edges.reshape(-1, 2):
        for start in range(first, stop):
            past = run[start - na : start]
            if measured is not None:
                past = np.where(np.isnan(past), measured[start - na : start], past)
            if not np.isnan(past).any():
                out = forced[start - depth : stop - depth]
                if na:
                    state = np.convolve(model[:na], past)[na - 1 :]
                    out = signal.lfilter([1.0], below, out, zi=state)[0]
                run[start:stop] = np.nan_to_num(out, nan=_OVERFLOWN).clip(-_OVERFLOWN, _OVERFLOWN)
                break
            if measured is None:
                return


def rest_level(lags: Lags, model: Array) -> float:
    """Where the output settles while the inputs are 0; or 0, if it does not settle."""
    stable = (np.abs(poles(lags, model)) < 1 - 1e-9).all()
    return float(model[-1] / _denominator(lags, model).sum()) if stable else 0.0


def poles(lags: Lags, model: Array) -> NDArray[np.complex128]:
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
