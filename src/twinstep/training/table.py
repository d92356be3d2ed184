"""A CSV file that grows by whole rows and can be wound back to a checkpoint."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any


class StepTable:
    """Rows in the order of their first column, `step`.

    Opening it drops the rows from `first_step` on, and a last line that a crash cut short.
    `dropped_first` tells whether there was a row for `first_step` itself.
    """

    def __init__(self, path: Path, columns: Sequence[str], first_step: int) -> None:
        self.dropped_first = False
        self._columns = ["step", *columns]
        path.touch()
        with path.open("rb+") as file:
            kept = 0
            for line in file:
                if not line.endswith(b"\n"):
                    break
                if not kept:
                    self._columns = line.decode().strip().split(",")
                elif (step := int(line.partition(b",")[0])) >= first_step:
                    self.dropped_first = step == first_step
                    break
                kept += len(line)
            file.truncate(kept)
        self._file = path.open("a", encoding="utf-8", newline="")
        self._writer = csv.writer(self._file, lineterminator="\n")
        if not kept:
            self._writer.writerow(self._columns)
            self._file.flush()

    def append(self, rows: Iterable[Mapping[str, Any]]) -> None:
        self._writer.writerows([row.get(column) for column in self._columns] for row in rows)
        self._file.flush()

    def fileno(self) -> int:
        return self._file.fileno()

    def close(self) -> None:
        self._file.close()
