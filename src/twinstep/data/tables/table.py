"""A file's target and inputs, as numbers that can be read again from any row."""

import csv
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import pyarrow as pa

from twinstep.data.tables import binary, packed
from twinstep.data.tables.layout import TextOptions
from twinstep.data.tables.matlab import open_mat
from twinstep.data.tables.meaning import Meaning, Reading
from twinstep.data.tables.source import (
    MOST_BYTES,
    Source,
)
from twinstep.data.tables.text import open_text
from twinstep.loops.chunk import Array

_NOT_READ = (".npz", ".h5", ".hdf5", ".json", ".jsonl", ".tar", ".tgz", ".7z", ".rar")


class Table:
    """The columns are parsed once, into a temporary file, so memory does not grow with the rows.

    Args:
        inputs: By default, the other numeric columns that are neither time nor mostly missing.

    Attributes:
        names: The inputs, then the target, as the file spells them.
        missing: How many values each of them lacks.
        notes: What was left out, and why.
        digest: Identifies the names and the numbers.
    """

    def __init__(
        self,
        path: Path,
        target: str,
        inputs: Sequence[str] | None = None,
        options: TextOptions = TextOptions(),  # noqa: B008 (it is frozen)
        meaning: Meaning = Meaning(),  # noqa: B008
    ) -> None:
        try:
            reading = Reading(_open(path, target, options), target, inputs, meaning)
        except UnicodeError as error:
            raise ValueError(
                f"{path} is not {options.encoding.removesuffix('-sig')} text. Save it as UTF-8, or "
                "name its encoding, such as data.encoding=cp1252 or data.encoding=utf-16."
            ) from error
        except (ValueError, LookupError, EOFError, csv.Error, pa.ArrowException) as error:
            raise ValueError(f"cannot use {path}: {error}") from error
        self._spool, self._used = reading.spool, reading.used
        self.names, self.notes = [reading.names[j] for j in self._used], reading.notes
        self.missing, self.digest = reading.missing, reading.digest(self.names)

    def __len__(self) -> int:
        return len(self._spool)

    def rows(self, start: int, stop: int) -> Array:
        """Those rows, with NaN where a value is missing and in the rows before the first."""
        block = self._spool.rows(start, stop)
        return block if self._used == list(range(block.shape[1])) else block.take(self._used, 1)


def _open(path: Path, target: str, options: TextOptions) -> Source:
    suffix = path.suffix.lower()
    if not path.is_file():
        raise ValueError("there is no such file")
    if (size := path.stat().st_size) > MOST_BYTES:
        raise ValueError(f"it has {size / 2**30:.1f} GiB, and the limit is {MOST_BYTES >> 30} GiB")
    for kind in {suffix, Path(path.stem).suffix.lower()} & set(_NOT_READ):
        if kind == suffix or suffix in packed.UNPACK:
            raise ValueError(f"{kind} files are not read. Save the table as CSV or Parquet.")
    if suffix in (".parquet", ".pq"):
        return binary.open_parquet(path)
    if suffix == ".npy":
        return binary.open_npy(path)
    if suffix == ".mat":
        return open_mat(path, target)
    if suffix in (".wav", ".flac"):
        return binary.open_sound(path)
    if suffix in packed.WORKBOOKS:
        return packed.open_workbook(path, target, options)
    return open_text(partial(packed.text_in, path, options.encoding), target, options)
