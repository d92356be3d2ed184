"""Turning what callers pass into float64 arrays, with errors that say what was expected."""

from typing import Any

import numpy as np
from sklearn.utils import check_array

from twinstep.loops.chunk import Array
from twinstep.loops.online import LARGEST
from twinstep.streams.learner import refuse


def as_floats(name: str, values: Any) -> Array:
    """Real numbers of any shape, with missing ones as NaN."""
    if isinstance(values, np.ma.MaskedArray):
        values = np.where(np.ma.getmaskarray(values), np.nan, values.data)
    if isinstance(values, np.ndarray | np.generic | list | tuple | int | float | complex):
        values = np.asarray(values)
        if values.dtype.kind in "fiub":
            return values.astype(np.float64, copy=False)  # type: ignore[no-any-return]
        if values.dtype.kind != "O":
            raise ValueError(
                f"{'Complex' if values.dtype.kind == 'c' else values.dtype} data not supported: "
                f"{name} must hold real numbers"
            )
    array: Array = check_array(
        values,
        dtype=np.float64,
        ensure_all_finite=False,
        ensure_2d=False,
        allow_nd=True,
        ensure_min_samples=0,
        ensure_min_features=0,
        input_name=name,
    )
    return array


def column_names(table: Any) -> list[str] | None:
    """A data frame's column names, or a row's labels, if they are all text."""
    labels = getattr(table, "columns", table.keys() if hasattr(table, "iloc") else ())
    return list(labels) if len(labels) and all(isinstance(k, str) for k in labels) else None


def check_names(table: Any, known: Any) -> None:
    names = column_names(table)
    if known is not None and names is not None and names != list(known):
        raise ValueError(
            "The feature names should match those that were passed during fit: expected "
            f"{list(known)}, in that order, got {names}"
        )


def check_finite(x: Array, y: Array | None = None, allow_nan: bool = False) -> None:
    """The check that the compiled loop makes of its rows."""
    y = x[:, :0] if y is None else y
    size = np.einsum("ij,ij->i", x, x) + np.einsum("ij,ij->i", y, y)
    for row in np.flatnonzero(~(size < LARGEST**2))[:1]:
        if allow_nan and np.isnan(size).any():
            known = [np.where(np.isnan(part), 0.0, part) for part in (x, y)]
            return check_finite(known[0], known[1])
        refuse(int(row), x[row], y[row])


def as_weights(values: Any, rows: int, fresh: bool = False) -> Array | None:
    """A weight for each row. A `fresh` model must have something to learn from."""
    if values is None:
        return None
    weights = as_floats("sample_weight", values)
    if weights.shape not in ((), (rows,)):
        raise ValueError(f"sample_weight must have shape ({rows},), got {weights.shape}")
    weights = np.broadcast_to(weights, rows)
    for row in np.flatnonzero(~((weights >= 0) & (weights < LARGEST)))[:1]:
        raise ValueError(
            f"sample_weight must be finite and not negative, but row {row} has {weights[row]:g}"
        )
    if fresh and not weights.any():
        raise ValueError("every sample_weight is zero, so there is nothing to fit")
    return weights


def as_start(initial: Any, bounds: Any, outputs: int, dim: int) -> tuple[Array, Array, Array]:
    """The first coefficients, and their lower and upper bounds, with a row for each output."""

    def each(name: str, values: Any, absent: float) -> Array:
        given = np.array(values, dtype=object)
        array = as_floats(name, np.where(np.equal(given, np.array(None)), absent, given).tolist())
        if array.shape not in ((), (dim,), (outputs, dim)):
            raise ValueError(
                f"{name} must have a value for each of the {dim} coefficients, without the "
                f"intercept, got shape {array.shape}"
            )
        return np.broadcast_to(array, (outputs, dim))

    bounds = (None, None) if bounds is None else bounds
    if isinstance(bounds, str) or not hasattr(bounds, "__len__") or len(bounds) != 2:
        raise ValueError(f"bounds must be a pair (lower, upper), got {bounds!r}")
    low, high = each("bounds", bounds[0], -np.inf), each("bounds", bounds[1], np.inf)
    if not ((low <= high) & (low < np.inf) & (high > -np.inf)).all():
        raise ValueError(f"bounds must be (lower, upper) with lower <= upper, got {bounds!r}")
    if initial is None:
        return np.clip(0.0, low, high), low, high
    start = each("initial_coef", initial, np.nan)
    if not (np.abs(start) < LARGEST).all():
        raise ValueError(f"initial_coef must be finite, got {initial!r}")
    if not ((low <= start) & (start <= high)).all():
        raise ValueError(f"initial_coef must lie within the bounds {bounds!r}, got {initial!r}")
    return start, low, high
