"""A file's target and inputs, as numbers that can be read again from any row."""

import csv
import difflib
import hashlib
import re
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from twinstep.data.tables import binary
from twinstep.data.tables.layout import TextOptions
from twinstep.data.tables.source import MOST_COLUMNS, MOST_VALUES, Source, same_name
from twinstep.data.tables.text import open_text
from twinstep.loops.calibrated import LARGEST
from twinstep.loops.chunk import Array

MOST_BYTES = 2**33
_LARGEST = LARGEST / 1e4  # so that a whole row of such values is short enough to learn from
_CALENDAR = re.compile(r"(date|datetime|timestamp|year|month|day|hour|minute|second)")
_CLOCK = re.compile(
    r"(.*(time|date|stamp|index|unnamed).*|(t|k|n|i|id|row|step|samples?|epoch|ms|sec|seconds|"
    r"millis|elapsed)([^a-z0-9].*)?)"
)
_NOT_READ = (".xls", ".xlsx", ".ods", ".npz", ".h5", ".hdf5", ".json", ".jsonl", ".gz", ".zip")


class Table:
    """The columns are parsed once, into a temporary file, so memory does not grow with the rows.

    Args:
        inputs: By default, the other numeric columns that are neither time nor mostly missing.
        needs_input: Whether a model without inputs would have no regressors.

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
        needs_input: bool = True,
    ) -> None:
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115 (it lasts as long as the table)
        weakref.finalize(self, self._spool.close)
        try:
            self._read(_open(path, target, options), target, inputs, needs_input)
        except UnicodeError as error:
            raise ValueError(
                f"{path} is not {options.encoding.removesuffix('-sig')} text. Save it as UTF-8, or "
                "name its encoding, such as data.encoding=cp1252 or data.encoding=utf-16."
            ) from error
        except (ValueError, LookupError, EOFError, csv.Error, pa.ArrowException) as error:
            raise ValueError(f"cannot use {path}: {error}") from error

    def __len__(self) -> int:
        return self._length

    def rows(self, start: int, stop: int) -> Array:
        """Those rows, with NaN where a value is missing and in the rows before the first."""
        block = np.full((stop - start, self._width), np.nan)
        self._spool.seek(max(start, 0) * block.strides[0])
        self._spool.readinto(block[max(-start, 0) :].data)
        return block if len(self._kept) == self._width else block.take(self._kept, axis=1)

    def _read(
        self, source: Source, target: str, inputs: Sequence[str] | None, needs_input: bool
    ) -> None:
        names, unused = source.names, dict(source.unusable)
        if len(names) > MOST_COLUMNS:
            raise ValueError(f"it has {len(names):,} columns, and the limit is {MOST_COLUMNS:,}")
        goal = _find(source, target)
        if inputs is None:
            columns = [j for j in range(len(names)) if j != goal and j not in unused]
            columns = [_find(source, names[j]) for j in columns]  # refuses a repeated name
        else:
            columns, unused = [_find(source, name) for name in inputs], {}
        if len({*columns, goal}) <= len(columns):
            raise ValueError(
                "data.inputs must not repeat a column, nor hold the target: data.na gives its past"
            )
        columns.append(goal)
        head, present = self._copy(source, columns)

        for j, column in enumerate(columns[:-1] if inputs is None else []):
            first_of_several = column == 0 and (len(columns) > 2 or not needs_input)
            if 2 * present[j] < present[-1]:
                unused[column] = "mostly missing"
            elif _is_time(names[column], head[:, j], first_of_several):
                unused[column] = "time"
        self._kept = [
            j for j, column in enumerate(columns) if column not in unused or column == goal
        ]
        self.names = [names[columns[j]] for j in self._kept]
        self.missing = [self._length - int(present[j]) for j in self._kept]
        self.digest = hashlib.sha256(repr(self.names).encode() + self._hash.digest()).hexdigest()
        left_out = [f"{names[j]} ({why})" for j, why in sorted(unused.items()) if j != goal]
        self.notes = [f"not inputs: {', '.join(left_out)}"] if left_out else []
        self.notes += source.notes

    def _copy(self, source: Source, columns: list[int]) -> tuple[Array, Array]:
        """Fill the spool; returns the first rows, and how many values each column has."""
        self._width, self._length, self._hash = len(columns), 0, hashlib.sha256()
        head, present, done = np.empty((0, len(columns))), np.zeros(len(columns)), 0
        _check_size((source.rows or 0) * len(columns))
        for block in source.blocks(columns):
            _check_size((done + len(block)) * len(columns))
            for row, j in np.argwhere(np.abs(block) > _LARGEST)[:1]:
                raise ValueError(
                    f"row {done + row} (counted from 0) has {block[row, j]:g} in column "
                    f"{source.names[columns[j]]!r}, which would overflow"
                )
            known = ~np.isnan(block)
            present += known.sum(0)
            if known.any():  # empty rows at the end do not count
                self._length = done + int(np.flatnonzero(known)[-1]) // len(columns) + 1
            block = np.ascontiguousarray(block)
            self._spool.write(block.data)
            self._hash.update(block.data)
            head, done = np.vstack([head, block[: 1000 - len(head)]]), done + len(block)
        if not present[-1]:
            raise ValueError(f"column {source.names[columns[-1]]!r} has no values")
        return head, present


def _open(path: Path, target: str, options: TextOptions) -> Source:
    suffix = path.suffix.lower()
    if not path.is_file():
        raise ValueError("there is no such file")
    if (size := path.stat().st_size) > MOST_BYTES:
        raise ValueError(f"it has {size / 2**30:.1f} GiB, and the limit is {MOST_BYTES >> 30} GiB")
    if suffix in _NOT_READ:
        raise ValueError(f"{suffix} files are not read. Save the table as CSV or Parquet.")
    if suffix in (".parquet", ".pq"):
        return binary.open_parquet(path)
    if suffix == ".npy":
        return binary.open_npy(path)
    if suffix == ".mat":
        return binary.open_mat(path, target)
    if suffix in (".wav", ".flac"):
        return binary.open_sound(path)
    return open_text(path, target, options)


def _check_size(values: int) -> None:
    if values > MOST_VALUES:
        raise ValueError(f"the columns in use are past the limit of {MOST_VALUES:,} values")


def _find(source: Source, name: str) -> int:
    """The column of that name, or else the one that differs only in letter case and spacing."""
    names = source.names
    found = [j for j, other in enumerate(names) if other == name]
    found = found or [j for j, other in enumerate(names) if same_name(other, name)]
    if len(found) > 1:
        raise ValueError(f"{len(found)} columns are named {name!r}")
    if not found:
        shown = names if len(names) <= 30 else difflib.get_close_matches(name, names, 5, 0)
        among = "Its columns are" if len(names) <= 30 else "The nearest are"
        listed = ", ".join(map(repr, shown))
        raise ValueError(f"it has no column {name!r}. {among} {listed}. {source.hint}".strip())
    # Text is left to the reader, which names the line; so is a column that starts empty.
    if (kind := source.unusable.get(found[0])) and source.rows is not None:
        raise ValueError(f"column {names[found[0]]!r} holds {kind}, not real numbers")
    return found[0]


def _is_time(name: str, values: Array, first_of_several: bool) -> bool:
    """A calendar field; a column named like a clock that runs one way; or a rising first one."""
    name, steps = name.casefold(), np.diff(values[~np.isnan(values)])
    rises = bool((steps >= 0).all() and steps.any())
    one_way = rises or bool((steps <= 0).all() and steps.any())
    strictly = len(steps) > 0 and bool((steps > 0).all())
    return bool(
        _CALENDAR.fullmatch(name)
        or (_CLOCK.fullmatch(name) and one_way)
        or (first_of_several and strictly)
    )
