"""Rows of numbers in a temporary file."""

import tempfile
import weakref
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from twinstep.data.tables.source import BLOCK_VALUES, MOST_VALUES
from twinstep.loops.chunk import Array

EDGE = 8  # rows at the end of a table that may sum up the others


class Spool:
    def __init__(self, width: int) -> None:
        self.width, self.first, self._length = width, 0, 0
        self.block_rows = max(BLOCK_VALUES // width, 1)
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lasts as long as the spool)
        weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return self._length

    def append(self, block: Array) -> None:
        self._length += len(block)
        check_size(self._length * self.width)
        self._file.write(np.ascontiguousarray(block).data)

    def keep(self, start: int, stop: int) -> None:
        """Forget the other rows, and number these from 0."""
        self.first, self._length = self.first + start, stop - start

    def rows(self, start: int, stop: int) -> Array:
        """Those rows, with NaN in the ones before the first and after the last."""
        block = np.empty((stop - start, self.width))
        before, end = max(-start, 0), max(self._length - start, 0)
        block[:before], block[end:] = np.nan, np.nan
        self._file.seek(8 * self.width * (self.first + start + before))
        self._file.readinto(block[before:end].data)
        return block

    def take(self, rows: NDArray[np.intp]) -> Array:
        """The file is mapped anew for each call, so that the pages already read are let go."""
        self._file.flush()
        shape = self.first + self._length, self.width
        return np.asarray(np.memmap(self._file, np.float64, "r", shape=shape)[self.first + rows])

    def spans(self) -> Iterator[tuple[int, int]]:
        for start in range(0, self._length, self.block_rows):
            yield start, min(start + self.block_rows, self._length)

    def blocks(self) -> Iterator[Array]:
        return (self.rows(*span) for span in self.spans())

    def head(self) -> Array:
        """The first rows, as a sample."""
        return self.rows(0, min(self._length, max(self.block_rows // 8, 1000)))


def check_size(values: int) -> None:
    if values > MOST_VALUES:
        raise ValueError(f"the columns in use are past the limit of {MOST_VALUES:,} values")
