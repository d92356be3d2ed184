"""Compressed text and workbooks, as the text that they hold."""

import bz2
import csv
import datetime
import gzip
import io
import lzma
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from twinstep.data.tables.layout import TextOptions
from twinstep.data.tables.source import Source, matching
from twinstep.data.tables.text import open_text

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

_MOST_WORKBOOK_BYTES = 2**29  # unpacked; a sheet is read whole


def _only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/")]
        names = [name for name in names if not Path(name).name.startswith(".")]
        if len(names) != 1:
            raise ValueError(f"it holds {len(names)} files, and a table is one. Unpack it.")
        try:
            return archive.open(names[0])
        except RuntimeError as error:  # a password, or a rare method
            raise ValueError(f"it cannot be unpacked here ({error})") from error


UNPACK: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": partial(pa.input_stream, compression="zstd"),
    ".zip": _only_member,
}


@contextmanager
def text_in(path: Path, encoding: str) -> Iterator[IO[str]]:
    unpack = UNPACK.get(path.suffix.lower(), partial(Path.open, mode="rb"))
    try:
        with unpack(path) as stream, io.TextIOWrapper(stream, encoding) as file:
            yield file
    except (UnicodeError, ValueError, LookupError, PermissionError):
        raise
    except Exception as error:  # each decompressor has errors of its own
        if path.suffix.lower() not in UNPACK:
            raise
        raise ValueError(f"it is damaged or cut short ({error})") from error


def open_workbook(path: Path, target: str, options: TextOptions) -> Source:
    """The sheet that is asked for, or else the only one that has the target."""
    from python_calamine import CalamineError, CalamineWorkbook

    size = path.stat().st_size
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                size = sum(member.file_size for member in archive.infolist())
        if size > _MOST_WORKBOOK_BYTES:
            raise ValueError(f"it unpacks past the limit of {_MOST_WORKBOOK_BYTES >> 20} MiB")
        with CalamineWorkbook.from_path(path) as book:
            names = book.sheet_names
            listed = f"Its sheets are {', '.join(map(repr, names))}."
            if options.sheet is not None:
                names = [names[k] for k in matching(names, options.sheet)]
            if not names:
                raise ValueError(f"it has no sheet {options.sheet!r}. {listed}")
            sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(f"it is not a whole workbook ({error})") from error

    def has_target(sheet: Any) -> bool:
        return any(matching(list(map(_as_text, r)), target) for r in islice(sheet.iter_rows(), 100))

    sheets = [sheet for sheet in sheets if sheet.height]
    sheets = list(filter(has_target, sheets)) or sheets
    if len(sheets) != 1:
        raise ValueError(f"choose a sheet with data.sheet. {listed}" if sheets else "it is empty")
    text = io.StringIO()
    rows = (map(_as_text, row) for row in sheets[0].iter_rows())
    csv.writer(text, lineterminator="\n").writerows(rows)
    source = open_text(partial(io.StringIO, text.getvalue()), target, options)
    source.notes += [f"sheet {sheets[0].name!r}"] if len(names) > 1 else []
    return source


def _as_text(cell: Any) -> str:
    if isinstance(cell, datetime.timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, float):  # with an exponent, a point cannot be taken for a group mark
        return f"{cell:.0f}" if cell.is_integer() else f"{cell:.16e}"
    return " ".join(str(cell).split())
