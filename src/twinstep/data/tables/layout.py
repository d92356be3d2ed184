"""Finding the separator and the header in the first lines of a text table."""

import csv
import operator
import re
from collections import Counter
from dataclasses import dataclass
from itertools import takewhile

from twinstep.data.tables.cells import MISSING
from twinstep.data.tables.source import by_position, same_name

WHITESPACE = " "

_COMMENT = re.compile(r"\s*[#%](\s|#|$)")
_PROSE = re.compile(_COMMENT.pattern + r'(?!.*(?:[,;|]|\t)\s*"?[-+−]?\d)')  # so not a row
_SEPARATORS = (";", "\t", "|", ",", WHITESPACE)
_NUMBER = re.compile(
    r"(?i)[-+−]?((\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|\d{1,3}([.\s]\d{3})+,\d+|inf|infinity)"
)
# Such as 1 234, 5 V, 7%, (3) and 3-.
_QUANTITY = re.compile(r"[-+−(]?[$€£]?\s?\d[\d.,'\s]*([^\d\s:/-][^\d:-]{0,7})?-?")


@dataclass(frozen=True)
class TextOptions:
    """What the reader otherwise finds out, or assumes."""

    header: bool | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    sheet: str | None = None


@dataclass
class Layout:
    separator: str
    names: list[str]
    fields: int  # in most lines; trailing separators make it more than the names
    least: int  # fields in a row: an instrument leaves out the empty ones at the end
    start: int  # lines before the data
    numeric: list[int]
    sample: list[list[str]]  # each column's first cells
    hint: str
    indexes: int  # first columns that the header leaves without a name, as pandas and R do
    labelled: bool = False  # the first column is text, which may start like a comment

    def is_comment(self, line: str) -> bool:
        marked = bool(_COMMENT.match(line))
        if marked and self.labelled and len(cells := split(line, self.separator)) == self.fields:
            return not any(_is_value(cells[j]) for j in self.numeric)
        return marked


def split(line: str, separator: str) -> list[str]:
    if separator == WHITESPACE:
        if '"' not in line:
            return line.split()
        line = line.strip().replace("\t", " ")
    reader = csv.reader([line], delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in next(reader, [])]


def find_layout(lines: list[str], target: str, options: TextOptions) -> Layout:
    filled = [line for line in lines if line.strip(" \t\n,;|") and not _PROSE.match(line)]
    if not filled:
        raise ValueError("it has no rows")
    late = filled[len(filled) // 2 :]  # past any title
    separator = max(_SEPARATORS, key=lambda separator: _fitness(late, separator))
    if not _fitness(late, separator):
        separator = ";"  # one column, which may have decimal commas
    fields = Counter(len(split(line, separator)) for line in late).most_common(1)[0][0]
    body = [row for line in filled if len(row := split(line, separator)) == fields]
    known = [
        [cell for cell in column if not _is_missing(cell)] for column in zip(*body, strict=True)
    ]
    # A column of numbers with units or group marks is numeric too, so that it is refused, not lost.
    numeric = [j for j, cells in enumerate(known) if _mostly_numbers(cells[-len(late) :])]
    if not numeric:
        raise ValueError("it has no column of numbers")

    rows = [split(re.sub(r"^\s*[#%]+\s", "", line), separator) for line in lines]
    for i, line in enumerate(lines):
        if len(rows[i]) < fields:  # a mark that is the whole first cell stays
            rows[i] = max(rows[i], split(line, separator), key=lambda row: len(row) == fields)
    width = max(len(_trimmed(row)) for row in body[-len(late) :])
    full = [j for j in numeric if 2 * len(known[j]) > len(body)] or numeric
    header, start, hint = _find_header(lines, rows, full, width, target, options.header)
    names = by_position(width if header is None else max(width, len(_trimmed(rows[header]))))
    if header is not None:
        names = [name or position for name, position in zip(rows[header], names, strict=False)]

    data = [split(line, separator) for line in lines[start:] if not _PROSE.match(line)]
    sample = [[row[j] for row in data if j < len(row)] for j in range(len(names))]
    # Between spaces, a name of two words looks like two names.
    least = len(names) if separator == WHITESPACE else min(len(names), max(width, fields - 1))
    indexes = 0 if header is None else len(list(takewhile(operator.not_, rows[header])))
    return Layout(separator, names, fields, least, start, numeric, sample, hint, indexes)


def _find_header(
    lines: list[str],
    rows: list[list[str]],
    numeric: list[int],
    width: int,
    target: str,
    has_header: bool | None,
) -> tuple[int | None, int, str]:
    """The header's line, if any; the data's first line; and why a line was not the header."""

    def cells(i: int) -> list[str]:
        return [rows[i][j] for j in numeric if j < len(rows[i])]

    def is_data(i: int) -> bool:
        values = [cell for cell in cells(i) if not _is_missing(cell)]
        whole = len(rows[i]) >= width and not _COMMENT.match(lines[i])
        return whole and bool(values) and all(map(_is_value, values))

    def names_target(i: int) -> bool:
        return len(rows[i]) >= width and any(same_name(cell, target) for cell in rows[i])

    first = next((i for i in range(len(rows)) if is_data(i)), len(rows))
    wide = [i for i in range(first) if len(rows[i]) >= width and any(rows[i][width > 1 :])]
    named = [i for i in reversed(wide) if names_target(i)]
    # An instrument's settings may look like rows, but they end before the header.
    later = (i for i in range(first + 2, len(rows)) if not any(map(_is_value, cells(i - 1))))
    named += [i for i in later if names_target(i) and not any(map(_is_value, cells(i)))]
    # A comment is a title, if the target is given by its position.
    likely = [i for i in wide if not (target.isdigit() and _COMMENT.match(lines[i]))]
    header = next(iter(named + likely), None) if has_header is not False else None
    if header is None and has_header:
        header = first
    if header is None and has_header is None and first < len(rows) and width > 1:
        counted = [cell or str(j) for j, cell in enumerate(rows[first])] == by_position(width)
        if counted and not all(cell.isdigit() for cell in rows[min(first + 1, len(rows) - 1)]):
            raise ValueError(
                f"line {first + 1} counts from 0, so it may be a header or a row. "
                "Set data.header=true or data.header=false."
            )
    if header is not None and header >= len(rows):
        raise ValueError("it has no header")

    if header is None:  # all above the data is titles, unless it looks like a damaged row
        titles = [i for i in range(first) if any(rows[i]) and not _PROSE.match(lines[i])]
        damaged = [i for i in titles if all(_is_number(c) or _is_missing(c) for c in rows[i])]
        damaged += [i for i in wide if i in titles and any(map(_is_number, cells(i)))]
        hint = ""
        if titles:
            hint = (
                f"Line {titles[-1] + 1} was not taken as the header: it has "
                f"{len(_trimmed(rows[titles[-1]]))} fields, and the rows have {width}."
            )
        return None, min([first, *damaged]), hint
    for i in range(header + 1, len(rows)):  # units may stand below the header; any number ends them
        dated_gap = all(map(_is_missing, cells(i))) and re.search(r"\d", lines[i])
        if (dated_gap or any(map(_is_value, cells(i)))) and not _PROSE.match(lines[i]):
            return header, i, f"Line {header + 1} was taken as the header."
    raise ValueError("it has no rows")


def _fitness(lines: list[str], separator: str) -> float:
    """The share of numbers among the cells, in the lines that agree on a number of fields."""
    rows = [split(line, separator) for line in lines[-100:]]
    fields = Counter(map(len, rows)).most_common(1)[0][0]
    shares = [
        sum(map(_is_number, known)) / len(known)
        for row in rows
        if len(row) == fields > 1
        and (separator, row[0]) != (WHITESPACE, "#")
        and (known := [cell for cell in row if not _is_missing(cell)])
    ]
    return sum(shares)


def _mostly_numbers(cells: list[str]) -> bool:
    return 2 * sum(map(_is_value, cells)) > len(cells)


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def _is_value(cell: str) -> bool:
    dotted_date = re.fullmatch(r"\d+\.\d{1,2}\.\d+\.?", cell)
    return _is_number(cell) or (_QUANTITY.fullmatch(cell) is not None and not dotted_date)


def _is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def _trimmed(row: list[str]) -> list[str]:
    return row[: max((j + 1 for j, cell in enumerate(row) if cell), default=0)]
