"""Online regression on the user's own table."""

import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from twinstep.data import file_results
from twinstep.data.file import FileStream
from twinstep.loops.chunk import Array
from twinstep.models.linear import LinearTask
from twinstep.models.task import Diverged, OptimizerFactory, Row
from twinstep.optim import RuleOptimizer
from twinstep.optim.learners import LearnerChunk, Stepwise
from twinstep.streams import learner
from twinstep.streams.learner import Learner


class FileRegression(LinearTask):
    """`TunerRegressor`'s learner, on the optimizer's weights and state.

    Each row's prediction has its own place in checkpoints/predictions.f64, so steps that are taken
    again after a resume only overwrite their own. It logs `prediction_error`, the root mean square
    since the row before.

    Args:
        baselines: Also run NLMS and RLS over the table, for the summary.
        options: Those of `SequentialTask`.
    """

    objective = "rmse"
    columns: tuple[str, ...] = ("prediction_error",)

    def __init__(
        self,
        data: FileStream,
        optimizer: OptimizerFactory,
        steps: int | None = None,
        *,
        intercept: bool = True,
        calibrate: bool = True,
        whiten: bool | None = None,
        baselines: bool = True,
        **options: Any,
    ) -> None:
        steps = len(data) if steps is None else steps
        if not 0 < steps <= len(data):
            raise ValueError(f"steps must be from 1 to the table's {len(data):,} rows, got {steps}")
        super().__init__(optimizer, steps, **options)
        self.data, self.baselines, self.values_per_step = data, baselines, len(data.table.names)
        if data.count_complete(0, steps) < 2 or not data.count_complete(steps // 2, steps):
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

    def configure_optimizers(self) -> Any:
        optimizer = self.make_optimizer([self.theta])
        if isinstance(optimizer, RuleOptimizer) and optimizer.method.has_matrix:
            learner.check_width(self.data.lags.dim, matrix=True)
        return self.scheduled(optimizer)

    def on_fit_start(self) -> None:
        super().on_fit_start()
        optimizer: Any = self.trainer.optimizers[0]
        if self.runs_compiled:  # the learner's loop works its gains out once
            gains = partial(optimizer.method.gains, optimizer.settings(optimizer.param_groups[0]))
            self.runs_compiled = optimizer.players == 1 and gains(1, 0.0) == gains(2, 1.0)

    def on_train_start(self) -> None:
        optimizer: Any = self.trainer.optimizers[0]
        if self.runs_compiled:
            settings = optimizer.settings(optimizer.param_groups[0])
            self._learner = self._make_learner(optimizer.method, settings)
        else:
            self._learner = Stepwise(self.learn_row, optimizer, **self._make_learner.keywords)
        if self._saved is not None:
            self._learner.restore(self._saved)
        self._learner.borrow((self.theta.detach().numpy(),))
        super().on_train_start()

    def advance(self, start: int, stop: int) -> None:
        predictions = np.full(stop - start, np.nan)
        for rows, x, y in self.data.samples(start, stop):
            chunk, fresh = LearnerChunk(self._learner, x, y), not self._learner.seen
            try:
                if self.runs_compiled:
                    self._optimizer.step(chunk=chunk)
                else:
                    chunk.out = self._learner.filter(x, y)
            except learner.Diverged as error:
                raise Diverged(start + int(rows[error.row]) + 1) from None
            predictions[rows[fresh:]] = chunk.out[fresh:, 0]  # the very first is no prediction
        with self._predictions_path.open("r+b" if start else "wb") as file:
            file.seek(8 * start)
            file.write(predictions.data)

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

    def logs_at(self, step: int) -> bool:
        return super().logs_at(step) and not np.isnan(self._rmse(self.last_mark(step), step))

    def ends_epoch(self, step: int) -> bool:
        # The very first complete row gets no prediction.
        return super().ends_epoch(step) and self.data.count_complete(self.last_mark(step), step) > 1

    def measure(self) -> Row:
        error = self._rmse(self.last_mark(self.iteration), self.iteration)
        if np.isnan(error):  # the table ends in a gap
            error = self._rmse(self.iteration // 2, self.iteration)
        return {"prediction_error": error}

    def results(self) -> Row:
        table, model, steps = self.data.table, self._learner, self.iteration
        rivals = file_results.compare(self.data, steps, self._make_learner, self.baselines)
        coefficients = dict(zip(self.data.names, model.coefficients()[0].tolist(), strict=True))
        results = {"rmse": self._rmse(steps // 2, steps), **rivals}
        results |= {"coefficients": coefficients, "intercept": model.intercepts().item()}
        results |= {
            "equation": file_results.equation(table.names[-1], coefficients, results["intercept"]),
            "skipped_rows": steps - self.data.lags.depth - self.data.count_complete(0, steps),
        }
        return results | ({"notes": "; ".join(table.notes)} if table.notes else {})

    def draw(self, folder: Path) -> None:
        file_results.write(folder, self.data, self.iteration, self.predictions, self._learner)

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
