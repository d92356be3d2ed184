"""Writing each step's metrics to the run's tables and to wandb."""

import os
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pytorch_lightning as pl

from twinstep.models.task import Diverged, Row, Task
from twinstep.training.callbacks.evaluation import Evaluation
from twinstep.training.folder import RunFolder
from twinstep.training.table import StepTable
from twinstep.training.tracking import Tracker


class Recorder(pl.Callback):
    """One row for each step that the model logs or is scored at, and one for the last.

    metrics.csv has the mean over replicas; replicas.csv has each one, if there are several. A
    resumed run first winds them back to its checkpoint, so they match an unbroken run's.
    """

    def __init__(
        self, folder: RunFolder, make_tracker: Callable[[], Tracker], evaluation: Evaluation | None
    ) -> None:
        self._folder, self._make_tracker, self._evaluation = folder, make_tracker, evaluation
        self._tables: list[StepTable] = []
        self.tracker: Tracker | None = None
        self.latest: Row = {}
        self.seconds = 0.0  # spent on training steps, over all of the run's starts
        self._began = 0.0

    def on_train_start(self, trainer: pl.Trainer, task: Any) -> None:
        if trainer.is_global_zero:
            self.tracker = self._make_tracker()
            self._folder.figures.mkdir(exist_ok=True)
            scores = self._evaluation.columns if self._evaluation else []
            self._tables = [
                StepTable(self._folder.metrics, [*task.columns, *scores], task.iteration)
            ]
            if task.replicas > 1:
                columns = ["replica", *task.columns]
                self._tables.append(StepTable(self._folder.replicas, columns, task.iteration))
        task.within_batch = partial(self._record, trainer, task)
        if task.iteration:
            self._record(trainer, task, track=not (self._tables and self._tables[0].dropped_first))

    def on_train_batch_start(self, *_: Any) -> None:
        self._began = time.perf_counter()

    def on_train_batch_end(self, trainer: pl.Trainer, task: Any, *_: Any) -> None:
        self.seconds += time.perf_counter() - self._began
        self._record(trainer, task)

    def _record(self, trainer: pl.Trainer, task: Task, track: bool = True) -> None:
        step, evaluation = task.iteration, self._evaluation
        last = step == task.steps
        evaluates = evaluation is not None and (last or evaluation.due_at(step))
        if not (last or evaluates or task.logs_at(step)):
            return
        measured = task.measure()
        with np.errstate(over="ignore", invalid="ignore"):
            row: Row = {name: float(np.mean(value)) for name, value in measured.items()}
        if not np.isfinite(list(row.values())).all():
            raise Diverged(step)
        scores, images = (
            evaluation(trainer, self._folder.figures) if evaluation and evaluates else ({}, {})
        )
        row |= scores
        self.latest |= row
        if self.tracker is None:
            return
        self._tables[0].append([{"step": step, **row}])
        if task.replicas > 1:
            each = zip(*(value.tolist() for value in measured.values()), strict=True)
            self._tables[1].append(
                {"step": step, "replica": i, **dict(zip(measured, values, strict=True))}
                for i, values in enumerate(each)
            )
        if track:
            self.tracker.log(step, row, images)

    def sync(self) -> None:
        for table in self._tables:
            os.fsync(table.fileno())

    def close(self) -> None:
        while self._tables:
            self._tables.pop().close()

    def state_dict(self) -> dict[str, Any]:
        return {"seconds": self.seconds}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.seconds = state_dict["seconds"]
