"""Telling Lightning's loggers and callbacks where a model stands, in the algorithm's own steps."""

import math
import time
from typing import Any

import numpy as np
import torch

from twinstep.devices import send, synchronize
from twinstep.models.restorable import Restorable

Row = dict[str, Any]  # numbers, or arrays with one number for each replica


class Diverged(ArithmeticError):
    def __init__(self, step: int) -> None:
        super().__init__(f"a value became NaN or infinite at step {step}")
        self.step = step


class Reporting(Restorable):
    columns: tuple[str, ...]  # the keys of `measure`

    def __init__(self) -> None:
        super().__init__()
        self.iteration = 0
        self.latest: Row = {}  # each metric's last value
        self.seconds = 0.0  # over all of the run's starts; without rows, scores and checkpoints
        self._since: float | None = None
        self._reported = self._published = 0  # the last steps that loggers and callbacks have seen
        self._before = 0  # steps taken before the Trainer's own count began

    def measure(self) -> Row:
        """The metrics of the present state. Measuring changes nothing."""
        raise NotImplementedError

    def report(self, measured: Row) -> Row:
        """Send a row to every logger under the present step, and return its numbers.

        A batch may hold many rows. `self.log` would pass on only the last, and then repeat it.
        """
        row = {k: _mean(v) if isinstance(v, np.ndarray) else v for k, v in measured.items()}
        numbers = {key: float(value) for key, value in row.items() if not isinstance(value, str)}
        if not all(math.isfinite(numbers[key]) for key in self.columns if key in numbers):
            raise Diverged(self.iteration)
        self.latest |= row | {key: numbers[key] for key in self.columns if key in numbers}
        for logger in self.loggers:
            if hasattr(logger, "log_row"):
                logger.log_row({key: self.latest[key] for key in row}, measured)
            else:
                logger.log_metrics(numbers, self.iteration - self._before)
                logger.save()
        return numbers

    def _report_state(self) -> None:
        self.stop_clock()
        self._numbers, self._reported = self.report(self.measure()), self.iteration

    def _publish(self, **when: Any) -> None:
        if self._published < self._reported:
            self.show(self._numbers, **when)
            self._published = self._reported

    def show(self, numbers: Row, **when: Any) -> None:
        """`self.log` them, for the callbacks and the progress bar alone."""
        values = send(torch.tensor(list(numbers.values())), self.device)
        for i, (key, value) in enumerate(zip(numbers, values, strict=True)):
            self.log(key, value, prog_bar=i < 2, logger=False, batch_size=1, **when)

    def end_epoch_with_row(self) -> None:
        if self._reported < self.iteration:
            self._report_state()
        self._publish(on_step=False, on_epoch=True, sync_dist=True)

    def count_steps(self, index: int) -> None:
        """Lightning counts calls of the optimizer and batches, and either may be many steps.

        `index` is that of the step under way, from 0.
        """
        loop = self.trainer.fit_loop.epoch_loop
        loop.manual_optimization.optim_step_progress.total.completed = self.iteration - self._before
        loop._batches_that_stepped = max(index - self._before, 0)  # the loggers' step

    def start_clock(self) -> None:
        self._since = self._since or time.perf_counter()

    def stop_clock(self) -> None:
        """Count the time up to here, once the device has caught up. The next step starts it."""
        if self._since is not None:
            synchronize(self.device)
            self.seconds, self._since = self.seconds + time.perf_counter() - self._since, None


def _mean(values: Any) -> float:
    if values.size == 1:
        return float(values.item())
    with np.errstate(over="ignore", invalid="ignore"):
        return float(values.mean())
