"""Finding the separator, the header and the decimal mark in the first lines of a text table."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

from twinstep.data.tables.source import by_position, same_name

WHITESPACE = " "
MISSING = ("", "na", "n/a", "nan", "-nan", "null", "none", "#n/a", "<na>", "-", "?")
COMMENT = re.compile(r"\s*[#%](\s|#|$)")

_SEPARATORS = (";", "\t", "|", ",", WHITESPACE)
_NUMBER = re.compile(r"[-+−]?((\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|inf|infinity)", re.IGNORECASE)
_GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}")
# Such as 1 234, 5 V, 7%, (3) and 3-.
_QUANTITY = re.compile(r"[-+−(]?[$€£]?\s?\d[\d.,'\s]*([^\d\s:/-][^\d:-]{0,7})?-?")


@dataclass(frozen=True)
class TextOptions:
    """What the reader otherwise finds out, or assumes."""

    header: bool | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"


@dataclass
class Layout:
    separator: str
    names: list[str]
    fields: int  # in most lines; trailing separators make it more than the names
    start: int  # lines before the data
    decimal: str
    unusable: dict[int, str]
    hint: str


def split(line: str, separator: str) -> list[str]:
    if separator == WHITESPACE:
        if '"' not in line:
            return line.split()
        line = line.strip().replace("\t", " ")
    reader = csv.reader([line], delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in next(reader, [])]


def find_layout(lines: list[str], target: str, options: TextOptions) -> Layout:
    filled = [line for line in lines if line.strip(" \t\n,;|") and not COMMENT.match(line)]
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
    width = max(len(_trimmed(row)) for row in body)
    header, start, hint = _find_header(lines, rows, numeric, width, target, options.header)
    names = by_position(width if header is None else max(width, len(_trimmed(rows[header]))))
    if header is not None:
        names = [name or position for name, position in zip(rows[header], names, strict=False)]

    data = [rows[i] for i in range(start, len(rows)) if not COMMENT.match(lines[i])]
    unusable = {
        j: "text" if any(j < len(row) and not _is_missing(row[j]) for row in data) else "empty"
        for j in range(len(names))
        if j not in numeric
    }
    cells = [row[j] for row in data for j in numeric if j < len(row) and _is_number(row[j])]
    decimal = options.decimal or _find_decimal(cells, separator)
    return Layout(separator, names, max(fields, len(names)), start, decimal, unusable, hint)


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
        whole = len(rows[i]) >= width and not COMMENT.match(lines[i])
        return whole and bool(values) and all(map(_is_value, values))

    first = next((i for i in range(len(rows)) if is_data(i)), len(rows))
    wide = [i for i in range(first) if len(rows[i]) >= width and any(rows[i][width > 1 :])]
    named = [i for i in wide if any(same_name(cell, target) for cell in rows[i])]
    # A comment is a title, if the target is given by its position.
    likely = [i for i in wide if not (target.isdigit() and COMMENT.match(lines[i]))]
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
        titles = [i for i in range(first) if any(rows[i]) and not COMMENT.match(lines[i])]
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
        if (dated_gap or any(map(_is_value, cells(i)))) and not COMMENT.match(lines[i]):
            return header, i, f"Line {header + 1} was taken as the header."
    raise ValueError("it has no rows")


def _find_decimal(cells: list[str], separator: str) -> str:
    commas, points = [cell for cell in cells if "," in cell], sum("." in cell for cell in cells)
    if len(commas) <= points:
        return "," if separator == ";" and not points else "."
    if separator != ";" and all(map(_GROUPED.fullmatch, commas)):
        raise ValueError(
            f"the comma in {commas[0]} may be a decimal mark or may group thousands. "
            "Set data.decimal=comma, or save the file without group marks."
        )
    return ","


def _fitness(lines: list[str], separator: str) -> float:
    """The share of numbers among the cells, in the lines that agree on a number of fields."""
    rows = [split(line, separator) for line in lines[-100:]]
    fields = Counter(map(len, rows)).most_common(1)[0][0]
    shares = [
        sum(map(_is_number, known)) / len(known)
        for row in rows
        if len(row) == fields > 1 and (known := [cell for cell in row if not _is_missing(cell)])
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
