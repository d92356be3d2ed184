"""A CSV file that grows by whole rows and new columns, and can be wound back to a checkpoint."""

import csv
import io
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from twinstep.storage.atomic import replacing


class StepTable:
    """Rows in the order of their first column, `step`.

    Opening it drops the rows from `first_step` on, and a last line that a crash cut short.
    `dropped` has the cells of the row that `first_step` itself had.
    """

    def __init__(self, path: Path, columns: Sequence[str], first_step: int) -> None:
        self.dropped: dict[str, str] = {}
        self._path, self._columns = path, ["step", *columns]
        path.touch()
        with path.open("rb+") as file:
            kept = 0
            for line in file:
                if not line.endswith(b"\n"):
                    break
                if not kept:
                    self._columns = _cells(line)
                elif (step := int(line.partition(b",")[0])) >= first_step:
                    cells = zip(self._columns, _cells(line), strict=False)
                    self.dropped = {key: cell for key, cell in cells if cell and step == first_step}
                    break
                kept += len(line)
            file.truncate(kept)
        self._file = path.open("ab")
        if not kept:
            self._write([self._columns])

    def append(self, rows: Sequence[Mapping[str, Any]]) -> None:
        if new := [key for key in rows[0] if key not in self._columns]:
            self._widen(new)
        self._write([[row.get(column) for column in self._columns] for row in rows])

    def _write(self, rows: list[list[Any]]) -> None:
        self._file.write(_lines(rows))
        self._file.flush()

    def _widen(self, columns: list[str]) -> None:
        self._file.close()
        self._columns += columns
        with replacing(self._path) as wider, self._path.open("rb") as narrow:
            next(narrow)
            wider.write(_lines([self._columns]))
            wider.writelines(line[:-1] + b"," * len(columns) + b"\n" for line in narrow)
        self._file = self._path.open("ab")

    def sync(self) -> None:
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()


def read_rows(path: Path) -> Iterator[dict[str, float]]:
    with path.open(encoding="utf-8", newline="") as file:
        yield from map(numbers, csv.DictReader(file))


def numbers(cells: Mapping[str, str]) -> dict[str, float]:
    """The values that a row's cells were written from."""
    return {
        key: int(cell) if cell.lstrip("-").isdigit() else float(cell)
        for key, cell in cells.items()
        if cell
    }


def _cells(line: bytes) -> list[str]:
    return next(csv.reader([line.decode()]))


def _lines(rows: list[list[Any]]) -> bytes:
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    return text.getvalue().encode()
