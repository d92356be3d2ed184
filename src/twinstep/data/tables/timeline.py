"""Rows in the order of time, each once, with empty rows where some are absent."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from twinstep.data.tables.clocks import Clock
from twinstep.data.tables.source import HOURS
from twinstep.data.tables.spacing import JITTER, period_of
from twinstep.data.tables.spool import Spool, check_size
from twinstep.data.tables.stamps import DAY
from twinstep.loops.chunk import Array

AS_THEY_COME = "data.time=false takes the rows as they come"

_UNITS = (  # with the digits to tell of each
    ("year", 365.25 * DAY, 2), ("month", 30.44 * DAY, 2), ("day", DAY, 3), ("h", 3600, 3),
    ("min", 60, 3), ("s", 1, 3), ("ms", 1e-3, 3), ("µs", 1e-6, 3), ("ns", 1e-9, 3),
)  # fmt: skip


class Reach(NamedTuple):
    """How far back a row's regressors lie."""

    depth: int = 0  # the longest lag
    delay: int = 0  # so many empty rows in a gap keep any lag from stepping over it


class Timeline:
    """Only rows that are in no order need memory: their stamps are sorted.

    Args:
        used: The columns in which two rows with one stamp must agree.

    Attributes:
        rows: The spool that was given, if it needed no change.
        added: The empty rows among them.
        note: What was found.
    """

    def __init__(self, rows: Spool, clock: Clock, name: str, used: list[int], reach: Reach) -> None:
        self.rows, self._name, self._reach = rows, name, reach
        self._stamps, self._told = _stamps(rows, clock), list[str]()
        if not all((np.diff(stamps) > 0).all() for stamps in self._overlapping()):
            self._sort(used)
        stride = len(self.rows) // 2**16 | 1
        steps = [np.diff(stamps)[::stride].copy() for stamps in self._overlapping()]
        self._period = period_of(np.concatenate(steps))
        self.added = self._mark_gaps()
        every = f"a row every {_spell(self._period, bool(clock.kind))}"
        self.note = f"time is {name}: {', '.join([every, *self._told])}"

    def _overlapping(self) -> Iterator[Array]:
        for start, stop in self._stamps.spans():
            yield self._stamps.rows(max(start - 1, 0), stop)[:, 0]

    def _order(self) -> Iterator[NDArray[np.intp]]:
        known, rises, falls = np.empty(0), False, False
        for block in self._stamps.blocks():
            steps = np.diff(known := np.append(known[-1:], block[~np.isnan(block)]))
            rises, falls = rises or bool((steps > 0).any()), falls or bool((steps < 0).any())
        if rises and falls:
            order = self._stamps.rows(0, len(self.rows))[:, 0].argsort(kind="stable")
            yield from (order[start:stop] for start, stop in self.rows.spans())
        else:
            for span in self.rows.spans():
                yield len(self.rows) - 1 - np.arange(*span) if falls else np.arange(*span)

    def _sort(self, used: list[int]) -> None:
        rows, stamps, last = Spool(self.rows.width), Spool(1), np.empty(0, np.intp)
        moved = unstamped = repeats = furthest = 0
        for places in self._order():
            known = ~np.isnan(self._stamps.take(places)[:, 0])
            unstamped += int((~np.isnan(self.rows.take(places[~known])[:, used])).any(1).sum())
            places = np.concatenate([last, places[known]])
            block, times = self.rows.take(places), self._stamps.take(places)
            again = np.flatnonzero(times[1:] == times[:-1]) + 1
            one, other = block[again - 1][:, used], block[again][:, used]
            for k in again[((one != other) & ~(np.isnan(one) & np.isnan(other))).any(1)][:1]:
                a, b = sorted(self.rows.first + places[k - 1 : k + 1])
                raise ValueError(
                    f"rows {a} and {b} (counted from 0) have the same time in {self._name} and "
                    "different values, as from two sites, a clock that was set back, or stamps "
                    f"with too few digits. Keep one series in a file; {AS_THEY_COME}."
                )
            new = np.delete(np.arange(len(places)), [*range(len(last)), *again])
            rows.append(block[new])
            stamps.append(times[new])
            reached = np.maximum.accumulate(np.append(furthest, places[new]))
            moved, furthest = moved + int((places[new] < reached[1:]).sum()), reached[-1]
            repeats, last = repeats + len(again), places[-1:]
        moved += moved == len(rows) - 1  # all of them, if they were newest first
        counts = {
            "reordered": moved,
            "dropped as repeated": repeats,
            "dropped for lack of a time": unstamped,
        }
        self._told += [f"{_some(count, 'row')} {what}" for what, count in counts.items() if count]
        self.rows, self._stamps = rows, stamps

    def _gaps(self, start: int, stop: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Which of those rows do not follow the one before, and how many empty rows each needs."""
        steps = np.diff(self._stamps.rows(start - 2, stop + 1)[:, 0]) / self._period
        at = np.flatnonzero(np.abs(steps[1:-1] - 1) > JITTER + 1e-9)
        step = steps[at + 1]
        # A stamp that is merely late or early makes one step long and the next as much too short.
        near = [np.abs(step + steps[at + side] - 2) < 0.8 * JITTER for side in (0, 2)]
        broken = ~(near[0] | near[1])
        absent, most = np.rint(step[broken]) - 1, max(self._reach.delay, 1)
        exact = (np.abs(step[broken] - 1 - absent) < JITTER / 2) & (absent > 0)
        return at[broken], np.where(exact, np.minimum(absent, most), most).astype(np.intp)

    def _mark_gaps(self) -> int:
        depth, gaps, added, longest, skipped, last = self._reach.depth, 0, 0, 0, 0, 0
        for start, stop in self.rows.spans():
            at, counts = self._gaps(start, stop)
            ends = np.r_[last, start + at, [stop] * (stop == len(self.rows))].astype(np.intp)
            lengths = np.diff(ends)  # of the stretches without a gap
            longest = max(longest, int(lengths.max(initial=0)))
            skipped += int(np.minimum(lengths[not last :], depth).sum())
            gaps, added, last = gaps + len(at), added + int(counts.sum()), int(ends[-1])
        if not gaps:
            return 0
        # Short stretches throughout are most often several series that take turns.
        if gaps > 0.6 * len(self.rows) or longest <= (4 if gaps > 9 else 1):
            raise ValueError(
                f"lags need evenly spaced rows of one series, and the time in {self._name} has "
                f"{gaps:,} gaps, with at most {longest} rows between two. Resample the table; "
                f"{AS_THEY_COME}."
            )
        if longest <= self._reach.depth and self._reach.delay < self._reach.depth:
            raise ValueError(
                f"the lags need {self._reach.depth + 1} rows without a gap, and the time in "
                f"{self._name} has at most {longest}. Use fewer lags; {AS_THEY_COME}."
            )
        check_size((len(self.rows) + added) * self.rows.width)
        spaced, size = Spool(self.rows.width), self.rows.block_rows // max(self._reach.delay, 1) + 1
        for start in range(0, len(self.rows), size):
            span = start, min(start + size, len(self.rows))
            spaced.append(
                np.insert(self.rows.rows(*span), np.repeat(*self._gaps(*span)), np.nan, 0)
            )
        self.rows, most = spaced, "at most " * (self._reach.delay > 1)
        self._told.append(f"{most}{_some(skipped, 'row')} skipped after {_some(gaps, 'gap')}")
        return added


def _stamps(rows: Spool, clock: Clock) -> Spool:
    stamps, last, days = Spool(1), np.nan, 0.0
    steps = np.diff(clock.stamps(rows.head()))
    ups, downs = int((steps > 0).sum()), int((steps < 0).sum())
    # A time of day that runs one way, and then jumps the other by half a day, has passed midnight.
    way = np.sign(ups - downs) * (clock.kind == HOURS and min(ups, downs) < 0.3 * max(ups, downs))
    for block in rows.blocks():
        times = clock.stamps(block).copy()
        if way and len(known := np.flatnonzero(~np.isnan(times))):
            passed = days + np.cumsum(way * np.diff(times[known], prepend=last) < -DAY / 2)
            last, days = times[known[-1]], passed[-1]
            times[known] += way * DAY * passed
        stamps.append(times[:, None])
    return stamps


def _some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _spell(period: float, in_seconds: bool) -> str:
    if not in_seconds:
        return f"{period:.4g}"
    unit, size, digits = next((unit for unit in _UNITS if period > 0.97 * unit[1]), _UNITS[-1])
    count = f"{period / size:.{digits}g}"
    return f"{count} {unit}{'s' * (size >= DAY and count != '1')}"
