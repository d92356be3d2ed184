"""Saving at the start, on a timer, on a signal and at the end."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.plugins.io import CheckpointIO

from twinstep.checks import in_range
from twinstep.config.settings import Settings
from twinstep.models.task import Task
from twinstep.storage.checkpoints import Checkpoint, load_checkpoint, require_plain, save_checkpoint
from twinstep.training.callbacks.signals import Signals
from twinstep.training.errors import Interrupted
from twinstep.training.folder import RunFolder
from twinstep.training.loggers.recorder import Recorder

_LARGE = "state_dict", "optimizer_states"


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
        Path(path).unlink(missing_ok=True)


class Checkpoints(pl.callbacks.Checkpoint):
    """Keeps last.ckpt. That of step k follows the rows before k, and comes before k's scores.

    A state that is not finite is never saved.
    """

    def __init__(
        self,
        options: CheckpointOptions,
        folder: RunFolder,
        settings: Settings,
        signals: Signals,
        recorder: Recorder,
    ) -> None:
        self._options, self._folder, self._settings = options, folder, settings
        self._signals, self._recorder = signals, recorder
        self.saved_step = 0
        self._saved_at = time.monotonic()

    def on_train_start(self, trainer: pl.Trainer, task: Any) -> None:
        self._signals.install()
        # Lightning's own check for a signal makes the host wait for the GPU at every batch.
        vars(trainer.fit_loop.epoch_loop)["_broadcast_sigterm_tensor"] = lambda: None
        self.saved_step = task.iteration
        if trainer.ckpt_path is None:
            self._save(trainer, task)
        if trainer.is_global_zero:
            self._recorder.open()

    def on_train_batch_end(self, trainer: pl.Trainer, task: Any, *_: Any) -> None:
        due = time.monotonic() - self._saved_at >= self._options.every_seconds
        if self._signals.poll(due) or task.iteration == task.steps:
            self._save(trainer, task)

    def on_train_end(self, trainer: pl.Trainer, task: Any) -> None:
        if task.iteration != task.steps:  # a callback has stopped it
            self._save(trainer, task)

    def on_exception(self, trainer: pl.Trainer, task: Any, exception: BaseException) -> None:
        if isinstance(exception, Interrupted) and task.iteration > self.saved_step:
            self._save(trainer, task)

    def on_save_checkpoint(self, trainer: pl.Trainer, task: Any, checkpoint: Checkpoint) -> None:
        checkpoint["settings"], checkpoint["ranks"] = self._settings, trainer.world_size
        if task.watched:
            require_plain({k: v for k, v in checkpoint.items() if k not in _LARGE})

    def on_load_checkpoint(self, trainer: pl.Trainer, task: Any, checkpoint: Checkpoint) -> None:
        """EarlyStopping would take its old patience back. And in a run that has been moved or
        copied, ModelCheckpoint would forget its best score."""
        for callback in trainer.callbacks:  # type: ignore[attr-defined]
            state = checkpoint["callbacks"].get(callback.state_key, {})
            if isinstance(callback, pl.callbacks.EarlyStopping) and state:
                state["patience"] = callback.patience
            old, new = state.get("dirpath"), getattr(callback, "dirpath", None)
            if old and new and Path(new).is_relative_to(self._folder.path.resolve()):
                checkpoint["callbacks"][callback.state_key] = _moved(state, old, str(new))

    def _save(self, trainer: pl.Trainer, task: Task) -> None:
        task.stop_clock()
        task.check_finite()
        self._recorder.sync()
        trainer.save_checkpoint(self._folder.checkpoint, weights_only=False)
        self._signals.saved()
        self.saved_step, self._saved_at = task.iteration, time.monotonic()


def _moved(value: Any, old: str, new: str) -> Any:
    if isinstance(value, dict):
        return {_moved(key, old, new): _moved(item, old, new) for key, item in value.items()}
    starts = isinstance(value, str) and value.startswith(old)
    return new + value.removeprefix(old) if starts else value
