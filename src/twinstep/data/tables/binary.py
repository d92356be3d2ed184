"""Parquet, NumPy, MATLAB and sound files."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from twinstep.data.tables.source import BLOCK_VALUES, Source, by_position, same_name
from twinstep.loops.chunk import Array

_MOST_MATLAB_VALUES = 10**8  # SciPy reads a variable whole


def open_parquet(path: Path) -> Source:
    schema, types = pq.read_schema(path), pa.types
    numeric = types.is_floating, types.is_integer, types.is_boolean, types.is_decimal

    def blocks(columns: Sequence[int]) -> Iterator[Array]:
        names = [schema.names[column] for column in columns]
        with pq.ParquetFile(path, buffer_size=2**16, pre_buffer=False) as file:
            for batch in file.iter_batches(BLOCK_VALUES // len(names), columns=names):
                cast = (batch[name].cast(pa.float64(), safe=False) for name in names)
                yield np.column_stack([part.to_numpy(zero_copy_only=False) for part in cast])

    unusable = {
        column: "time" if types.is_temporal(kind) else "text"
        for column, kind in enumerate(schema.types)
        if not any(test(kind) for test in numeric)
    }
    return Source(schema.names, unusable, blocks, pq.read_metadata(path).num_rows)


def open_npy(path: Path) -> Source:
    def columns_of(start: int, stop: int, columns: Sequence[int] | None = None) -> list[Any]:
        # Mapped anew for each block, so that the pages already read are let go.
        part = np.lib.format.open_memmap(path, "r")[start:stop]
        if part.dtype.names:
            return [part[names[column]] for column in columns or range(len(names))]
        table = part if part.ndim == 2 else part[:, None]
        return [table[:, column] for column in columns or range(len(names))]

    def blocks(columns: Sequence[int]) -> Iterator[Array]:
        size = max(BLOCK_VALUES // len(names), 1)
        for start in range(0, len(array), size):
            yield _stack(columns_of(start, start + size, columns))

    array = np.lib.format.open_memmap(path, "r")  # refuses pickled objects
    if not 1 <= array.ndim <= (1 if array.dtype.names else 2):
        raise ValueError(f"it has shape {array.shape}, and a table has shape (rows, columns)")
    names = list(array.dtype.names or by_position(math.prod(array.shape[1:])))
    return Source(names, _unusable(columns_of(0, 1)), blocks, len(array))


def open_mat(path: Path, target: str) -> Source:
    """The vectors, and the matrices' columns, that are as long as the target."""
    from scipy.io import loadmat, whosmat
    from scipy.io.matlab import MatReadError, matfile_version

    try:
        if matfile_version(path)[0] > 1:
            raise ValueError("it is a version 7.3 file. Save it again with save(..., '-v7').")
        shapes = {
            name: shape
            for name, shape, kind in whosmat(path)
            if len(shape) == 2 and kind.startswith(("double", "single", "int", "uint", "logical"))
        }
        lengths = {name: max(shape) if 1 in shape else shape[0] for name, shape in shapes.items()}
        wanted = [length for name, length in lengths.items() if same_name(name, target)]
        rows = max(wanted or lengths.values(), default=0)
        kept = [name for name in shapes if lengths[name] == rows]
        if not rows:
            raise ValueError("it holds no numeric vector or matrix outside a struct or a cell")
        if sum(math.prod(shapes[name]) for name in kept) > _MOST_MATLAB_VALUES:
            raise ValueError(f"it is past the limit of {_MOST_MATLAB_VALUES:,} values for .mat")
        variables = loadmat(path, variable_names=kept)
    except (MatReadError, IndexError, TypeError) as error:
        raise ValueError(f"it is not a whole MATLAB file ({error})") from error
    names, vectors = [], []
    for name in kept:
        matrix = variables[name].reshape(rows, -1)
        positions, prefix = by_position(matrix.shape[1]), f"{name}_" if len(kept) > 1 else ""
        names += [name] if len(positions) == 1 else [prefix + place for place in positions]
        vectors += list(matrix.T)

    def blocks(columns: Sequence[int]) -> Iterator[Array]:
        size = BLOCK_VALUES // len(columns)
        for start in range(0, rows, size):
            yield _stack([vectors[column][start : start + size] for column in columns])

    others = [name for name in shapes if name not in kept and lengths[name] > 1]
    notes = [f"{', '.join(others)} left out: not {rows:,} samples long"] if others else []
    return Source(names, _unusable(vectors), blocks, rows, notes, hint=" ".join(notes))


def open_sound(path: Path) -> Source:
    """A column for each channel, with full scale at 1."""
    import soundfile

    def blocks(columns: Sequence[int]) -> Iterator[Array]:
        for block in soundfile.blocks(path, BLOCK_VALUES // info.channels, always_2d=True):
            yield block[:, columns]

    try:
        info = soundfile.info(path)
    except soundfile.LibsndfileError as error:
        raise ValueError(f"it is not a sound file ({error.error_string})") from error
    return Source(by_position(info.channels), {}, blocks, info.frames)


def _stack(vectors: list[Any]) -> Array:
    return np.column_stack([np.asarray(vector, np.float64) for vector in vectors])


def _unusable(vectors: list[Any]) -> dict[int, str]:
    kinds = {"c": "complex", "M": "time", "m": "time"}
    return {
        column: kinds.get(vector.dtype.kind, "text") if vector.ndim == 1 else "arrays"
        for column, vector in enumerate(vectors)
        if vector.dtype.kind not in "fiub" or vector.ndim != 1
    }
