"""Parquet, NumPy and sound files."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from twinstep.data.tables.cells import find_reader, note_faults
from twinstep.data.tables.source import BLOCK_VALUES, DATES, HOURS, INDEX, Source, by_position
from twinstep.data.tables.stamps import Seconds
from twinstep.loops.chunk import Array

# Blocks of the columns asked for, each column a vector of NumPy's or of Arrow's.
Vectors = Callable[[Sequence[int]], Iterator[list[Any]]]

_UNKNOWN_LENGTH = 0x7FFF0000  # and more, in the header of a WAV file that was written as a stream


def open_parquet(path: Path) -> Source:
    schema, rows = pq.read_schema(path), pq.read_metadata(path).num_rows
    names, indexes = schema.names, (schema.pandas_metadata or {}).get("index_columns", [])
    # Of an index that counts evenly, pandas stores only the range.
    counted = {
        index["name"]: range(index["start"], index["stop"], index["step"])
        for index in indexes
        if isinstance(index, dict) and index["name"] not in (None, *names)
    }
    counted = {str(name): numbers for name, numbers in counted.items() if len(numbers) == rows}

    def vectors(columns: Sequence[int]) -> Iterator[list[Any]]:
        wanted, done = [[*names, *counted][j] for j in columns], 0
        with pq.ParquetFile(path, buffer_size=2**16, pre_buffer=False) as file:
            stored = [name for name in wanted if name not in counted]
            for batch in file.iter_batches(BLOCK_VALUES // len(wanted), columns=stored):
                parts = {k: numbers[done : done + len(batch)] for k, numbers in counted.items()}
                made = {k: np.arange(part.start, part.stop, part.step) for k, part in parts.items()}
                yield [made[name] if name in made else batch[name] for name in wanted]
                done += len(batch)

    def sample(column: int) -> Any:
        empty = pa.array([], schema.types[column])
        return next(vectors([column]), [empty])[0] if _is_text(empty) else empty

    samples = [*map(sample, range(len(names))), *(np.empty(0) for _ in counted)]
    source = from_vectors([*names, *counted], samples, vectors, rows)
    source.aside = {j: INDEX for j, name in enumerate(names) if name in indexes}
    source.aside |= dict.fromkeys(range(len(names), len(source.names)), "a range")
    return source


def open_npy(path: Path) -> Source:
    def vectors(columns: Sequence[int]) -> Iterator[list[Any]]:
        size = max(BLOCK_VALUES // len(names), 1)
        for start in range(0, max(len(array), 1), size):
            # Mapped anew for each block, so that the pages already read are let go.
            part = np.lib.format.open_memmap(path, "r")[start : start + size]
            table = part if part.ndim == 2 else part[:, None]
            yield [part[names[j]] if part.dtype.names else table[:, j] for j in columns]

    array = np.lib.format.open_memmap(path, "r")  # refuses pickled objects
    if not 1 <= array.ndim <= (1 if array.dtype.names else 2):
        raise ValueError(f"it has shape {array.shape}, and a table has shape (rows, columns)")
    names = list(array.dtype.names or by_position(math.prod(array.shape[1:])))
    return from_vectors(names, next(vectors(range(len(names)))), vectors, len(array))


def open_sound(path: Path) -> Source:
    """A column for each channel, with full scale at 1."""
    import soundfile

    def blocks(columns: Sequence[int]) -> Iterator[Array]:
        done, cause = 0, ""
        try:
            with soundfile.SoundFile(path) as file:
                while len(block := file.read(BLOCK_VALUES // info.channels, always_2d=True)):
                    yield block[:, columns]
                    done += len(block)
        except soundfile.LibsndfileError as error:
            cause = f" ({error.error_string})"
        if done < info.frames:
            raise ValueError(
                f"it is cut short or damaged before its {info.frames:,} samples{cause}"
            )

    try:
        info = soundfile.info(path)
    except soundfile.LibsndfileError as error:
        raise ValueError(f"it is cut short, or is no sound file ({error.error_string})") from error
    # libsndfile reads what there is of a WAV file, and tells of the rest only in its log.
    for stated, found in re.findall(
        r"(?:data|Riff size) : (\d+) \(should be (\d+)\)", info.extra_info
    ):
        if int(found) < int(stated) - 1 and (
            int(stated) < _UNKNOWN_LENGTH or info.format == "RF64"
        ):
            raise ValueError(
                f"it is cut short: it has {int(found):,} of its {int(stated):,} bytes. "
                "Copy it again, or save it anew to use what is there."
            )
    return Source(by_position(info.channels), {}, blocks, info.frames)


def from_vectors(names: list[str], samples: list[Any], vectors: Vectors, rows: int) -> Source:
    """`samples` has the first values of each column."""
    kinds: dict[int, str] = {}
    readers: dict[int, Any] = {}
    for j, sample in enumerate(samples):
        if isinstance(sample, np.ndarray) and (sample.ndim > 1 or sample.dtype.kind in "cV"):
            kinds[j] = "complex" if sample.dtype.kind == "c" else "arrays"
        elif _is_text(sample := _as_arrow(sample[:1000])):
            kinds[j], readers[j] = find_reader(names[j], sample.cast(pa.string()))
        elif pa.types.is_temporal(sample.type):
            kinds[j] = HOURS if pa.types.is_time(sample.type) else DATES
        elif not (pa.types.is_primitive(sample.type) or pa.types.is_decimal(sample.type)):
            kinds[j] = "text"
        elif pa.types.is_null(sample.type):
            kinds[j] = "empty"

    def tell(column: int, cells: pa.Array, start: int, place: int) -> str:
        return (
            f"row {start + place} (counted from 0) has {cells[place].as_py()!r} in column "
            f"{names[column]!r}: the others hold {kinds[column]}"
        )

    def blocks(columns: Sequence[int]) -> Iterator[Array]:
        for j in readers.keys() & columns:
            readers[j].settle(_as_arrow(part).cast(pa.string()) for (part,) in vectors([j]))
        done, seconds = 0, {j: Seconds() for j in columns}
        for parts in vectors(columns):
            block = np.empty((len(parts[0]), len(columns)))
            for place, (j, part) in enumerate(zip(columns, parts, strict=True)):
                if j in readers:
                    cells = _as_arrow(part).cast(pa.string())
                    part, faults = readers[j](cells), source.faults.setdefault(j, {})
                    note_faults(faults, cells, part, done, partial(tell, j, cells, done))
                elif j in kinds:
                    part = seconds[j](_as_arrow(part))
                elif isinstance(part, pa.Array):
                    part = part.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
                block[:, place] = part
            yield block
            done += len(block)

    source = Source(names, kinds, blocks, rows)
    return source


def _as_arrow(vector: Any) -> pa.Array:
    if not isinstance(vector, np.ndarray):
        return vector
    kind = vector.dtype.kind
    if kind in "Mm":  # Arrow has no unit above a second
        fine = np.datetime_data(vector.dtype)[0] in ("ms", "us", "ns")
        return pa.array(vector.astype(vector.dtype.newbyteorder("=") if fine else f"{kind}8[s]"))
    if kind in "fiub":
        return pa.array(vector.astype(np.float64))
    return pa.array(np.char.decode(vector, "latin-1") if kind == "S" else vector.astype(str))


def _is_text(vector: pa.Array) -> bool:
    kind = vector.type.value_type if pa.types.is_dictionary(vector.type) else vector.type
    return kind in (pa.string(), pa.large_string(), pa.string_view())
