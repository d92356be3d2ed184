"""Cells of text, as numbers."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from twinstep.data.tables.clocks import says_time
from twinstep.data.tables.source import FLAGS, MOST_FAULTS, ODD_DATES
from twinstep.data.tables.stamps import MONTHS, Stamps
from twinstep.loops.chunk import Array

MISSING = ("", "na", "n/a", "nan", "-nan", "null", "none", "#n/a", "<na>", "nat", "-", "?")
MONTH_NAMES = "months"

# As programs and spreadsheets write them, in their languages.
_TRUE = (
    "true t yes y on 1 wahr ja ein vrai oui verdadero sí si vero sì verdadeiro sim waar sant sann "
    "sand tosi prawda tak pravda igaz doğru истина да 真 是"
)
_FALSE = (
    "false f no n off 0 falsch nein aus faux non falso não onwaar nee falskt usann falsk nej nei "
    "epätosi fałsz nie nepravda hamis yanlış ложь нет 假 偽 否"
)
_GROUPS = r"[-+−]?[1-9]\d{{0,2}}(?:[{0}]\d{{3}})+"
_SPACES = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"  # which can only group thousands
_OTHER = {".": ",", ",": "."}
_NAMES = {".": "point", ",": "comma"}


class Words:
    """Reads a column in which words stand for numbers. NaN stands for any other cell."""

    def __init__(self, kind: str, patterns: Iterable[str], first: int) -> None:
        self.kind, self._first = kind, first
        self._pattern = re.compile("|".join(f"({pattern})" for pattern in patterns))

    def settle(self, blocks: Iterable[pa.Array]) -> None:
        """A word has only one reading."""

    def __call__(self, cells: pa.Array) -> Array:
        coded = cells.fill_null("").dictionary_encode()
        words = pc.utf8_lower(_trim(coded.dictionary))
        found = map(self._pattern.fullmatch, words.to_pylist())
        groups = np.array([match and match.lastindex for match in found], np.float64)
        return np.asarray(groups[coded.indices.to_numpy()] + (self._first - 1))


_WORDS = (
    Words(FLAGS, (words.replace(" ", "|") for words in (_FALSE, _TRUE)), first=0),
    Words(MONTH_NAMES, (rf"(?:{name})[^\W\d]*\.?" for name in MONTHS), first=1),
)


def find_reader(name: str, sample: pa.Array) -> tuple[str, Words | Stamps | None]:
    """What a column of text holds, and what turns that into numbers."""
    known = sample.filter(~_is_missing(sample))
    if not len(known):
        return "empty", None
    words = next((words for words in _WORDS if np.isnan(words(known)).mean() < 0.1), None)
    if reader := words or Stamps.of(known):
        return reader.kind, reader
    look = r"\d" if says_time(name) else r"\d:\d\d|(^|\D)(18|19|20)\d\d(\D|$)"
    dated = _matches(known, look).mean() > 0.9 and len(known.unique()) > 2
    return ODD_DATES if dated else "text", None


def note_faults(
    faults: dict[int, str], cells: pa.Array, read: Array, start: int, tell: Callable[[int], str]
) -> None:
    """Add the cells that are neither read nor missing. They stand in the rows from `start`."""
    if len(places := np.flatnonzero(np.isnan(read))):
        places = places[~_is_missing(cells.take(places))][: MOST_FAULTS - len(faults)]
        faults |= {start + place: tell(place) for place in places.tolist()}


def find_decimal(columns: Sequence[Sequence[str]], separator: str) -> str | None:
    """The decimal mark of these columns of numbers, if they have a point or a comma."""
    marked = {mark: [c for cells in columns for c in cells if mark in c] for mark in _OTHER}
    sure = {
        mark: sum(not re.match(_GROUPS.format(mark) + r"($|[.,])", cell) for cell in cells)
        for mark, cells in marked.items()
    }
    if any(sure.values()):
        return max(sure, key=sure.__getitem__)
    mark = max(marked, key=lambda mark: len(marked[mark]))
    if not marked[mark]:
        return None
    # Three decimals in every cell are a habit. Beside numbers that have none, they are suspect.
    mixed = any(
        10 <= sum(mark in cell for cell in cells) <= len(cells) - 3 for cells in columns
    ) or any(cell.count(mark) > 1 for cell in marked[mark])
    usual = separator == ";" if mark == "," else separator in ", |" or len(columns) == 1
    if usual and not mixed and not marked[_OTHER[mark]]:
        return mark
    raise ValueError(
        f"the {_NAMES[mark]} in {marked[mark][0]} may be a decimal mark or "
        "may group thousands. Name the decimal mark: data.decimal=point or data.decimal=comma."
    )


def to_floats(cells: pa.Array, decimal: str, declared: bool) -> Array:
    """NaN stands for what is no number. Only a `declared` mark tells what 1.234 is."""
    with suppress(pa.ArrowInvalid):
        return _cast(cells, decimal)
    cells = pc.if_else(_is_missing(cells), None, pc.replace_substring(_trim(cells), "−", "-"))
    with suppress(pa.ArrowInvalid):
        return _cast(cells, decimal)
    other = _OTHER[decimal]
    decimals = rf"([{decimal}]\d+){'?' * declared}"
    for marks, rest in (other, decimals), (_SPACES, rf"([{decimal}]\d+)?"):
        grouped = pc.match_substring_regex(cells, f"^{_GROUPS.format(marks)}{rest}$")
        cells = pc.if_else(grouped, pc.replace_substring_regex(cells, f"[{marks}]", ""), cells)
    number = rf"(?i)^[-+]?((\d+[{decimal}]?\d*|[{decimal}]\d+)(e[-+]?\d+)?|inf|infinity)$"
    return _cast(pc.if_else(pc.match_substring_regex(cells, number), cells, None), decimal)


def why_no_number(cell: str, decimal: str) -> str:
    other, name = _OTHER[decimal], _NAMES[decimal]
    if other not in cell:
        return "not a number"
    why = f"not a number with a decimal {name}"
    if re.fullmatch(_GROUPS.format(other), cell.strip()):
        return f"{why}. If its {_NAMES[other]} groups thousands, set data.decimal={name}."
    return f"{why} (see data.decimal)"


def _cast(cells: pa.Array, decimal: str) -> Array:
    if decimal == ",":  # a point would be a group mark, so it is made unreadable
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "!"), ",", ".")
    return np.asarray(cells.cast(pa.float64()).to_numpy(zero_copy_only=False))


def _trim(cells: pa.Array) -> pa.Array:
    return pc.utf8_trim(cells, ' \t"\N{NO-BREAK SPACE}')


def _is_missing(cells: pa.Array) -> NDArray[np.bool_]:
    found = pc.is_in(pc.utf8_lower(_trim(cells.fill_null(""))), pa.array(MISSING))
    return np.asarray(found.to_numpy(zero_copy_only=False))


def _matches(cells: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return np.asarray(pc.match_substring_regex(cells, pattern).to_numpy(zero_copy_only=False))
