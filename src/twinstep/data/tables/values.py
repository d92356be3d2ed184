"""Numbers that are no measurements: rows of totals, and codes for a missing value."""

import re
from collections.abc import Collection, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from twinstep.data.tables.spool import EDGE, Spool
from twinstep.loops.chunk import Array

_NEAR = 0.05  # a total may be of numbers that had more digits than the file shows
_CODE = re.compile(
    r"-?(9+\.9+|99+8?|999\.25|6999|777+|888+|327\.6[78]|1e\+[1-9]\d|[\d.]+e\+[3-9]\d|"
    r"127|128|255|3276[678]|6553[45]|214748364[78]|4294967295)|-[19]"
)


class Survey:
    """The sum, count and extremes of some columns, at first without the rows at the edges."""

    def __init__(self, spool: Spool, used: list[int]) -> None:
        self._spool, self._used = spool, used
        self._first, self._end = min(1, len(spool)), max(len(spool) - EDGE, len(spool) // 2, 1)
        self._sum, self.count = np.zeros(len(used)), np.zeros(len(used))
        self._low, self._high = np.full(len(used), np.nan), np.full(len(used), np.nan)
        for start, stop in spool.spans():
            self._add(max(start, self._first), min(stop, self._end))

    def _add(self, start: int, stop: int) -> None:
        if start < stop:
            columns = self._spool.rows(start, stop).T[self._used]
            missing = np.isnan(columns)
            self._sum += np.nansum(columns, 1) if missing.any() else columns.sum(1)
            self.count += stop - start - (missing.sum(1) if missing.any() else 0)
            self._low = np.fmin(self._low, np.fmin.reduce(columns, 1))
            self._high = np.fmax(self._high, np.fmax.reduce(columns, 1))

    def _row(self, number: int) -> Array:
        return self._spool.rows(number, number + 1)[0, self._used]

    def without_totals(self, labelled: Collection[int]) -> tuple[int, int]:
        """The span of the rows that are data; the survey then covers them all.

        A row of totals or means stands first, or near the end, and the rows after it go with it.
        `labelled` rows have a word or nothing where the others have a number or a time.
        """
        sample = self._spool.rows(self._first, min(self._end, 1000))[:, self._used]
        stop, top = len(self._spool), self._row(0)
        for number in range(self._end, stop):
            if self._sums_up(self._row(number), sample, top, number in labelled):
                stop = number
                break
            self._add(number, number + 1)
        while 1 < stop < len(self._spool) and np.isnan(self._row(stop - 1)).all():
            stop -= 1
        if not np.isnan(top).all() and self._sums_up(top, sample, None, 0 in labelled):
            return 1, stop
        self._add(0, self._first)
        return 0, stop

    @np.errstate(all="ignore")
    def _sums_up(self, row: Array, sample: Array, top: Array | None, labelled: bool) -> bool:
        at_end, top = top is not None, row * np.nan if top is None else top
        if len(sample) < 4 or np.isnan(row).all():
            return False
        total, count = self._sum + np.nan_to_num(top), self.count + ~np.isnan(top)
        spread = np.sqrt(np.nansum((sample - total / count) ** 2, 0) / len(sample))
        beyond = (row < np.fmin(self._low, top)) | (row > np.fmax(self._high, top))

        def distance(rows: Array) -> Array:
            from_sum = np.abs(rows - total) / np.maximum(np.abs(total), spread)
            return np.asarray(np.fmin(from_sum, np.abs(rows - total / count) / spread))

        # One column may match by chance: a signal that halves starts with the sum of the rest.
        known, far = ~np.isnan(row), distance(row) > _NEAR
        agreed = labelled or far.sum() <= known.sum() / 2 * at_end
        if agreed and (beyond & (np.abs(row / total - 1) < _NEAR)).any():
            return True
        if (beyond & (np.abs(2 * row / total - 1) < 1e-4))[known].all():
            raise ValueError("its last rows have a total of subtotals. Remove the rows of both.")
        # Within the range of the data, a row must be nearer than chance would bring it.
        judged = known & (self._low < self._high)
        near = distance(row)[judged]
        alone = not (distance(sample)[:, judged] <= near).all(1).any()
        if not len(near) or near.max() > _NEAR:
            return False
        return labelled or bool(alone and near.max() < 1e-6)

    def refuse_codes(self, names: Sequence[str]) -> None:
        """A value far from all others is a code, if it looks or repeats like one."""
        head = self._spool.head()
        for name, j, *extremes in zip(names, self._used, self._low, self._high, strict=True):
            if extremes[0] == extremes[1]:
                continue
            values, counts = np.unique(head[~np.isnan(head[:, j]), j], return_counts=True)
            found = (self._evidence(j, value, values) for value in extremes)
            for value, evidence in *filter(None, found), *_standing_out(values, counts):
                raise ValueError(
                    f"column {name!r} has {_spell(value)} {evidence}. If that stands for a missing "
                    f"value, add it to data.missing, as in data.missing={_spell(value)}; if it is "
                    "a reading, set data.missing=false."
                )

    def _evidence(self, column: int, value: float, first: Array) -> tuple[float, str] | None:
        """`first` are the distinct values of the first rows, which can only overstate the case."""
        close = first[np.abs(first - value) < 0.015 * abs(value)]
        kin = len(close) < 4 and all(_CODE.fullmatch(_spell(other)) for other in close)
        codes = [value, *(close if kin else ())]  # such as -999 and -998
        rest = np.setdiff1d(first, codes, assume_unique=True)
        possible = _is_code(value, 3, rest[0], rest[-1], 100) if len(rest) > 1 else abs(value) >= 9
        if not possible:
            return None
        count, low, high, seen = 0, np.inf, -np.inf, np.empty(0)
        for block in self._spool.blocks():
            values = block[:, column]
            count += int((values == value).sum())
            rest = values[~np.isin(values, codes) & ~np.isnan(values)]
            low, high = rest.min(initial=low), rest.max(initial=high)
            seen = np.union1d(seen, rest) if len(seen) < 100 else seen
        told = f"in {count:,} of its rows, and its other values lie from {low:.4g} to {high:.4g}"
        return (value, told) if _is_code(value, count, low, high, len(seen)) else None


def _standing_out(values: Array, counts: NDArray[np.intp]) -> Iterator[tuple[float, str]]:
    """A run of nines amid the other values, which is far commoner than any of them but 0."""
    counts = counts * (values != 0)
    if len(values) > 20 and counts.max() >= 4 * np.sort(counts)[-2]:
        value = values[counts.argmax()]
        if re.fullmatch(r"(-9?|9)99+(\.9+|\.25)?", _spell(value)):
            yield value, "far more often than any other value"


def _is_code(value: float, count: int, low: float, high: float, levels: int) -> bool:
    """The other values take that many `levels`, from `low` to `high`."""
    if not (low < high and value):
        return False
    apart = max(low - value, value - high) / (high - low)
    if not _CODE.fullmatch(_spell(value)) or (value in (-1, -9) and low < 0):
        return count > 2 and levels > 20 and apart > (3 if value < 0 else 100)
    if levels <= 20:
        return apart > 10
    return apart > (0.1 if count > 1 else 0.5) or value <= -99 < 0 <= low


def _spell(value: float) -> str:
    """As it was written, also if it has passed through single precision."""
    with np.errstate(over="ignore"):
        single = np.float32(value)
    if abs(value) < 1e10 and value.is_integer():
        return str(int(value))
    shortest = float(str(single)) if float(single) == value else float(value)
    return repr(shortest) if abs(value) < 1e10 else np.format_float_scientific(shortest, trim="-")


def blank_codes(block: Array, codes: Sequence[float]) -> None:
    with np.errstate(over="ignore"):
        block[np.isin(block, [*codes, *np.asarray(codes, np.float32).tolist()])] = np.nan
