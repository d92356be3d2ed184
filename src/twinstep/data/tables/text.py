"""Delimited text, read strictly: a cell is a number, a gap, or a fault that names its line."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from itertools import islice
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from twinstep.data.tables.cells import (
    find_decimal,
    find_reader,
    note_faults,
    to_floats,
    why_no_number,
)
from twinstep.data.tables.layout import WHITESPACE, Layout, TextOptions, find_layout, split
from twinstep.data.tables.source import INDEX, MOST_BYTES, Source
from twinstep.loops.chunk import Array

Opener = Callable[[], AbstractContextManager[IO[str]]]

_LONGEST_LINE = 2**17  # characters
_BLOCK = 2**21  # characters
_SAMPLE = 1000  # lines, from which the layout is found


def open_text(opener: Opener, target: str, options: TextOptions) -> Source:
    with opener() as file:
        lines = list(islice(io.StringIO(next(_text_blocks(file), "")), _SAMPLE))
    _check_length(max(lines, key=len, default=""))
    return _Reader(opener, find_layout(lines, target, options), options.decimal).source


class _Reader:
    def __init__(self, opener: Opener, layout: Layout, decimal: str | None) -> None:
        self._open, self._layout, self._declared = opener, layout, bool(decimal)
        numbers = [layout.sample[j] for j in layout.numeric]
        self._decimal = decimal or find_decimal(numbers, layout.separator)
        found = {
            j: find_reader(layout.names[j], pa.array(cells, pa.string()))
            for j, cells in enumerate(layout.sample)
            if j not in layout.numeric
        }
        self._readers = {j: reader for j, (_, reader) in found.items() if reader}
        layout.labelled = found.get(0, [""])[0] == "text"
        kinds = {j: kind for j, (kind, _) in found.items()}
        aside = {j: INDEX for j in range(layout.indexes) if j not in kinds}
        self.source = Source(layout.names, kinds, self._blocks, hint=layout.hint, aside=aside)

    def _blocks(self, columns: Sequence[int]) -> Iterator[Array]:
        for j in self._readers.keys() & columns:
            self._readers[j].settle(cells for _, (cells,) in self._cells([j], []))
        done = 0
        for lines, parts in self._cells(columns, self.source.notes):
            found = dict(zip(columns, parts, strict=True))
            if self._decimal is None:  # no number so far has had a mark
                numbers = [found[j] for j in columns if j not in self._readers]
                self._decimal = self._late_decimal(numbers)
            to_numbers = partial(to_floats, decimal=self._decimal or ".", declared=self._declared)
            block = np.empty((len(lines), len(columns)))
            for place, (j, cells) in enumerate(found.items()):
                block[:, place] = read = self._readers.get(j, to_numbers)(cells)
                tell = partial(self._tell, j, cells, lines)
                note_faults(self.source.faults.setdefault(j, {}), cells, read, done, tell)
            yield block
            done += len(block)

    def _late_decimal(self, columns: list[pa.Array]) -> str | None:
        marked = (pc.or_(pc.match_substring(c, "."), pc.match_substring(c, ",")) for c in columns)
        if not any(pc.any(marks).as_py() for marks in marked):
            return None
        cells = [pc.utf8_trim_whitespace(column).to_pylist() for column in columns]
        return find_decimal(cells, self._layout.separator)

    def _tell(self, column: int, cells: pa.Array, lines: Sequence[int], place: int) -> str:
        cell, why = cells[place].as_py(), f"the others hold {self.source.kinds.get(column)}"
        if column not in self._readers:
            why = why_no_number(cell, self._decimal or ".")
        return f"line {lines[place]} has {cell!r} in column {self._layout.names[column]!r}: {why}"

    def _cells(
        self, columns: Sequence[int], notes: list[str]
    ) -> Iterator[tuple[Sequence[int], list[pa.Array]]]:
        """Blocks of those columns, with the numbers of their lines."""
        layout = self._layout
        with self._open() as file:
            first, before = len(list(islice(file, layout.start))) + 1, ""
            for text in _text_blocks(file):
                count = text.count("\n")
                if not text.endswith("\n"):
                    *others, last = (before + text).rsplit("\n", 101)[-101:]
                    if _is_cut(last, others, layout, self._decimal or "."):
                        notes.append(f"line {first + count} is cut short, and was left out")
                        text = text.removesuffix(last)
                    else:
                        text, count = text + "\n", count + 1
                cells = _regular_cells(text, count, columns, layout)
                if cells is None:
                    yield _irregular_cells(text, first, columns, layout)
                else:
                    yield range(first, first + count), cells
                first, before = first + count, text


def _text_blocks(file: IO[str]) -> Iterator[str]:
    """Whole lines."""
    done = 0
    while text := file.read(_BLOCK) + _check_length(file.readline(_LONGEST_LINE + 1)):
        if "\0" in text:
            raise ValueError("it has NUL bytes, so it is not text in this data.encoding")
        if (done := done + len(text)) > MOST_BYTES:
            raise ValueError(f"it unpacks past the limit of {MOST_BYTES >> 30} GiB")
        yield text


def _check_length(line: str) -> str:
    if len(line) > _LONGEST_LINE:
        raise ValueError(f"it has a line past the limit of {_LONGEST_LINE:,} characters")
    return line


def _is_cut(last: str, before: list[str], layout: Layout, decimal: str) -> bool:
    """Whether a last line that has no end is short of fields, or of its column's usual digits."""
    cells, width = split(last, layout.separator), layout.least
    if not last.strip() or layout.is_comment(last) or len(cells) > width:
        return False
    if len(cells) < width:
        return True

    def digits(cell: str) -> tuple[int, bool]:
        return len(cell.partition(decimal)[2]), any(map(str.isdigit, cell))

    rows = [split(line, layout.separator) for line in before]
    usual = [digits(row[width - 1]) for row in rows if len(row) >= width]
    return len(usual) >= 10 and width - 1 in layout.numeric and digits(cells[-1]) < min(usual)


def _regular_cells(
    text: str, count: int, columns: Sequence[int], layout: Layout
) -> list[pa.Array] | None:
    """The cells by Arrow's parser, if each of the `count` lines is a row with the usual fields."""
    marked = (mark in text and (text.startswith(mark) or f"\n{mark}" in text) for mark in "#%")
    if any(marked) or max(columns) >= layout.fields:
        return None
    if layout.separator == WHITESPACE:
        text = "\n".join([" ".join(line.split()) for line in io.StringIO(text)])
    names = [str(column) for column in range(layout.fields)]
    spare = names[len(layout.names) :]
    try:
        table = csv.read_csv(
            pa.BufferReader(text.encode()),
            csv.ReadOptions(column_names=names, use_threads=False),
            csv.ParseOptions(delimiter=layout.separator),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=[names[column] for column in columns] + spare,
            ),
        )
    except pa.ArrowInvalid:
        return None
    if len(table) != count or any(pc.any(pc.not_equal(table[k], "")).as_py() for k in spare):
        return None
    return [table[names[column]].combine_chunks() for column in columns]


def _irregular_cells(
    text: str, first: int, columns: Sequence[int], layout: Layout
) -> tuple[list[int], list[pa.Array]]:
    """The cells line by line, past comments, blank lines and stray trailing separators."""
    width, numbers, rows = len(layout.names), [], []
    for number, line in enumerate(io.StringIO(text), first):
        if layout.is_comment(line) or (width > 1 and not line.strip()):
            continue
        row = split(line, layout.separator)
        # A row that is all empty is a gap; in a table of one column, a blank line is one too.
        odd_quotes = line.count('"') % 2
        if any(row) and (len(row) < (width if odd_quotes else layout.least) or any(row[width:])):
            why = ": a quoted cell must end on its line" if odd_quotes else ""
            raise ValueError(f"line {number} has {len(row)} fields, and the table has {width}{why}")
        numbers.append(number)
        rows.append(row + [""] * (width - len(row)))
    return numbers, [pa.array([row[column] for row in rows], pa.string()) for column in columns]
