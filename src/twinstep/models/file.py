"""Online regression on the user's own table."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from twinstep.data import file_results
from twinstep.data.file import FileStream
from twinstep.loops import calibrated
from twinstep.loops.chunk import Array, Clock
from twinstep.loops.rls import RLS as RLS_METHOD
from twinstep.models.sequential import SequentialTask
from twinstep.models.task import Diverged, OptimizerFactory, Row
from twinstep.optim import RLS, RuleOptimizer
from twinstep.rules import NESTEROV, NLMS, SGD, TUNER, Method
from twinstep.streams import learner
from twinstep.streams.learner import Learner


class FileRegression(SequentialTask):
    """`TunerRegressor`'s learner, on the optimizer's weights and state.

    Each row's prediction has its own place in checkpoints/predictions.f64, so steps that are taken
    again after a resume only overwrite their own. It logs `prediction_error`, the root mean square
    since the row before.

    Args:
        baselines: Also run NLMS and RLS over the table, for the summary.
    """

    objective = "rmse"
    columns: tuple[str, ...] = ("prediction_error",)

    def __init__(
        self,
        data: FileStream,
        optimizer: OptimizerFactory,
        steps: int | None,
        compiled: bool = True,
        logs_per_decade: int = 20,
        intercept: bool = True,
        calibrate: bool = True,
        whiten: bool | None = None,
        baselines: bool = True,
    ) -> None:
        steps = len(data) if steps is None else steps
        if not 0 < steps <= len(data):
            raise ValueError(f"steps must be from 1 to the table's {len(data):,} rows, got {steps}")
        super().__init__(optimizer, steps, compiled, logs_per_decade)
        self.data, self.baselines, self.values_per_step = data, baselines, len(data.table.names)
        self._complete = data.count_complete(0, steps)
        if self._complete < 2 or not data.count_complete(steps // 2, steps):
            lacking = zip(data.table.names, data.table.missing, strict=True)
            raise ValueError(
                f"too few of the {steps:,} rows are complete to learn from and to score: the lags "
                f"need {data.lags.depth} rows of history"
                + "".join(f", and {name!r} lacks {n:,} values" for name, n in lacking if n)
            )
        self._make_learner = partial(
            Learner, dim=data.lags.dim, intercept=intercept, calibrate=calibrate, whiten=whiten
        )
        self._learner = self._make_learner(None, (0.0,))
        self._saved: dict[str, Any] | None = None
        self.theta = nn.Parameter(self.zeros(1, self._learner.width))  # on calibrated columns

    def configure_optimizers(self) -> torch.optim.Optimizer:
        optimizer = self.make_optimizer([self.theta])
        if isinstance(optimizer, RLS):
            learner.check_width(self.data.lags.dim, matrix=True)
        return optimizer

    @property
    def runs_compiled(self) -> bool:
        method = getattr(self.trainer.optimizers[0], "method", None)
        return self.compiled and method in (TUNER, NLMS, SGD, NESTEROV, RLS_METHOD)

    def on_train_start(self) -> None:
        super().on_train_start()
        optimizer: Any = self.trainer.optimizers[0]
        if self.runs_compiled:
            settings = optimizer.settings(optimizer.param_groups[0])
            self._learner = self._make_learner(optimizer.method, settings)
        else:
            self._learner = _Stepwise(self._step, optimizer, **self._make_learner.keywords)
        if self._saved is not None:
            self._learner.restore(self._saved)
        self._learner.borrow((self.theta.detach().numpy(),))

    def advance(self, start: int, stop: int) -> None:
        predictions = np.full(stop - start, np.nan)
        for rows, x, y in self.data.samples(start, stop):
            chunk, fresh = _Chunk(self._learner, x, y), not self._learner.seen
            try:
                if self.runs_compiled:
                    self.stepper.step(chunk=chunk)
                else:
                    chunk.out = self._learner.filter(x, y)
            except learner.Diverged as error:
                raise Diverged(start + int(rows[error.row]) + 1) from None
            predictions[rows[fresh:]] = chunk.out[fresh:, 0]  # the very first is no prediction
        with self._predictions_path.open("r+b" if start else "wb") as file:
            file.seek(8 * start)
            file.write(predictions.data)

    def _step(self, phi: Tensor, y: float) -> None:
        optimizer = self.trainer.optimizers[0]
        normalized = isinstance(optimizer, RuleOptimizer) and optimizer.method.normalized

        def closure() -> Tensor:
            loss = ((self.theta * phi).sum() - y) ** 2 / 2
            loss = loss / (1 + phi.square().sum()) if normalized else loss
            (self.theta.grad,) = torch.autograd.grad(loss, self.theta)
            return loss

        self.stepper.step(closure, **({"regressor": phi} if isinstance(optimizer, RLS) else {}))

    @property
    def _predictions_path(self) -> Path:
        return self.folder / "checkpoints" / "predictions.f64"

    def predictions(self, start: int, stop: int) -> Array:
        return np.fromfile(self._predictions_path, count=stop - start, offset=8 * start)

    def _rmse(self, start: int, stop: int) -> float:
        """NaN if none of those rows has a prediction."""
        score = file_results.Score()
        for span in self.data.spans(start, stop):
            score.add(self.predictions(*span) - self.data.targets(*span))
        return score.rmse

    def _last_mark(self, step: int) -> int:
        return max((mark for mark in self._marks if mark < step), default=0)

    def logs_at(self, step: int) -> bool:
        return super().logs_at(step) and not np.isnan(self._rmse(self._last_mark(step), step))

    def measure(self) -> Row:
        error = self._rmse(self._last_mark(self.iteration), self.iteration)
        if np.isnan(error):  # the table ends in a gap
            error = self._rmse(self.iteration // 2, self.iteration)
        return {"prediction_error": error}

    def results(self) -> Row:
        table, model = self.data.table, self._learner
        rivals = file_results.compare(self.data, self.steps, self._make_learner, self.baselines)
        coefficients = dict(zip(self.data.names, model.coefficients()[0].tolist(), strict=True))
        results = {"rmse": self._rmse(self.steps // 2, self.steps), **rivals}
        results |= {"coefficients": coefficients, "intercept": model.intercepts().item()}
        results |= {
            "equation": file_results.equation(table.names[-1], coefficients, results["intercept"]),
            "skipped_rows": self.steps - self.data.lags.depth - self._complete,
        }
        return results | ({"notes": "; ".join(table.notes)} if table.notes else {})

    def draw(self, folder: Path) -> None:
        file_results.write(folder, self.data, self.steps, self.predictions, self._learner)

    def check_resume(self, checkpoint: dict[str, Any]) -> None:
        if checkpoint["table"] != self.data.table.digest:
            raise ValueError(
                "cannot resume: the file at data.path has changed since the run read it. Point "
                "data.path to the old table, or start a new run."
            )
        path, needed = self._predictions_path, 8 * checkpoint["iteration"]
        if needed and not (path.is_file() and path.stat().st_size >= needed):
            raise ValueError(f"cannot resume: {path} is missing or cut short")

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        if self.iteration:
            with self._predictions_path.open("r+b") as file:
                os.fsync(file)
        state = self._learner.snapshot()
        checkpoint["table"] = self.data.table.digest
        checkpoint["calibration"] = {
            key: torch.tensor(value) for key, value in state.items() if key != "arrays"
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self._saved = {key: value.numpy() for key, value in checkpoint["calibration"].items()}


@dataclass
class _Chunk:
    """Rows for `RuleOptimizer.step(chunk=...)`, which lends the learner its weights and state."""

    learner: Learner
    x: Array
    y: Array
    out: Any = None

    def run(self, method: Method, clock: Clock, players: list[tuple[Array, ...]]) -> int:
        self.learner.borrow(players[0])
        self.learner.use(clock.settings)
        self.out = self.learner.filter(self.x, self.y)
        return len(self.x)


class _Stepwise(Learner):
    """Calibrates as ever, and hands each row to `step`, for an optimizer to learn from."""

    def __init__(
        self, step: Callable[[Tensor, float], None], optimizer: torch.optim.Optimizer, **shape: Any
    ) -> None:
        self._step, self._optimizer, self._started = step, optimizer, False
        super().__init__(None, (0.0,), **shape)
        self._started = True

    def _run(self, x: Array, y: Array, out: Array, start: int, tally: NDArray[np.int64]) -> int:
        before = tally[calibrated.STEPS]
        reached = super()._run(x[: start + 1], y, out, start, tally)
        if tally[calibrated.STEPS] > before:
            self._step(torch.tensor(self._frame[None, calibrated.ROW]), y[start, 0].item())
        return reached

    def _restart_method(self) -> None:
        if self._started:
            self._optimizer.state.clear()
