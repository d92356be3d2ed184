"""What the models share: a count of the algorithm's steps, and Lightning kept in step with it."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ClassVar

import pytorch_lightning as pl
import torch
from pytorch_lightning.core.optimizer import LightningOptimizer
from torch.optim.lr_scheduler import ReduceLROnPlateau

from twinstep.checks import whole
from twinstep.data.source import Epochs, Span
from twinstep.models.reporting import Diverged, Reporting, Row
from twinstep.storage.checkpoints import Checkpoint

OptimizerFactory = Callable[[Any], torch.optim.Optimizer]
SchedulerFactory = Callable[[torch.optim.Optimizer], Any]


class Task(Reporting):
    """A model that runs an algorithm for `steps` steps, or for as long as the Trainer goes on.

    A batch is some steps, and `global_step` counts steps. The data of a twinstep source depend on
    the seed and the step alone, so such a run resumes exactly. Its epochs end where
    `ends_epoch` says, which is where Lightning's callbacks check the metrics.

    Args:
        optimizer: Makes the optimizer from the parameters, as `partial(Adam3, lr=1e-3)` does.
        scheduler: Makes a torch scheduler from the optimizer. It steps after every step.
    """

    objective: str  # the result that a sweep tunes by default
    players: ClassVar[int | None] = None  # 2 in a game, 1 in a regression
    trains_on: ClassVar[Any] = None  # a class of data; by default, that of the argument `data`
    cpu_only = False
    log_spaced = False  # whether the rows' steps are
    replicas = 1
    folder: Path  # of the run; the job sets it
    watched = True  # whether anything looks at the metrics before an epoch's end
    monitor: str | None = None  # for ReduceLROnPlateau; by default the first column

    def __init__(
        self,
        optimizer: OptimizerFactory,
        steps: int | None = None,
        scheduler: SchedulerFactory | None = None,
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.make_optimizer, self.make_scheduler = optimizer, scheduler
        self.steps = None if steps is None else whole("steps", steps)
        self.checked = 0  # the step at which an epoch last ended
        self._paced = False  # whether the batches come from `spans`

    # What a subclass says, beside `columns` and `measure`.

    def advance(self, start: int, stop: int) -> None:
        """Take the steps after `start`, up to `stop`."""
        raise NotImplementedError

    def receive(self, batch: Any) -> int:
        """Keep a batch of data for `advance`, and return how many steps it allows."""
        raise ValueError(f"{type(self).__name__} reads its own data, and takes no DataLoader")

    def span_end(self, start: int) -> int:
        """Where the call of `advance` that begins at `start` ends, at the latest."""
        return start + 1

    def batch_end(self, start: int) -> int:
        """Where the batch ends. Signals, checkpoints and callbacks get their turn between them."""
        return self.span_end(start)

    def logs_at(self, step: int) -> bool:
        """Whether `step` has a row, in a run that goes on past it."""
        raise NotImplementedError

    def ends_epoch(self, step: int) -> bool:
        """Likewise. It is asked before the step is taken."""
        return self.watched and self.logs_at(step)

    def results(self) -> Row:
        """Plain data that the summary holds beside the last metrics."""
        return {}

    def draw(self, folder: Path) -> None:
        """Save the model's own final figures and files in the run's `folder`."""

    def check_trainer(self, trainer: pl.Trainer) -> None:
        """Raise `ValueError` unless the model can run under `trainer`."""
        self.check_fit(trainer.world_size, trainer.strategy.root_device)

    def check_fit(self, ranks: int, device: torch.device) -> None:
        """Raise `ValueError` unless the model can run on that many such devices."""

    def check_resume(self, checkpoint: Checkpoint) -> None:
        """Raise `ValueError` unless the model's data are those that `checkpoint` was trained on."""

    def check_finite(self) -> None:
        """Raise `Diverged` unless the weights and the optimizer's state are finite."""
        states = self.trainer.optimizers[0].state.values()
        tensors = [*self.parameters(), *(v for state in states for v in state.values())]
        tensors += self.own_buffers()
        if not all(t.isfinite().all() for t in tensors if isinstance(t, torch.Tensor)):
            raise Diverged(self.iteration)

    def own_buffers(self) -> list[torch.Tensor]:
        """Those that must be finite. A user's network may hold an infinite mask."""
        return list(self.buffers())

    # Steps.

    @property
    def last_step(self) -> float:
        limit = self.trainer.max_steps
        return min(self.steps or math.inf, self._before + limit if limit >= 0 else math.inf)

    @property
    def stepper(self) -> LightningOptimizer:
        """The optimizer in Lightning's wrapper, which runs the hooks."""
        optimizer = self.optimizers()
        assert isinstance(optimizer, LightningOptimizer)
        return optimizer

    def scheduled(self, optimizer: torch.optim.Optimizer) -> Any:
        """What `configure_optimizers` returns."""
        if self.make_scheduler is None:
            return optimizer
        if not all("lr" in group for group in optimizer.param_groups):
            raise ValueError(f"{type(optimizer).__name__} has no learning rate to schedule")
        return {"optimizer": optimizer, "lr_scheduler": self.make_scheduler(optimizer)}

    def take_step(self, closure: Callable[[], Any], **options: Any) -> None:
        """One step, with the Trainer's clipping of each gradient and then the scheduler's step."""

        def clipped() -> Any:
            loss = closure()
            for group in self.trainer.optimizers[0].param_groups:
                self.clip([weight for weight in group["params"] if weight.grad is not None], limit)
            return loss

        limit: Any = self.trainer.gradient_clip_val
        self.stepper.step(clipped if limit else closure, **options)
        for config in self.trainer.lr_scheduler_configs:
            if not isinstance(config.scheduler, ReduceLROnPlateau):
                config.scheduler.step()

    def clip(self, weights: list[torch.Tensor], limit: float) -> None:
        """Clip one player's gradient."""
        if weights and self.trainer.gradient_clip_algorithm == "value":
            torch.nn.utils.clip_grad_value_(weights, limit)
        elif weights:
            torch.nn.utils.clip_grad_norm_(weights, limit)

    def spans(self) -> Iterator[Span]:
        """The batches of the next epoch. It has none if the last one was cut off at its end."""
        self._paced, start = True, self.iteration
        ended = start > self.checked and self.ends_epoch(start)
        while start < self.last_step and not ended:
            stop = int(min(self.batch_end(start), self.last_step))
            yield Span(start, stop)
            start, ended = stop, self.ends_epoch(stop)

    # Lightning's hooks.

    def configure_callbacks(self) -> pl.Callback:
        self.automatic_optimization = True  # until Lightning has checked the Trainer's arguments
        return _ManualAfterChecks()

    def begin(self, trainer: pl.Trainer) -> None:
        """Comes after those checks, and before any checkpoint is loaded."""
        self.automatic_optimization = self._paced = False
        self._before, self.checked = self.iteration - trainer.global_step, self.iteration
        self.check_trainer(trainer)
        trainer.precision_plugin.convert_module(self)  # or float64 weights load into float32 ones

    def train_dataloader(self) -> Epochs:
        return Epochs(self.spans)

    def on_train_start(self) -> None:
        self.count_steps(self.iteration)
        step, resumed = self.iteration, self.trainer.ckpt_path and self.iteration
        self._reported = self._published = 0 if resumed else step
        if resumed and (self.logs_at(step) or self.ends_epoch(step)):
            self._report_state()  # a checkpoint comes before its own step's row

    def training_step(self, batch: Any, batch_idx: int = 0) -> None:
        end = batch.stop if isinstance(batch, Span) else self.iteration + self.receive(batch)
        end = int(min(end, self.last_step))
        while self.iteration < end:
            self.start_clock()
            self.advance(self.iteration, stop := min(self.span_end(self.iteration), end))
            self.iteration = stop
            if stop == self.last_step or self.logs_at(stop) or self.ends_epoch(stop):
                self._report_state()
        self.count_steps(self.iteration - 1)
        if self.watched:  # each value costs up to a millisecond
            self._publish(on_step=True, on_epoch=False)
        if self.iteration == self.steps:
            self.trainer.should_stop = True

    def on_train_epoch_end(self) -> None:
        self.end_epoch_with_row()
        for config in self.trainer.lr_scheduler_configs:
            if isinstance(config.scheduler, ReduceLROnPlateau) and self.checked < self.iteration:
                config.scheduler.step(
                    self.trainer.callback_metrics[self.monitor or self.columns[0]]
                )
        self.checked = self.iteration
        if self.iteration >= self.last_step:
            self.trainer.should_stop = True

    def on_save_checkpoint(self, checkpoint: Checkpoint) -> None:
        super().on_save_checkpoint(checkpoint)
        self.stop_clock()
        checkpoint["iteration"] = self.iteration
        checkpoint["global_step"] = self.iteration - self._before
        checkpoint["checked"], checkpoint["seconds"] = self.checked, self.seconds
        if self._paced:  # or Lightning would end an epoch wherever an earlier run was to stop
            del checkpoint["loops"]

    def on_load_checkpoint(self, checkpoint: Checkpoint) -> None:
        self.iteration, self.checked = checkpoint["iteration"], checkpoint["checked"]
        self.seconds = checkpoint["seconds"]
        self._before = self.iteration - checkpoint["global_step"]
        if self._trainer is not None and "loops" not in checkpoint:
            epochs: Any = self.trainer.fit_loop.epoch_progress.current
            epochs.processed = epochs.completed = checkpoint["epoch"]


class _ManualAfterChecks(pl.Callback):
    """Lightning refuses clipping and accumulation to a manual module. A `Task` does both itself."""

    def setup(self, trainer: pl.Trainer, task: Any, stage: str) -> None:
        task.begin(trainer)
