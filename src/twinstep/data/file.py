"""The user's own table, as a stream of regressors and targets."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import numpy as np

from twinstep.checks import whole
from twinstep.data.source import Source
from twinstep.data.tables import Meaning, Reach, Table, TextOptions
from twinstep.loops.chunk import Array
from twinstep.streams.lags import Lags, Rows

_VALUES_PER_BLOCK = 2**20


class FileStream(Source):
    """A step is a row of the table. One that lacks a value, or a lagged one, is passed over.

    Args:
        inputs: By default, the other numeric columns that are not time.
        na: Past values of the target among the regressors.
        nb: Values of each input, from `delay` rows back. By default, one.
        delay: By default 1 if both orders are given, as in an ARX model, and otherwise 0.
        header: Whether the text has one. By default that is found out, as is `decimal`.
        time: The columns that tell when each row was taken, if they are not found out. Lags follow
            them. With False, the rows are taken as they come.
        missing: Numbers that stand for a missing value. With False, none is suspected of that.
        sheet: Of a workbook; by default the one that has the target.
    """

    def __init__(
        self,
        path: str | None,
        target: str | None,
        inputs: list[str] | str | None = None,
        na: int = 0,
        nb: int | None = None,
        delay: int | None = None,
        header: bool | None = None,
        decimal: Literal["point", "comma"] | None = None,
        encoding: str = "utf-8-sig",
        time: str | list[str] | bool | None = None,
        missing: float | list[float] | bool | None = None,
        sheet: str | None = None,
    ) -> None:
        super().__init__()
        if path is None or target is None:
            raise ValueError("data=file needs data.path=FILE and data.target=COLUMN")
        delay = int(bool(na and nb)) if delay is None else delay
        nb = 1 if nb is None else whole("nb", nb, least=0)
        whole("na", na, least=0), whole("delay", delay, least=0)  # before a long read
        inputs = [] if not nb else [inputs] if isinstance(inputs, str) else inputs
        mark = decimal and {"point": ".", "comma": ","}[decimal]
        has_inputs = inputs != []
        reach = Reach(max(na, (delay + nb - 1) * has_inputs), delay * has_inputs)
        meaning = Meaning(not na, reach, _as_list(time), _as_list(missing))
        options = TextOptions(header, mark, encoding, sheet)
        self.table = Table(Path(path).expanduser(), target, inputs, options, meaning)
        if len(self.table.names) == 1 and not na:
            raise ValueError(
                f"there is nothing to predict {target!r} from"
                f"{''.join(f' ({note})' for note in self.table.notes)}. Name data.inputs, or set "
                "data.na to use its own past."
            )
        self.lags = Lags(len(self.table.names) - 1, na, nb, delay)
        self.names = self.lags.names(self.table.names)
        self.block_rows = max(_VALUES_PER_BLOCK // len(self.table.names), 1)

    def __len__(self) -> int:
        return len(self.table)

    def spans(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        """Those rows, in stretches that fit in memory."""
        for low in range(start, stop, self.block_rows):
            yield low, min(low + self.block_rows, stop)

    def targets(self, start: int, stop: int) -> Array:
        return self.table.rows(start, stop)[:, -1]

    def count_complete(self, start: int, stop: int) -> int:
        depth = self.lags.depth
        series = (self.table.rows(low - depth, high) for low, high in self.spans(start, stop))
        return sum(int(np.count_nonzero(self.lags.complete(part))) for part in series)

    def samples(self, start: int, stop: int) -> Iterator[tuple[Rows, Array, Array]]:
        """A stretch's complete rows, numbered from `start`, with their regressors and targets."""
        series = self.table.rows(start - self.lags.depth, stop)
        for rows, x in self.lags.blocks(series):
            yield rows, x, series[rows + self.lags.depth, -1:]


def _as_list(setting: Any) -> list[Any] | None:
    """None stands for finding them out, and False for none."""
    if setting is None or isinstance(setting, bool):
        return [] if setting is False else None
    return list(setting) if isinstance(setting, list | tuple) else [setting]
