"""What the models share: a count of the algorithm's steps, and batches that are spans of them."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ClassVar

import pytorch_lightning as pl
import torch
from pytorch_lightning.core.optimizer import LightningOptimizer

from twinstep.checks import whole

OptimizerFactory = Callable[[Any], torch.optim.Optimizer]
Row = dict[str, Any]  # numbers, or arrays with one number for each replica


class Diverged(ArithmeticError):
    def __init__(self, step: int) -> None:
        super().__init__(f"a value became NaN or infinite at step {step}")
        self.step = step


class Task(pl.LightningModule):
    """A model that runs an algorithm for `steps` steps; train it with `max_epochs=-1`.

    A batch is a span of steps. Its data depend on the seed and those steps alone, so the state
    dict, the optimizer's state and `iteration` are all that a resumed run needs.
    """

    objective: ClassVar[str]  # the result that a sweep tunes by default
    columns: tuple[str, ...]  # the keys of `measure`
    replicas = 1
    folder: Path  # of the run; the job sets it

    def __init__(self, optimizer: OptimizerFactory, steps: int) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.make_optimizer = optimizer
        self.steps = whole("steps", steps)
        self.iteration = 0
        self.within_batch: Callable[[], None] = lambda: None  # after each span but a batch's last

    def advance(self, start: int, stop: int) -> None:
        """Take the steps after `start`, up to `stop`."""
        raise NotImplementedError

    def span_end(self, start: int) -> int:
        """Where the call of `advance` that begins at `start` ends, at the latest."""
        return start + 1

    def batch_end(self, start: int) -> int:
        """Where the batch ends. Signals and checkpoints get their turn between batches."""
        return self.span_end(start)

    def logs_at(self, step: int) -> bool:
        """Whether `step` has a row, in a run that goes on past it."""
        raise NotImplementedError

    def measure(self) -> Row:
        """The metrics of the present state. Measuring changes nothing."""
        raise NotImplementedError

    def results(self) -> Row:
        """Plain data that the summary holds beside the last metrics."""
        return {}

    def draw(self, folder: Path) -> None:
        """Save the model's own final figures and files in the run's `folder`."""

    def check_fit(self, ranks: int, device: torch.device) -> None:
        """Raise `ValueError` unless the model can run on that many such devices."""

    def check_resume(self, checkpoint: dict[str, Any]) -> None:
        """Raise `ValueError` unless the model's data are those that `checkpoint` was trained on."""

    def check_finite(self) -> None:
        """Raise `Diverged` unless the weights and the optimizer's state are finite."""
        states = self.trainer.optimizers[0].state.values()
        tensors = [*self.state_dict().values(), *(v for state in states for v in state.values())]
        if not all(t.isfinite().all() for t in tensors if isinstance(t, torch.Tensor)):
            raise Diverged(self.iteration)

    @property
    def stepper(self) -> LightningOptimizer:
        """The optimizer in Lightning's wrapper, which counts steps and runs the hooks."""
        optimizer = self.optimizers()
        assert isinstance(optimizer, LightningOptimizer)
        return optimizer

    def train_dataloader(self) -> "_Spans":
        return _Spans(self)

    def on_train_start(self) -> None:
        self.trainer.should_stop = self.iteration >= self.steps

    def training_step(self, span: tuple[int, int]) -> None:
        while True:
            stop = min(self.span_end(self.iteration), span[1])
            self.advance(self.iteration, stop)
            self.iteration = stop
            if stop == span[1]:
                break
            self.within_batch()
        self.trainer.should_stop = self.iteration >= self.steps

    def transfer_batch_to_device(
        self, batch: Any, device: torch.device, dataloader_idx: int
    ) -> Any:
        return batch

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        # Lightning counts calls of the optimizer, and a call may be a whole chunk.
        checkpoint["iteration"] = checkpoint["global_step"] = self.iteration

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.iteration = checkpoint["iteration"]


class _Spans:
    """The batches from the task's present step on. Lightning finds it stateful, and it is."""

    def __init__(self, task: Task) -> None:
        self._task = task

    def __iter__(self) -> Iterator[tuple[int, int]]:
        start = self._task.iteration
        while start < self._task.steps:
            stop = min(self._task.batch_end(start), self._task.steps)
            yield start, stop
            start = stop

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass
