"""The Lightning logger that writes a run's tables and its wandb record."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.loggers.logger import DummyLogger, Logger

from twinstep.models.task import Row, Task
from twinstep.training.folder import RunFolder
from twinstep.training.loggers.album import Album
from twinstep.training.loggers.table import StepTable, numbers, read_rows
from twinstep.training.loggers.tracking import Entry, Tracker


class Recorder(Logger):
    """All that is logged at one step makes one row, which is written when the next step begins.

    metrics.csv has the mean over replicas; replicas.csv has each one, if there are several. A
    resumed run first winds them back to its checkpoint, so they match an unbroken run's.

    Args:
        scores: The columns that follow the model's own.
    """

    name = version = ""  # so that Lightning's default folders lie in the run's

    def __init__(
        self,
        folder: RunFolder,
        task: Task,
        make_tracker: Callable[[Callable[[], Iterator[Entry]]], Tracker],
        scores: Sequence[str],
    ) -> None:
        self._folder, self._task = folder, task
        self._make_tracker, self._scores = make_tracker, scores
        self._tables: list[StepTable] = []
        self._album = Album(folder.album)
        self.tracker: Tracker | None = None
        self._row: Row = {}
        self._each: Row = {}  # the row's values for each replica
        self._images: dict[str, Any] = {}
        self._step = self._closed = -1  # the row's step, and the last one that can take no more
        self.others: dict[str, float] = {}  # the last values of what the user's code has logged

    @property
    def save_dir(self) -> str:
        return str(self._folder.path)

    log_dir = save_dir

    @property
    def experiment(self) -> Any:
        """The wandb run, once training has begun."""
        return (self.tracker and self.tracker.run) or DummyLogger().experiment

    def open(self) -> None:
        task = self._task
        self._scored_before = task.checked == task.iteration
        self._folder.figures.mkdir(exist_ok=True)
        self._tables = [
            StepTable(self._folder.metrics, [*task.columns, *self._scores], task.iteration)
        ]
        if task.replicas > 1:
            self._tables.append(
                StepTable(self._folder.replicas, ["replica", *task.columns], task.iteration)
            )
        self.tracker = self._make_tracker(self._history)

    def _history(self) -> Iterator[Entry]:
        for row in read_rows(self._folder.metrics):
            step = int(row["step"])
            yield Entry(step, row, self._album.at(step))

    def log_hyperparams(self, params: Any, *_: Any, **__: Any) -> None:
        """The run's config holds them already."""

    def log_row(self, row: Row, each: Row) -> None:
        self._reach_step()
        self._row |= row
        self._each |= {key: each[key] for key in self._task.columns if key in each}

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        self._reach_step()
        logged = {
            key: float(value) for key, value in metrics.items() if key not in ("epoch", "step")
        }
        self._row |= logged
        self.others |= logged

    def log_image(self, key: str, images: Sequence[Any], step: int | None = None) -> None:
        """As `WandbLogger.log_image`."""
        self._reach_step()
        self._images[key] = images[0] if len(images) == 1 else list(images)

    def _reach_step(self) -> None:
        if self._step != self._task.iteration:
            self._flush()
            self._step = self._task.iteration

    def end_step(self) -> None:
        """What is logged from now on belongs to a later step."""
        self._reach_step()
        self._flush()
        self._closed = self._step

    def _flush(self) -> None:
        if self._step <= self._closed or not (self._row or self._images):
            return
        step, row, each, images = self._step, self._row, self._each, self._images
        self._row, self._each, self._images = {}, {}, {}
        if self.tracker is None or not self._tables:
            return
        known = self._tables[0].dropped
        known = known if known.get("step") == str(step) else {}
        # What users' code logged at the checkpoint's step is not logged again.
        kept = {k: v for k, v in known.items() if k not in self._scores or self._scored_before}
        self._tables[0].append([{**kept, "step": step, **row}])
        if len(self._tables) > 1 and each:
            replicas = enumerate(zip(*(values.tolist() for values in each.values()), strict=True))
            self._tables[1].append(
                [
                    {"step": step, "replica": i, **dict(zip(each, own, strict=True))}
                    for i, own in replicas
                ]
            )
        if images and self.tracker.enabled:
            with self.tracker.guard():
                self._album.add(step, images)
        if known:
            row, images = numbers(kept) | row, self._album.at(step) | images
        self.tracker.log(Entry(step, row, images))

    def sync(self) -> None:
        """Put the rows before the present step on disk."""
        self._reach_step()
        for table in self._tables:
            table.sync()

    def close(self, keep_last: bool) -> None:
        try:
            if keep_last:
                self._flush()
        finally:
            while self._tables:
                self._tables.pop().close()


class Recording(pl.Callback):
    """Ends the recorder's rows. It goes before every callback that logs."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    def on_train_batch_start(self, trainer: pl.Trainer, task: Any, *_: Any) -> None:
        task.count_steps(task.iteration)
        self._recorder.end_step()

    def on_train_epoch_end(self, trainer: pl.Trainer, task: Any) -> None:
        task.end_epoch_with_row()
