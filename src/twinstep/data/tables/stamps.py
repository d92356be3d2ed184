"""Dates and times, as seconds. Arrow reads the common spellings, and pandas the rest."""

import re
import warnings
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from twinstep.data.tables.source import DATES, HOURS
from twinstep.data.tables.spacing import regular
from twinstep.loops.chunk import Array

DAY = 86400
MONTHS = (  # how their names start, in the languages that use the Latin ones
    "jan|jän|ene|gen|янв", "feb|f[eé]v|фев", "mar|mär|mrz|maa|mrt|мар", "apr|avr|abr|апр",
    "may|mai|mag|mei|maj|ма[йя]", "jun|juin|giu|июн", "jul|juil|lug|июл", "aug|ao[uû]|ago|авг",
    "sep|set|сен", "oct|okt|ott|out|окт", "nov|ноя", "dec|dez|déc|dic|des|дек",
)  # fmt: skip

_ISO, _WEEK, _SPAN = "ISO8601", "%G-W%V-%u", "timedelta"
_ANY, _ANY_DAY_FIRST = "mixed", "mixed, day first"
# Each group holds the rival readings of one look. The first group that fits is taken.
_FORMATS = (
    [""],  # no date, but a time of day
    ["%d.%m.%y", "%y.%m.%d"], ["%d/%m/%y", "%m/%d/%y", "%y/%m/%d"],
    ["%y-%m-%d", "%d-%m-%y", "%m-%d-%y"], ["%Y/%m/%d"], [_ISO], ["%d.%m.%Y"],
    ["%d/%m/%Y", "%m/%d/%Y"], ["%d-%m-%Y", "%m-%d-%Y"], ["%d-%b-%y"], ["%d-%b-%Y"], ["%d %b %y"],
    ["%b-%y", "%b-%d"], ["%b %y", "%b %d"], ["%d.%m."], [_WEEK], [_SPAN], [_ANY_DAY_FIRST, _ANY],
)  # fmt: skip
_TIMES = ("%H:%M:%S", "%H:%M", "", "%I:%M:%S %p", "%I:%M %p", "%H:%M:%S %z")
_FRACTION = r":\d\d(?P<fraction>[.,]\d+)"
_LETTER = r"[^\d\s.,:/+-]"
_TIDY_WORDS = (  # to English, without what says nothing of the time
    (r"^(\d+)[年년] ?(\d+)[月월] ?(?:(\d+)[日일])?", r"\1-\2-\3"),
    (rf"^{_LETTER}{{2,}}\.?,? (\d+\.? {_LETTER}|\d+[./-]\w+[./-]\d)", r"\1"),  # a weekday
    (r"(?i)^[QT]([1-4])[ /-]?(\d{4})$", r"\2Q\1"),
    (r"^(\d{4})[ -]?K?W ?(\d\d?)$", r"\1-W\2-1"),
    (r"(\d) ?(?:\[.*\]|Uhr|[A-Z]{1,3}[TZ]|UTC|-)$", r"\1"),  # a zone's name
    *((rf"(?i)(^|[\d ./-])(?:{name}){_LETTER}*\.?", rf"\1{name[:3]}") for name in MONTHS),
)

_TIDY_TIMES = (
    (r"(\d)[ _T](\d\d?)[.h時-](\d\d)[.分-](\d\d)秒?$", r"\1 \2:\3:\4"),
    (r"([./-]\d+)[ _T](\d\d?)[.h時-](\d\d)分?$", r"\1 \2:\3"),
    (r"(:\d\d:\d\d):(\d{3,})$", r"\1.\2"),
    (r", | de ", " "),
)


class Seconds:
    """Counts from the midnight before the first stamp, so that a float keeps small steps apart."""

    def __init__(self) -> None:
        self._origin: int | None = None

    def __call__(self, stamps: pa.Array) -> Array:
        """`stamps` have any of Arrow's temporal types. NaN stands for a null."""
        if pa.types.is_date(stamps.type):
            stamps = stamps.cast(pa.timestamp("ms"))
        ticks = stamps.view(pa.int32() if stamps.type.bit_width == 32 else pa.int64())
        per_second = 1000 ** ("s", "ms", "us", "ns").index(stamps.type.unit)
        if self._origin is None and ticks.null_count < len(ticks):
            self._origin = ticks.drop_null()[0].as_py() // per_second // DAY * DAY
        counts = ticks.fill_null(0).to_numpy().astype(np.int64, copy=False)
        whole = counts // per_second
        seconds: Array = (whole - (self._origin or 0)) + (counts - whole * per_second) / per_second
        if ticks.null_count:
            seconds[ticks.is_null().to_numpy(zero_copy_only=False)] = np.nan
        return seconds


class Stamps:
    """Reads a column of text in one of `formats`. NaN stands for a cell that does not fit."""

    def __init__(self, formats: list[str]) -> None:
        self._formats, self._seconds = formats, Seconds()
        self.kind = DATES if formats[0] else HOURS

    @classmethod
    def of(cls, sample: pa.Array) -> "Stamps | None":
        """The reader for a column with these cells, if they are dates or times."""
        sample = sample[:: max(len(sample) // 40, 1)]
        if pc.mean(pc.match_substring_regex(sample, r"\d\D+\d|\D\d\d")).as_py() < 0.7:
            return None
        tidy = _tidy(sample)
        for formats in _FORMATS:
            if any(np.isnan(_read(tidy, form, Seconds())).mean() < 0.3 for form in formats):
                return cls(formats)
        return None

    def settle(self, blocks: Iterable[pa.Array]) -> None:
        """Read on until one of 1 February and 2 January makes the better sense of the column."""
        seen: list[str | None] = []
        for cells in blocks if len(self._formats) > 1 else ():
            # All of the first block, and then each one's last cell if its date is a new one.
            new = cells[-1 if seen else 0 :].to_pylist()
            if not new or (seen and str(seen[-1])[:10] == str(new[0])[:10]):
                continue
            seen = seen[-1000:] + new
            merits = {
                form: _merit(Stamps([form])(pa.array(seen, pa.string()))) for form in self._formats
            }
            self._formats = [form for form in merits if merits[form] == max(merits.values())]
            if len(self._formats) == 1:
                break

    def __call__(self, cells: pa.Array) -> Array:
        seconds = _read(cells, self._formats[0], self._seconds)
        if len(odd := np.flatnonzero(np.isnan(seconds))):
            seconds[odd] = _read(_tidy(cells.take(odd)), self._formats[0], self._seconds)
        return seconds


def _merit(seconds: Array) -> tuple[int, int, float]:
    """How many stamps could be read, how many steps are even, and how little they jump about."""
    known = seconds[~np.isnan(seconds)]
    return len(known), int(regular(known)[1].sum()), -float(np.abs(np.diff(known)).sum())


def _tidy(cells: pa.Array) -> pa.Array:
    cells = pc.utf8_trim(cells, " \t\"'\N{NO-BREAK SPACE}")
    worded = pc.any(pc.match_substring_regex(cells, _LETTER)).as_py()
    for pattern, replacement in (*(_TIDY_WORDS if worded else ()), *_TIDY_TIMES):
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells


def _read(cells: pa.Array, form: str, seconds: Seconds) -> Array:
    if form == _ISO:
        for zone in None, "UTC":
            with suppress(pa.ArrowInvalid):
                cells[:1].cast(pa.timestamp("ns", zone))  # as a whole block is slow to fail
                return seconds(cells.cast(pa.timestamp("ns", zone)))
    if form in (_ISO, _WEEK, _SPAN, _ANY, _ANY_DAY_FIRST):
        return seconds(_by_pandas(cells, form))
    cells, fractions = _without_fractions(cells)

    def attempt(cells: pa.Array, time: str) -> pa.Array:
        whole = f"{form} {time}".strip()
        return pc.strptime(cells, whole, "s", error_is_null=True).cast(pa.timestamp("s"))

    # A spreadsheet may write midnight as the date alone, so a column can need several of them.
    times = [time for time in _TIMES if form or time]
    if not form and np.ndim(fractions):
        times[1] = "%M:%S"
    if len(cells) > 1000:
        times.sort(key=lambda time: attempt(cells[:100], time).null_count)
    stamps = attempt(cells, times[0])
    for time in times[1:]:
        if stamps.null_count:
            cells = pc.if_else(stamps.is_null(), cells, None)
            stamps = pc.coalesce(stamps, attempt(cells, time))
    if stamps.null_count:  # the end of a day, as meters write it
        late = pc.if_else(pc.match_substring_regex(cells, r"\b24:00"), cells, None)
        late = pc.replace_substring_regex(late, r"\b24:00(:00)?$", "00:00")
        stamps = pc.coalesce(
            stamps, pc.add(attempt(late, "%H:%M"), pa.scalar(DAY, pa.duration("s")))
        )
    return seconds(stamps) + fractions


def _without_fractions(cells: pa.Array) -> tuple[pa.Array, Array | float]:
    """The cells in whole seconds, which is all that Arrow reads, and the fractions."""
    found = next(
        filter(None, (re.search(_FRACTION, c or "") for c in cells[:100].to_pylist())), None
    )
    if not found:
        return cells, 0.0
    mark, size = found[1][0], len(found[1])
    ends = pc.utf8_slice_codeunits(cells, -size)
    digits = pc.utf8_slice_codeunits(ends, 1)
    if pc.all(pc.and_(pc.starts_with(ends, mark), pc.ascii_is_decimal(digits))).as_py():
        fractions = digits.cast(pa.float64()).fill_null(0).to_numpy() / 10 ** (size - 1)
        return pc.utf8_slice_codeunits(cells, 0, -size), fractions  # the quick way
    parts = pc.replace_substring(pc.struct_field(pc.extract_regex(cells, _FRACTION), 0), ",", ".")
    whole = pc.replace_substring_regex(cells, r"(:\d\d)[.,]\d+", r"\1")
    return whole, parts.cast(pa.float64()).fill_null(0).to_numpy()


def _by_pandas(cells: pa.Array, form: str) -> pa.Array:
    import pandas as pd

    # Without a year, or minutes and seconds, it would take many a label for a date.
    look = r"(^|\D)(1\d|2[01])\d\d(\D|$|\d{4}[T _])"
    look = r"^-?(\d+ days?,? \+?)?\d+:\d\d:\d\d" if form == _SPAN else look
    fit = pc.and_(pc.match_substring_regex(cells, look), pc.invert(pc.utf8_is_digit(cells)))
    text = pc.replace_substring_regex(pc.if_else(fit, cells, None), r"(:\d\d),", r"\1.").to_pandas()
    with warnings.catch_warnings(action="ignore"):
        if form == _SPAN:
            return pa.array(pd.to_timedelta(text, errors="coerce"), pa.duration("ns"))
        options = {"format": form.partition(",")[0], "dayfirst": form == _ANY_DAY_FIRST}
        return pa.array(pd.to_datetime(text, errors="coerce", utc=True, **options))
