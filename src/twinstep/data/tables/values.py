"""Numbers that are no measurements: rows of totals, and codes for a missing value."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from twinstep.data.tables.spool import EDGE, Spool
from twinstep.loops.chunk import Array

_NEAR = 0.05  # a total may be of numbers that had more digits than the file shows
_CODE = re.compile(
    r"-?(9+\.9+|99+8?|999\.25|6999|7777+|888+|1e\+[1-9]\d|[\d.]+e\+[3-9]\d|"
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
        if not np.isnan(top).all() and self._sums_up(top, sample, top * np.nan, 0 in labelled):
            return 1, stop
        self._add(0, self._first)
        return 0, stop

    @np.errstate(all="ignore")
    def _sums_up(self, row: Array, sample: Array, top: Array, labelled: bool) -> bool:
        if len(sample) < 4 or np.isnan(row).all():
            return False
        total, count = self._sum + np.nan_to_num(top), self.count + ~np.isnan(top)
        spread = np.sqrt(np.nansum((sample - total / count) ** 2, 0) / len(sample))
        beyond = (row < np.fmin(self._low, top)) | (row > np.fmax(self._high, top))

        def distance(rows: Array) -> Array:
            from_sum = np.abs(rows - total) / np.maximum(np.abs(total), spread)
            return np.asarray(np.fmin(from_sum, np.abs(rows - total / count) / spread))

        if (beyond & (np.abs(row / total - 1) < _NEAR)).any():
            return True
        if (beyond & (np.abs(2 * row / total - 1) < 1e-4)).any():
            raise ValueError("its last rows have a total of subtotals. Remove the rows of both.")
        # Within the range of the data, a row must be nearer than chance would bring it.
        judged = ~np.isnan(row) & (self._low < self._high)
        near = distance(row)[judged]
        alone = not (distance(sample)[:, judged] <= near).all(1).any()
        if not len(near) or near.max() > _NEAR:
            return False
        return labelled or bool(alone and near.max() < 1e-6)

    def refuse_codes(self, names: Sequence[str]) -> None:
        """An extreme far from all other values is a code, if it looks or repeats like one."""
        head = self._spool.head()
        for name, j, *extremes in zip(names, self._used, self._low, self._high, strict=True):
            for value in extremes:
                rest = head[(head[:, j] != value) & ~np.isnan(head[:, j]), j]
                low, high = rest.min(initial=np.inf), rest.max(initial=-np.inf)
                if low < high and not _is_code(value, 3, low, high, 100):
                    continue  # the first rows can only overstate how far off it is
                count, low, high, seen = 0, np.inf, -np.inf, np.empty(0)
                for block in self._spool.blocks():
                    count += int((block[:, j] == value).sum())
                    rest = block[(block[:, j] != value) & ~np.isnan(block[:, j]), j]
                    low, high = rest.min(initial=low), rest.max(initial=high)
                    seen = np.union1d(seen, rest) if len(seen) < 100 else seen
                if _is_code(value, count, low, high, len(seen)):
                    raise ValueError(
                        f"column {name!r} has {_spell(value)} in {count:,} rows, and its other "
                        f"values lie from {low:.4g} to {high:.4g}. If that stands for a missing "
                        f"value, set data.missing={_spell(value)}; if it is a reading, "
                        "data.missing=false."
                    )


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
