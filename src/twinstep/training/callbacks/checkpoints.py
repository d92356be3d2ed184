"""Saving at the start, on a timer, on a signal and at the end."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.plugins.io import CheckpointIO

from twinstep.checks import in_range
from twinstep.config.settings import Settings
from twinstep.models.task import Task
from twinstep.storage.checkpoints import Checkpoint, load_checkpoint, save_checkpoint
from twinstep.training.callbacks.signals import Interrupted, Signals
from twinstep.training.folder import RunFolder


@dataclass
class CheckpointOptions:
    """The `checkpoint` section."""

    every_seconds: float = 60.0

    def __post_init__(self) -> None:
        in_range("every_seconds", self.every_seconds, 0)


class SafeCheckpointIO(CheckpointIO):
    def save_checkpoint(
        self, checkpoint: Checkpoint, path: Any, storage_options: Any = None
    ) -> None:
        save_checkpoint(checkpoint, Path(path))

    def load_checkpoint(
        self, path: Any, map_location: Any = None, weights_only: Any = None
    ) -> Checkpoint:
        return load_checkpoint(Path(path))

    def remove_checkpoint(self, path: Any) -> None:
        Path(path).unlink()


class Checkpoints(pl.Callback):
    """Goes before the recorder: the checkpoint of step k follows the rows before k.

    A state that is not finite is never saved. `before_saving` puts those rows on disk.
    """

    def __init__(
        self,
        options: CheckpointOptions,
        folder: RunFolder,
        settings: Settings,
        signals: Signals,
        before_saving: Callable[[], None],
    ) -> None:
        self._options, self._folder, self._settings = options, folder, settings
        self._signals, self._before_saving = signals, before_saving
        self.saved_step = 0
        self._saved_at = time.monotonic()

    def on_train_start(self, trainer: pl.Trainer, task: Any) -> None:
        self._signals.install()
        self.saved_step = task.iteration
        if trainer.ckpt_path is None:
            self._save(trainer, task)

    def on_train_batch_end(self, trainer: pl.Trainer, task: Any, *_: Any) -> None:
        due = time.monotonic() - self._saved_at >= self._options.every_seconds
        if self._signals.poll(trainer, due) or task.iteration == task.steps:
            self._save(trainer, task)

    def on_exception(self, trainer: pl.Trainer, task: Any, exception: BaseException) -> None:
        if isinstance(exception, Interrupted) and task.iteration > self.saved_step:
            self._save(trainer, task)

    def on_save_checkpoint(self, trainer: pl.Trainer, task: Any, checkpoint: Checkpoint) -> None:
        checkpoint["settings"], checkpoint["ranks"] = self._settings, trainer.world_size

    def _save(self, trainer: pl.Trainer, task: Task) -> None:
        task.check_finite()
        self._before_saving()
        trainer.save_checkpoint(self._folder.checkpoint, weights_only=False)
        self._signals.saved()
        self.saved_step, self._saved_at = task.iteration, time.monotonic()
