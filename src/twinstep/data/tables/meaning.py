"""From a parsed file of any format to the rows that a model learns from."""

import difflib
import hashlib
import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from twinstep.data.tables.cells import MONTH_NAMES
from twinstep.data.tables.clocks import Clock, Column, find_clock, may_be_time, says_time
from twinstep.data.tables.source import (
    DATES,
    FLAGS,
    HOURS,
    INDEX,
    MOST_COLUMNS,
    MOST_FAULTS,
    ODD_DATES,
    Source,
    matching,
)
from twinstep.data.tables.spool import EDGE, Spool, check_size
from twinstep.data.tables.timeline import AS_THEY_COME, Reach, Timeline
from twinstep.data.tables.values import Survey, blank_codes
from twinstep.loops.online import LARGEST

_LARGEST = LARGEST / 1e4  # so that a whole row of such values is short enough to learn from


@dataclass(frozen=True)
class Meaning:
    """What the rows are for, and what the user has said of them.

    Attributes:
        needs_input: Whether a model without inputs would have no regressors.
        time: Its columns; by default they are found out. With none, rows are taken as they come.
        missing: The numbers that stand for no value. With none, nothing is suspected of it.
    """

    needs_input: bool = True
    reach: Reach = Reach()  # noqa: RUF009 (it is a tuple)
    time: Sequence[str] | None = None
    missing: Sequence[float] | None = None


class Reading:
    """Chooses the columns, copies them, and then sees to totals, codes and time.

    The spool holds the columns that may be inputs, then the target, and then those that are read
    only in case they tell the time. `_columns` has the number of each in the file.

    Attributes:
        names: Of the spool's columns.
        used: The places of the inputs and the target among them.
    """

    spool: Spool
    names: list[str]
    used: list[int]
    _survey: Survey
    _as_read: bool  # whether the hash of the numbers as they were read covers the result

    def __init__(
        self, source: Source, target: str, inputs: Sequence[str] | None, meaning: Meaning
    ) -> None:
        self._source, self._meaning, self.notes = source, meaning, list[str]()
        self._by_default = inputs is None
        self._choose(target, inputs)
        self._copy()
        judged = self._judge()
        clock = self._clock(judged) if meaning.reach.depth and meaning.time != [] else None
        self._leave_out(judged, clock)
        self._drop_totals(clock)
        if meaning.missing != []:
            self._survey.refuse_codes([self.names[j] for j in self.used])
        added = 0
        if clock:
            name = " + ".join(repr(self.names[j]) for j in clock.columns)
            timeline = Timeline(self.spool, clock, name, self.used, meaning.reach)
            self._as_read &= timeline.rows is self.spool
            self.spool, added = timeline.rows, timeline.added
            self.notes.insert(0, timeline.note)
        self.notes += source.notes
        present: Any = self._survey.count
        if not self._as_read:
            present = sum((~np.isnan(block[:, self.used])).sum(0) for block in self.spool.blocks())
        self.missing: list[int] = [len(self.spool) - added - int(count) for count in present]

    def digest(self, names: list[str]) -> str:
        """Stored runs hold this, so for rows that are as the file has them it must not change."""
        numbers = self._hash if self._as_read else hashlib.sha256()
        for block in () if self._as_read else self.spool.blocks():
            numbers.update(block.take(self.used, 1).data)
        return hashlib.sha256(repr(names).encode() + numbers.digest()).hexdigest()

    def _choose(self, target: str, inputs: Sequence[str] | None) -> None:
        source, meaning = self._source, self._meaning
        names, kinds = source.names, source.kinds
        if len(names) > MOST_COLUMNS:
            raise ValueError(f"it has {len(names):,} columns, and the limit is {MOST_COLUMNS:,}")
        goal = _find(source, target, (FLAGS,))
        if inputs is None:
            self._unused = kinds | source.aside
            chosen = [j for j in range(len(names)) if self._unused.get(j) in (None, FLAGS, INDEX)]
            chosen = [j for j in chosen if j != goal and kinds.get(j) in (None, FLAGS)]
            self._unused = {j: why for j, why in self._unused.items() if j not in (*chosen, goal)}
        else:
            chosen, self._unused = [_find(source, name, (FLAGS,)) for name in inputs], {}
        if len({*chosen, goal}) <= len(chosen):
            raise ValueError(
                "data.inputs must not repeat a column, nor hold the target: data.na gives its past"
            )
        timely = (DATES, HOURS, MONTH_NAMES)
        self._told = [_find(source, name, timely) for name in meaning.time or ()]
        numeric = [j for j in range(len(names)) if j not in kinds and j not in source.aside]
        self._leading = {0, *numeric[:1]} if meaning.reach.depth else {0}
        if len(chosen) < 2 and meaning.needs_input and inputs is None:
            self._leading = set()
        self._leading -= set(chosen if inputs is not None else ())
        others = self._told or [
            j
            for j, name in enumerate(names)
            if kinds.get(j) in timely[:2]
            or (kinds.get(j) in (None, MONTH_NAMES) and (j in self._leading or may_be_time(name)))
        ]
        others = others if meaning.reach.depth and meaning.time != [] else []
        self._goal = len(chosen)
        self._columns = list(dict.fromkeys([*chosen, goal, *others]))
        self.names = [names[j] for j in self._columns]

    def _copy(self) -> None:
        source, width, end = self._source, self._goal + 1, 0
        self.spool, self._hash = Spool(len(self._columns)), hashlib.sha256()
        self._present = np.zeros(width)
        # Words for true and false are hashed only if they turn out to be in use.
        self._hashed = [j for j in range(width) if self._columns[j] not in source.kinds]
        check_size((source.rows or 0) * len(self._columns))
        for block in source.blocks(self._columns):
            done, values = len(self.spool), block[:, :width]
            if self._meaning.missing:
                blank_codes(values, self._meaning.missing)
            values = np.ascontiguousarray(values)
            known = ~np.isnan(values)
            if np.fmax.reduce(np.abs(values), None, initial=0) > _LARGEST:
                row, j = np.argwhere(np.abs(values) > _LARGEST)[0]
                raise ValueError(
                    f"row {done + row} (counted from 0) has {block[row, j]:g} in column "
                    f"{self.names[j]!r}, which would overflow. See data.missing."
                )
            self._present += len(known) if known.all() else known.sum(0)
            if known.any():  # empty rows at the end do not count
                end = done + len(known) - int(known.ravel()[::-1].argmax()) // width
            self.spool.append(block)
            plain = len(self._hashed) == width
            self._hash.update((values if plain else values.take(self._hashed, 1)).data)
            faults = (source.faults.get(column, ()) for column in self._columns[:width])
            if max(map(len, faults)) >= MOST_FAULTS:
                self._refuse_faults(range(width))
        if not self._present[-1]:
            self._refuse_faults([self._goal])
            raise ValueError(f"column {self.names[self._goal]!r} has no values")
        self.spool.keep(0, end)

    def _judge(self) -> list[Column]:
        source, head = self._source, self.spool.head()
        timed = any(map(says_time, source.names)) or {DATES, HOURS} & {*source.kinds.values()}
        return [
            Column(
                self.spool,
                head,
                j,
                self.names[j],
                source.kinds.get(k),
                k in self._leading,
                not timed,
            )
            for j, k in enumerate(self._columns)
            if j != self._goal
        ]

    def _clock(self, judged: list[Column]) -> Clock | None:
        source, told = self._source, self._told
        judged = [c for c in judged if not told or self._columns[c.place] in told]
        indexes = [j for j, column in enumerate(self._columns) if column in source.aside]
        clock = find_clock(self.spool.head(), judged, indexes, bool(told))
        if told and not clock:
            self._refuse_faults([column.place for column in judged])
            raise ValueError("data.time must name columns other than the target that tell the time")
        for j, name in enumerate(source.names if not clock else ()):
            faulty = len(source.faults.get(j, ())) >= MOST_FAULTS
            if source.kinds.get(j) == ODD_DATES or (faulty and says_time(name)):
                raise ValueError(
                    f"lags need the rows' time, and that in column {name!r} cannot be read. Write "
                    f"it as numbers or as 2024-12-31 23:59; {AS_THEY_COME}."
                )
        for column in judged if not clock and self._by_default else ():
            if column.place not in indexes and column.counts_down:
                name = self.names[column.place]
                raise ValueError(
                    f"column {name!r} counts down evenly, so the rows may be newest first. If it "
                    f"is their time, set {shlex.quote(f'data.time={name}')}; {AS_THEY_COME}."
                )
        return clock

    def _leave_out(self, judged: list[Column], clock: Clock | None) -> None:
        source, unused, changing = self._source, self._unused, self._changing_flags()
        for column in judged[: self._goal] if self._by_default else ():
            j, number = column.place, self._columns[column.place]
            if number in source.aside:
                unused[number] = INDEX
            elif 2 * self._present[j] < self._present[-1]:
                unused[number] = "mostly missing"
            elif column.kind:  # a word that never changes is a label
                unused |= {} if j in changing else {number: "text"}
            elif number in self._told or (clock and j in clock.columns) or column.is_time:
                unused[number] = "time"
        self.used = [j for j in range(self._goal + 1) if self._columns[j] not in unused]
        self._as_read = set(self.used) <= set(self._hashed)
        names = [self.names[j] for j in self.used]
        for name in names if self._by_default else ():
            if names.count(name) > 1:
                raise ValueError(f"{names.count(name)} columns are named {name!r}")
        if unused:
            why = {j: "text" if why == MONTH_NAMES else why for j, why in sorted(unused.items())}
            left_out = (f"{source.names[j]} ({why[j]})" for j in why)
            self.notes.append(f"not inputs: {', '.join(left_out)}")

    def _changing_flags(self) -> set[int]:
        places = np.setdiff1d(np.arange(self._goal), self._hashed)
        true = false = np.zeros(len(places), bool)
        for block in self.spool.blocks() if len(places) else ():
            true, false = (
                true | (block[:, places] == 1).any(0),
                false | (block[:, places] == 0).any(0),
            )
        return set(places[true & false].tolist())

    def _drop_totals(self, clock: Clock | None) -> None:
        spool = self.spool
        labelled = {row for faults in self._source.faults.values() for row in faults}
        edges = np.r_[0, max(len(spool) - EDGE, 0) : len(spool)]
        if clock:
            labelled |= set(edges[np.isnan(clock.stamps(spool.take(edges)))].tolist())
        self._survey = Survey(spool, self.used)
        start, stop = self._survey.without_totals(labelled)
        if stop - start < len(spool):
            self._as_read = False
            self.notes.append(f"totals left out at the {'top' if start else 'end'}")
        self._refuse_faults(range(self._goal + 1), start, stop if stop < len(spool) else math.inf)
        self._refuse_faults(clock.columns if clock else (), start, stop)
        spool.keep(start, stop)

    def _refuse_faults(
        self, columns: Sequence[int], start: int = 0, stop: float = math.inf
    ) -> None:
        faults = [self._source.faults.get(self._columns[j], {}) for j in columns]
        found = [
            (row, told) for some in faults for row, told in some.items() if start <= row < stop
        ]
        if found:
            raise ValueError(min(found, key=lambda fault: fault[0])[1])


def _find(source: Source, name: str, allowed: Sequence[str]) -> int:
    """The column of that name, which must hold numbers or one of the `allowed` kinds."""
    names, found = source.names, matching(source.names, name)
    if len(found) > 1:
        raise ValueError(f"{len(found)} columns are named {name!r}")
    if not found:
        shown = names if len(names) <= 30 else difflib.get_close_matches(name, names, 5, 0)
        among = "Its columns are" if len(names) <= 30 else "The nearest are"
        listed = ", ".join(map(repr, shown))
        raise ValueError(f"it has no column {name!r}. {among} {listed}. {source.hint}".strip())
    # Text is left to the reader, which names the line; so is a column that starts empty.
    kind = source.kinds.get(found[0])
    if kind and kind not in allowed and (source.rows is not None or kind not in ("text", "empty")):
        raise ValueError(f"column {names[found[0]]!r} holds {kind}, not real numbers")
    return found[0]
