"""Regressors made of the past values of signals."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from twinstep.checks import whole
from twinstep.loops.chunk import Array
from twinstep.streams.learner import MOST_COLUMNS

Rows = NDArray[np.intp]

_BLOCK = 2**17  # numbers in a block of regressors, which then stays in the cache


@dataclass(frozen=True)
class Lags:
    """The regressors y[t−1] … y[t−na], then u[t−delay] … u[t−delay−nb+1] for each input u.

    A series has a row for each sample: the inputs, then the target. NaN marks a missing value.
    """

    inputs: int
    na: int
    nb: int
    delay: int

    def __post_init__(self) -> None:
        for name in "na", "nb", "delay":
            if whole(name, getattr(self, name), least=0) > MOST_COLUMNS:
                raise ValueError(f"{name} must be at most {MOST_COLUMNS:,}")
        if not 0 < self.dim <= MOST_COLUMNS:
            raise ValueError(
                f"na={self.na} and nb={self.nb} on {self.inputs} inputs make {self.dim:,} "
                f"regressors; there must be 1 to {MOST_COLUMNS:,}"
            )

    @property
    def dim(self) -> int:
        return self.na + self.inputs * self.nb

    @cached_property
    def spans(self) -> list[tuple[int, int, int]]:
        """The column, the first lag and the number of lags of each signal that has any."""
        spans = [(self.inputs, 1, self.na), *((j, self.delay, self.nb) for j in range(self.inputs))]
        return [span for span in spans if span[2]]

    @cached_property
    def depth(self) -> int:
        """How many earlier samples a row needs."""
        return max(first + count - 1 for _, first, count in self.spans)

    def names(self, signals: Sequence[str]) -> list[str]:
        """The regressors' names, given those of the series' columns."""
        if not self.depth:
            return list(signals[:-1])
        return [
            f"{signals[column]}[t-{lag}]" if lag else f"{signals[column]}[t]"
            for column, first, count in self.spans
            for lag in range(first, first + count)
        ]

    def last(self, series: Array) -> Array:
        """The regressors of the series' last sample."""
        return series.take(self._places)

    @cached_property
    def _places(self) -> Rows:
        """Where they lie in the flattened series, counted from its end."""
        width = self.inputs + 1
        return np.concatenate([j - width * (1 + a + np.arange(n)) for j, a, n in self.spans])

    def complete(self, series: Array) -> NDArray[np.bool_]:
        """Which samples, after the first `depth`, have a target and all their regressors."""
        depth, missing = self.depth, np.isnan(series)
        complete = ~missing[depth:, -1]
        if missing.any():
            reach = int(np.flatnonzero(missing)[-1]) // series.shape[1] + 1  # no gap affects more
            reach = min(reach, len(complete))
            for column, first, count in self.spans:
                gaps = np.concatenate([[0], missing[: depth + reach, column].cumsum()])
                ends = np.arange(depth, depth + reach) - first + 1
                complete[:reach] &= gaps[ends] == gaps[ends - count]
        return complete

    def blocks(self, series: Array) -> Iterator[tuple[Rows, Array]]:
        """The complete samples, numbered from row `depth`, with their regressors."""
        rows = np.flatnonzero(self.complete(series))
        if not len(rows):
            return
        if not self.depth:
            yield rows, series[:, :-1] if len(rows) == len(series) else series[rows, :-1]
            return
        # Windows on a signal in reverse have the newest value first, without a copy for each row.
        windows = [
            sliding_window_view(series[::-1, column].copy(), count)[::-1][
                self.depth - first - count + 1 :
            ]
            for column, first, count in self.spans
        ]
        copies = len(windows) > 1 or rows[-1] - rows[0] >= len(rows)
        size = max(_BLOCK // self.dim, 1) if copies else len(rows)
        for block in np.split(rows, range(size, len(rows), size)):
            unbroken = block[-1] - block[0] < len(block)
            parts = [w[block[0] : block[-1] + 1] if unbroken else w[block] for w in windows]
            yield block, parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
