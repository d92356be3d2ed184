"""Delimited text, read strictly: a cell is a number, a gap, or an error that names its line."""

import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from twinstep.data.tables.layout import (
    COMMENT,
    MISSING,
    WHITESPACE,
    Layout,
    TextOptions,
    find_layout,
    split,
)
from twinstep.data.tables.source import Source
from twinstep.loops.chunk import Array

_LONGEST_LINE = 2**17  # characters
_BLOCK = 2**21  # characters
_SAMPLE = 1000  # lines, from which the layout is found
_SUMMARY = re.compile(r'[\s"]*((grand )?totals?|sum|mean|average)\b', re.IGNORECASE)


def open_text(path: Path, target: str, options: TextOptions) -> Source:
    with path.open(encoding=options.encoding) as file:
        layout = find_layout(next(_line_blocks(file), [])[:_SAMPLE], target, options)
    notes: list[str] = []

    def blocks(columns: Sequence[int]) -> Iterator[Array]:
        with path.open(encoding=options.encoding) as file:
            first, before = len(list(islice(file, layout.start))) + 1, list[str]()
            for lines in _line_blocks(file):
                if not lines[-1].endswith("\n") and _is_cut(lines[-1], before + lines[:-1], layout):
                    notes.append(f"line {first + len(lines) - 1} is cut short, and was left out")
                    lines.pop()
                _refuse_totals(lines, first)
                yield _parse(lines, first, columns, layout)
                first, before = first + len(lines), lines[-100:]

    return Source(layout.names, layout.unusable, blocks, notes=notes, hint=layout.hint)


def _line_blocks(file: TextIO) -> Iterator[list[str]]:
    while text := file.read(_BLOCK) + file.readline(_LONGEST_LINE + 1):
        if "\0" in text:
            raise ValueError("it has NUL bytes, so it is not text in this data.encoding")
        lines = io.StringIO(text).readlines()
        if max(map(len, lines)) > _LONGEST_LINE:
            raise ValueError(f"it has a line past the limit of {_LONGEST_LINE:,} characters")
        yield lines


def _is_cut(last: str, before: list[str], layout: Layout) -> bool:
    """Whether a last line that has no end is short of fields, or of its column's usual digits."""
    cells, width = split(last, layout.separator), len(layout.names)
    if not last.strip() or COMMENT.match(last) or len(cells) > width:
        return False
    if len(cells) < width:
        return True

    def digits(cell: str) -> tuple[int, bool]:
        return len(cell.partition(layout.decimal)[2]), any(map(str.isdigit, cell))

    rows = [split(line, layout.separator) for line in before[-100:]]
    usual = [digits(row[width - 1]) for row in rows if len(row) >= width]
    return len(usual) >= 10 and width - 1 not in layout.unusable and digits(cells[-1]) < min(usual)


def _refuse_totals(lines: list[str], first: int) -> None:
    """A spreadsheet's last rows may sum up the others. Where the word is common, it is a label."""
    if not any(map(_SUMMARY.match, lines[-100:-5])):
        for place in range(max(len(lines) - 5, 0), len(lines)):
            if _SUMMARY.match(lines[place]):
                raise ValueError(f"line {first + place} is a total, not a sample. Remove it.")


def _parse(lines: list[str], first: int, columns: Sequence[int], layout: Layout) -> Array:
    """`first` is the number of the first line."""
    numbers: Sequence[int] = range(first, first + len(lines))
    cells = _regular_cells(lines, columns, layout)
    if cells is None:
        numbers, cells = _irregular_cells(lines, first, columns, layout)
    parts = [
        _to_floats(part, layout.decimal, layout.names[column], numbers)
        for column, part in zip(columns, cells, strict=True)
    ]
    return np.column_stack(parts)


def _regular_cells(
    lines: list[str], columns: Sequence[int], layout: Layout
) -> list[pa.Array] | None:
    """The cells by Arrow's parser, if every line is a row with the usual fields."""
    separator, text = layout.separator, "".join(lines)
    if text.startswith(("#", "%")) or "\n#" in text or "\n%" in text:
        return None
    if separator == WHITESPACE:
        text = "\n".join([" ".join(line.split()) for line in lines])
    names = [str(column) for column in range(layout.fields)]
    spare = names[len(layout.names) :]
    try:
        table = csv.read_csv(
            pa.BufferReader(text.encode()),
            csv.ReadOptions(column_names=names, use_threads=False),
            csv.ParseOptions(delimiter=separator),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=[names[column] for column in columns] + spare,
            ),
        )
    except pa.ArrowInvalid:
        return None
    if len(table) != len(lines) or any(pc.any(pc.not_equal(table[k], "")).as_py() for k in spare):
        return None
    return [table[names[column]] for column in columns]


def _irregular_cells(
    lines: list[str], first: int, columns: Sequence[int], layout: Layout
) -> tuple[list[int], list[pa.Array]]:
    """The cells line by line, past comments, blank lines and stray trailing separators."""
    width, numbers, rows = len(layout.names), [], []
    for number, line in enumerate(lines, first):
        row = split(line, layout.separator)
        if COMMENT.match(line) or (width > 1 and not line.strip()):
            continue
        if not any(row):  # a gap; in a table of one column, a blank line is one too
            row = [""] * width
        if len(row) < width or any(row[width:]):
            why = ": a quoted cell must end on its line" if line.count('"') % 2 else ""
            raise ValueError(f"line {number} has {len(row)} fields, and the table has {width}{why}")
        numbers.append(number)
        rows.append(row)
    return numbers, [pa.array([row[column] for row in rows], pa.string()) for column in columns]


def _to_floats(cells: pa.Array, decimal: str, name: str, numbers: Sequence[int]) -> Array:
    try:
        return _cast(cells, decimal)
    except pa.ArrowInvalid:
        low, high = 0, len(cells)
    while high - low > 1:  # bisect for the first cell at fault
        middle = (low + high) // 2
        try:
            _cast(cells[low:middle], decimal)
            low = middle
        except pa.ArrowInvalid:
            high = middle
    cell = cells[low].as_py()
    mark = "comma" if decimal == "," else "point"
    why = f" with a decimal {mark} (see data.decimal)" if {".", ","} - {decimal} & {*cell} else ""
    raise ValueError(f"line {numbers[low]} has {cell!r} in column {name!r}: not a number{why}")


def _cast(cells: pa.Array, decimal: str) -> Array:
    if decimal == ",":  # a point would be a group mark, so it is made unreadable
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "!"), ",", ".")
    try:
        floats = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        cells = pc.replace_substring(pc.utf8_trim(cells, ' \t"\N{NO-BREAK SPACE}'), "−", "-")
        missing = pc.is_in(pc.utf8_lower(cells), pa.array(MISSING))
        floats = pc.if_else(missing, None, cells).cast(pa.float64())
    return np.asarray(floats.to_numpy(zero_copy_only=False))
