"""Which columns are time, and which of them tell when each row was taken."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from twinstep.data.tables.source import DATES, HOURS
from twinstep.data.tables.spacing import regular
from twinstep.data.tables.spool import EDGE, Spool
from twinstep.data.tables.stamps import DAY
from twinstep.loops.chunk import Array

_TIME = (
    "time|date|stamp|zeit|datum|temps|heure|horodatage|tiempo|fecha|hora|tempo|data|ora|tijd|tid|"
    "dato|aika|czas|čas|idő|zaman|tarih|время|дата|时间|時間|時刻|日期|日付|日時|시간|날짜"
)
_UNIT = r"([\W_]+(in )?([mµμun]?s|secs?|seconds|min|h|d|days|utc|local)\W*|\s*[(\[].*)?"
_NAMED = re.compile(rf"(({_TIME}|stempel|uhr)[\W_]?)+{_UNIT}")
_TIMELIKE = re.compile(
    rf".*(time|stamp|zeit|时间|時間|(?<![^\W_])({_TIME}|unix|utc|epoch|m?jd)(?![^\W_])).*|\w+_at|"
    rf"(x_value|elapsed|millis|micros|ms|secs?|se[ck]\w?nd[eos]?[ns]?)([\W_].*)?|(t|ts){_UNIT}"
)
_COUNTER = re.compile(
    r"(t|k|n|i|steps?|samples?|frame|scan|sequence|minute[ns]|hours|stunden|days|tage)([\W_].*)?"
)
# T is a temperature, I a current and N a speed.
_QUANTITY = re.compile(r"^[TINK](?![A-Za-z])|°|℃|^(?i:temp(?![so](?![a-z])))")
_INDEX = re.compile(r"index|idx|id|row|no\.?|nr\.?|#|level_0|unnamed.*|__index_level_\d+__")
_FIELDS = {  # the calendar's, by the letters of `_PACKED`
    "Y": "year|yr|yyyy|jahr|année|annee|año|anno|ano|jaar|år|rok|год|年",
    "m": "month|monat|mois|mes|mês|mese|maand|месяц|月",
    "d": "day|tag|jour|día|dia|giorno|dag|день|日",
    "H": "hour|stunde|uur|час",
    "M": "minute|minuto",
    "S": "second|sekunde|seconde|segundo",
}
_SUBFIELDS = {  # which may as well be inputs
    "q": "quarter|qtr|quartal", "m": "mo|mon|mm", "w": "week|woche|kw", "d": "dy|dd|doy|dayofyear",
    "H": "hr|hh", "M": "min|mn",
}  # fmt: skip
# How a date or a time of day is written as one number.
_PACKED = (
    "YYYYmmdd", "YYYYmm", "YYYYmmddHH", "YYYYmmddHHMM", "YYYYmmddHHMMSS", "YYYY.mm", "mm.YYYY",
    "ddmmYYYY", "mmddYYYY", "HHMM", "HHMMSS",
)  # fmt: skip
_RANGES = {"Y": (1600, 2200), "m": (1, 12), "d": (1, 31), "H": (0, 24), "M": (0, 59), "S": (0, 59)}
_SLICE = 4096  # stamps that tell whether a long column is a shuffled clock


@dataclass(frozen=True)
class Clock:
    columns: tuple[int, ...]
    stamps: Callable[[Array], Array]  # of a block of the spool's rows
    kind: str = ""  # DATES or HOURS if the stamps are seconds

    def __add__(self, hours: "Clock") -> "Clock":
        columns = self.columns + hours.columns
        return Clock(columns, lambda rows: self.stamps(rows) + hours.stamps(rows), DATES)


class Column:
    """A column of the spool, judged by its name and by how its first values run.

    Args:
        kind: What it holds, if not numbers.
        head: The spool's first rows.
        leads: Whether it stands where time usually does, and the model can do without it.
        alone: Whether no other column is plainly time.
    """

    def __init__(
        self,
        spool: Spool,
        head: Array,
        place: int,
        name: str,
        kind: str | None,
        leads: bool,
        alone: bool,
    ) -> None:
        self.place, self.kind, self._spool, self._head = place, kind, spool, head[:, place]
        self._leads, self._alone, self._name = leads, alone, _own_name(name).casefold()
        self._quantity = bool(_QUANTITY.search(_own_name(name)))
        self.field = _field(self._name, _FIELDS)
        self.subfield = _field(self._name, _SUBFIELDS)
        self.named = bool(_NAMED.fullmatch(self._name))
        self._timelike = bool(_TIMELIKE.fullmatch(self._name)) and not self._quantity
        self._is_index = bool(_INDEX.fullmatch(self._name))

    @cached_property
    def _values(self) -> Array:
        values = self._head[1:-EDGE] if len(self._head) > 3 * EDGE else self._head
        return values[~np.isnan(values)]

    @cached_property
    def _one_way(self) -> float:
        """The share of its changes that go the commoner way."""
        steps = np.diff(self._values)
        return int(max((steps > 0).sum(), (steps < 0).sum())) / max(int(np.count_nonzero(steps)), 1)

    @property
    def _rises(self) -> bool:
        return len(self._values) > 1 and bool((np.diff(self._values) > 0).all())

    @cached_property
    def _neighbours(self) -> Array:
        """Values that would follow each other if the column were sorted."""
        short = len(self._spool) < 2 * len(self._values)
        # Of numbered columns there may be thousands, and this reads the whole table.
        numbered = re.search(r"\d", self._name) and not self._leads
        if short or numbered or not 0 < self._one_way <= 0.9:
            return self._values
        low, high = np.quantile(self._values, [0.5, 0.5 + min(_SLICE / len(self._spool), 0.5)])
        found: list[Array] = []
        for block in self._spool.blocks():
            values = block[:, self.place]
            found.append(values[(values >= low) & (values <= high)])
            if sum(map(len, found)) > 8 * _SLICE:
                break
        return np.concatenate(found)

    @cached_property
    def _spread(self) -> bool:
        """Whether few of its values repeat."""
        return 3 * len(np.unique(self._neighbours)) >= len(self._neighbours) > 1

    @cached_property
    def _even(self) -> bool:
        """Whether its values, in any order, lie on a grid, with about as many at each point."""
        steps, usual = regular(self._neighbours)
        counts, ordered = np.unique(self._neighbours, return_counts=True)[1], self._one_way > 0.9
        if usual.sum() < (2 if ordered else 20) or usual.mean() < (0.45 if ordered else 0.55):
            return False
        early, late = (part.mean() for part in np.array_split(steps[usual], 2))
        if abs(early / late - 1) > 0.05 + steps[usual].std() / late / 4:  # a curve, not a line
            return False
        # Random whole numbers lie on a grid too, but with holes or with uneven repeats.
        full = self._spread if ordered else usual.mean() > 0.9 and counts.mean() < 2
        return bool(full or (len(counts) > 9 and (counts == np.median(counts)).mean() > 0.75))

    @property
    def _counts(self) -> bool:
        """Whether it counts evenly. A quantity may do that too, but seldom from 0 or 1."""
        if not (self._spread and self._even):
            return False
        last = self._spool.rows(len(self._spool) - EDGE, len(self._spool))[:, self.place]
        start = np.fmin.reduce(last, initial=self._values.min())
        step = np.median(regular(self._values)[0])
        return not self._quantity or (self._alone and bool(abs(start) <= 3.5 * step))

    @property
    def is_time(self) -> bool:
        """Whether it is no input, unless it is named as one."""
        if self.field or re.fullmatch(r"date|datetime|timestamp|unnamed.*|__index.*", self._name):
            return True
        if self._is_index:
            values = self._values
            distinct = len(np.unique(values)) == len(values) and not (values % 1).any()
            return self._one_way == 1 or distinct or self._counts
        if self._timelike:
            short = re.match(r"t(\b|_)", self._name)  # may be a temperature
            steady = self._alone and self._rises if short else self.named or self._spread
            return (self._one_way == 1 and (steady or self._even)) or self._counts
        if _COUNTER.fullmatch(self._name):
            return self._counts
        return self._leads and self._rises and self._counts

    @property
    def counts_down(self) -> bool:
        """Whether it would be taken for the time of rows that are newest first, if it led."""
        falls = self._one_way == 1 and self._values[0] > self._values[-1]
        return bool(falls and not (self.kind or self._is_index) and self._counts)

    @property
    def is_clock(self) -> bool:
        """Whether its name and its values both say that it holds the rows' time."""
        restarts = self._one_way > 0.9 and (self.named or self._even)
        return self._timelike and (self.is_time or restarts)

    def is_counter(self, indexes: Collection[int]) -> bool:
        """Whether it may serve if there is no clock. An index tells of gaps, but not of order."""
        if self._is_index or self.place in indexes:
            return self._rises and self._counts
        return bool(self._leads or self.field or _COUNTER.fullmatch(self._name)) and self._counts


def may_be_time(name: str) -> bool:
    name = _own_name(name).casefold()
    named = any(pattern.fullmatch(name) for pattern in (_TIMELIKE, _COUNTER, _INDEX))
    return named or bool(_field(name, _FIELDS) or _field(name, _SUBFIELDS))


def says_time(name: str) -> bool:
    return bool(_NAMED.fullmatch(_own_name(name).casefold()))


def find_clock(
    head: Array, columns: list[Column], indexes: Collection[int], told: bool
) -> Clock | None:
    """The reading with the most even steps. If `told`, these columns are known to be time."""
    numbers = [column for column in columns if not column.kind]
    clocks = [_typed(column) for column in columns if column.kind in (DATES, HOURS)]
    clocks += [_best(head, _readings(c.place)) for c in numbers if told or c.is_clock]
    days, parts = list[Clock](), list[Clock]()
    sure = {c.field: c.place for c in reversed(columns) if c.field}
    for fields in sure, {c.subfield: c.place for c in reversed(columns) if c.subfield} | sure:
        dates = {letter: place for letter, place in fields.items() if letter in "Yqmwd"}
        hours = {letter: place for letter, place in fields.items() if letter in "HMS"}
        if dates.keys() & {"Y", "d"}:
            (clocks if "Y" in dates else days).append(_of_fields(dates))
        parts += [_of_fields(hours)] if "H" in hours else []

    # A date may have its time of day in other columns.
    parts += [clock for clock in clocks if clock.kind == HOURS]
    parts += [part for c in numbers if told or c.named for part in _times_of_day(c.place)]
    days += [c for c in clocks if c.kind == DATES and not (c.stamps(head) % DAY > 0).any()]
    joined = [day + part for day in days for part in parts if part.columns != day.columns]
    clocks = [*([_best(head, joined)] if joined else []), *clocks]

    scores = [_score(head, clock) for clock in clocks]
    if any(scores):  # the simplest that is about as good as any
        good = (c for c, score in zip(clocks, scores, strict=True) if score >= 0.98 * max(scores))
        return min(good, key=lambda c: (c.kind == HOURS, len(c.columns), not c.kind))
    counters = (_best(head, _readings(c.place)) for c in numbers if c.is_counter(indexes))
    return next(counters, None)


def _score(head: Array, clock: Clock) -> int:
    stamps = clock.stamps(head)
    return int(regular(stamps)[1].sum()) if np.isnan(stamps).mean() < 0.5 else 0


def _best(head: Array, clocks: list[Clock]) -> Clock:
    return max(clocks, key=partial(_score, head))


def _typed(column: Column) -> Clock:
    return Clock((column.place,), lambda rows: rows[:, column.place], column.kind or "")


def _readings(place: int) -> list[Clock]:
    packed = (
        Clock((place,), partial(_unpack, place, form), DATES if "Y" in form else HOURS)
        for form in _PACKED
    )
    return [Clock((place,), lambda rows: rows[:, place]), *packed]


def _times_of_day(place: int) -> list[Clock]:
    def seconds(unit: int, rows: Array) -> Array:
        return np.where(unit * rows[:, place] <= DAY, unit * rows[:, place], np.nan)

    plain = [Clock((place,), partial(seconds, unit), HOURS) for unit in (3600, 60, 1)]
    return plain + [clock for clock in _readings(place) if clock.kind == HOURS]


def _unpack(place: int, form: str, rows: Array) -> Array:
    exact = rows[:, place] * 10 ** len(form.partition(".")[2])
    fits = (np.abs(exact - np.rint(exact)) < 1e-6) & (np.abs(exact) < 10 ** len(form))
    digits, fields = np.where(fits, np.rint(exact), -1).astype(np.int64), {}
    for letter in dict.fromkeys(reversed(form.replace(".", ""))):
        digits, fields[letter] = np.divmod(digits, 10 ** form.count(letter))
        fits &= (fields[letter] >= _RANGES[letter][0]) & (fields[letter] <= _RANGES[letter][1])
    return np.where(fits & (digits == 0), _seconds(fields), np.nan)


def _of_fields(places: dict[str, int]) -> Clock:
    if "m" in places:  # it tells more than a quarter or a week
        places = {letter: place for letter, place in places.items() if letter not in "qw"}

    def stamps(rows: Array) -> Array:
        return _seconds({letter: rows[:, place] for letter, place in places.items()})

    return Clock(tuple(sorted(places.values())), stamps, HOURS if "H" in places else DATES)


def _seconds(fields: dict[str, Array]) -> Array:
    """Since 1970, or since midnight."""
    seconds = 3600.0 * fields.get("H", 0) + 60 * fields.get("M", 0) + fields.get("S", 0)
    if not fields.keys() - set("HMS"):
        return np.asarray(seconds)
    month = fields.get("m", 3 * fields.get("q", 1) - 2) - 1
    months = 12 * (fields.get("Y", 2001) - 1970) + month
    whole = np.rint(np.nan_to_num(np.clip(months, -1e6, 1e6)))
    days = whole.astype(np.int64).astype("M8[M]").astype("M8[D]").astype(np.float64)
    days += (months - whole) * 30.44 + fields.get("d", 7 * fields.get("w", 1) - 6) - 1
    return np.asarray(DAY * days + seconds)


def _own_name(name: str) -> str:
    """Without the structs that it lies in."""
    return re.sub(r"^([A-Za-z][\w()]*\.)+(?=[A-Za-z])", "", name).strip()


def _field(name: str, patterns: dict[str, str]) -> str:
    return next((letter for letter, words in patterns.items() if name in words.split("|")), "")
