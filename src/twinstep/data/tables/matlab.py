"""MATLAB files."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from twinstep.data.tables.binary import from_vectors
from twinstep.data.tables.clocks import may_be_time
from twinstep.data.tables.source import BLOCK_VALUES, Source, by_position, matching

_MOST_VALUES = 10**8  # SciPy reads a variable whole
_NUMERIC = ("double", "single", "int", "uint", "logical")


def open_mat(path: Path, target: str) -> Source:
    """The vectors, and the matrices' columns, that are as long as the target."""
    arrays = _load(path, target)
    lengths = {name: len(array) for name, array in arrays.items()}
    if not (rows := _rows(lengths, target)):
        raise ValueError(
            "it holds no numeric vector or matrix. Save a table, a timetable or a timeseries as "
            "a struct of vectors, or as CSV."
        )
    kept = [name for name in arrays if lengths[name] == rows]
    alone = sum(arrays[name].dtype.kind != "U" for name in kept) == 1
    columns: dict[str, Any] = {}
    for name in kept:
        matrix = arrays[name].reshape(rows, -1)
        places, prefix = by_position(matrix.shape[1]), "" if alone else f"{name}_"
        names = [name] if len(places) == 1 else [prefix + place for place in places]
        columns |= zip(names, matrix.T, strict=True)
    names, whole = list(columns), list(columns.values())

    def vectors(columns: Sequence[int]) -> Iterator[list[Any]]:
        size = BLOCK_VALUES // len(columns)
        for start in range(0, rows, size):
            yield [whole[column][start : start + size] for column in columns]

    source = from_vectors(names, whole, vectors, rows)
    if others := [name for name in arrays if name not in kept and lengths[name] > 1]:
        source.hint = f"{', '.join(others)} left out: not {rows:,} samples long"
        source.notes.append(source.hint)
    # Another struct is most often another experiment, unless the target is alone in its own.
    structs = [name.rpartition(".")[0] for name in names]
    signals = [struct for name, struct in zip(names, structs, strict=True) if not may_be_time(name)]
    for own in (structs[j] for j in matching(names, target)[:1] if signals.count(structs[j]) > 1):
        source.aside = {j: "not beside the target" for j, s in enumerate(structs) if s != own}
    return source


def _load(path: Path, target: str) -> dict[str, Any]:
    from scipy.io import loadmat, whosmat
    from scipy.io.matlab import MatReadError, matfile_version

    try:
        if matfile_version(path)[0] > 1:
            raise ValueError("it is a version 7.3 file. Save it again with save(..., '-v7').")
        listed = [entry for entry in whosmat(path) if len(entry[1]) <= 2]
        shapes = {name: shape for name, shape, kind in listed if kind.startswith(_NUMERIC)}
        nested = [name for name, _, kind in listed if kind in ("struct", "cell", "char")]
        lengths = {name: max(shape) if 1 in shape else shape[0] for name, shape in shapes.items()}
        rows = _rows(lengths, target)
        values = sum(math.prod(shapes[name]) for name in shapes if lengths[name] == rows)
        # The size of what a struct holds is not listed.
        if max(values, path.stat().st_size // 8 * bool(nested)) > _MOST_VALUES:
            raise ValueError(f"it is past the limit of {_MOST_VALUES:,} values for .mat")
        sizes = {name: math.prod(shape) for name, shape in shapes.items()}
        small = [name for name in shapes if lengths[name] == rows or sizes[name] == lengths[name]]
        loaded = loadmat(path, variable_names=small + nested, simplify_cells=True)
    except (MatReadError, IndexError, TypeError, OSError) as error:
        raise ValueError(f"it is not a whole MATLAB file ({error})") from error
    # A matrix of another length is known by its length alone.
    unread = {name: np.empty((length, 0)) for name, length in lengths.items()}
    found = (_arrays(name, loaded.get(name, unread.get(name))) for name, _, _ in listed)
    return {name: array for arrays in found for name, array in arrays}


def _rows(lengths: dict[str, int], target: str) -> int:
    names = list(lengths)
    return max([lengths[names[j]] for j in matching(names, target)] or lengths.values(), default=0)


def _arrays(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The arrays in a variable, each named as MATLAB would reach it."""
    if isinstance(value, dict):
        for field, item in value.items():
            yield from _arrays(f"{name}.{field}", item)
    elif isinstance(value, list) and all(isinstance(item, dict) for item in value):
        fields = {key: [item.get(key) for item in value] for key in (value or [{}])[0]}
        if all(np.isscalar(item) for items in fields.values() for item in items):  # a row each
            yield from _arrays(name, {key: np.array(items) for key, items in fields.items()})
        else:
            for number, item in enumerate(value, 1):
                yield from _arrays(f"{name}({number})", item)
    elif isinstance(value, np.ndarray) and 1 <= value.ndim <= 2:
        if value.dtype.kind == "O" and all(isinstance(item, str) for item in value):
            value = value.astype(str)
        if value.dtype.kind in "fiubcU":
            yield name, value
