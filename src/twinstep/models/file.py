"""Online regression on the user's own table."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from twinstep.data import file_free_run, file_results
from twinstep.data.file import FileStream
from twinstep.loops.chunk import Array
from twinstep.models.linear import LinearTask
from twinstep.models.task import Diverged, OptimizerFactory, Row
from twinstep.optim import RuleOptimizer
from twinstep.optim.learners import LearnerChunk, Stepwise
from twinstep.streams import learner, migration
from twinstep.streams.kinds import MatrixLearner, has_matrix_gain, make_learner
from twinstep.streams.learner import Learner, Shape, Summary


class FileRegression(LinearTask):
    """`TunerRegressor`'s learner, with the optimizer's rule and settings.

    Between steps `theta` holds the coefficients and then the intercept, in the table's units.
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
        lags = data.lags
        self._shape = Shape(lags.dim, 1, intercept, calibrate, whiten, (lags.na, lags.nb))
        learner.check_width(lags.dim, matrix=bool(whiten))
        self._learner: Learner | None = None
        self._saved: dict[str, Any] = {}  # the learner of a checkpoint
        self._free_run: tuple[int, file_free_run.FreeRun] | None = None
        self.theta = nn.Parameter(self.zeros(1, lags.dim + 1))

    @property
    def _running(self) -> Learner:
        assert self._learner is not None, "training has not started"
        return self._learner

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
        # A matrix gain has no gradient for autograd to find, so its rows go one by one as they are.
        matrix = not self.needs_gradients and has_matrix_gain(optimizer.method, self._shape)
        if self.runs_compiled or matrix:
            settings = optimizer.settings(optimizer.param_groups[0])
            self._learner = make_learner(optimizer.method, settings, self._shape)
        else:
            self._learner = Stepwise(self.learn_row, optimizer, self._shape)
        if "frame" in self._saved:
            migration.take_over(self._learner, self._saved)
        elif self._saved and self._saved["kind"] == type(self._learner).__name__:
            self._learner.restore(self._saved["state"])
        elif self._saved:  # a callback that reads gradients has come or gone
            self._learner.seen = self._saved["seen"]
            self._learner.settle(Summary(*self._saved["summary"]))
        super().on_train_start()

    def _filter(self, x: Array, y: Array) -> Array:
        if isinstance(self._running, Stepwise):
            return self._running.filter(x, y)
        if self.runs_compiled:
            self._optimizer.step(chunk=(chunk := LearnerChunk(self._running, x, y)))
            return chunk.out  # type: ignore[no-any-return]
        chunks = [LearnerChunk(self._running, x[t : t + 1], y[t : t + 1]) for t in range(len(x))]
        for chunk in chunks:
            self.take_step(lambda: None, chunk=chunk)
        return np.vstack([chunk.out for chunk in chunks])

    def advance(self, start: int, stop: int) -> None:
        model, theta = self._running, self.theta.detach().numpy()
        if not np.array_equal(theta, model.model):  # a callback has set it
            model.assign(theta)
        predictions = np.full(stop - start, np.nan)
        for rows, x, y in self.data.samples(start, stop):
            fresh = not model.seen  # the very first row gets no prediction
            try:
                predictions[rows[fresh:]] = self._filter(x, y)[fresh:, 0]
            except learner.Diverged as error:
                raise Diverged(start + int(rows[error.row]) + 1) from None
        theta[:] = model.model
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
        table, steps, (*slopes, intercept) = self.data.table, self.iteration, self.theta[0].tolist()
        rivals = file_results.compare(self.data, steps, self._shape, self.baselines)
        coefficients = dict(zip(self.data.names, slopes, strict=True))
        results = {"rmse": self._rmse(steps // 2, steps), **rivals, **self._held_out().results}
        results |= {"coefficients": coefficients, "intercept": intercept}
        results |= {
            "equation": file_results.equation(table.names[-1], coefficients, intercept),
            "skipped_rows": steps - self.data.lags.depth - self.data.count_complete(0, steps),
        }
        notes = list(table.notes)
        if self._shape.whiten and not isinstance(self._learner, MatrixLearner):
            notes.append("the columns are not whitened: these steps take no matrix gain")
        return results | ({"notes": "; ".join(notes)} if notes else {})

    def _held_out(self) -> file_free_run.FreeRun:
        if self._free_run is None or self._free_run[0] != self.iteration:
            run = file_free_run.free_run(self.data, self.iteration, self._shape.intercept)
            self._free_run = self.iteration, run
        return self._free_run[1]

    def draw(self, folder: Path) -> None:
        model = self.theta.detach().numpy()[0]
        file_results.write(folder, self.data, self.iteration, self.predictions, model)
        file_free_run.draw(self._held_out(), self.data.table.names[-1], folder / "figures")

    def check_resume(self, checkpoint: dict[str, Any]) -> None:
        if checkpoint["table"] != self.data.table.digest:
            raise ValueError(
                "cannot resume: the file at data.path has changed since the run read it, or is "
                "read otherwise. Point data.path to the old table, give the run's own data.inputs, "
                "data.time and data.missing, or start a new run."
            )
        path, needed = self._predictions_path, 8 * checkpoint["iteration"]
        if needed and not (path.is_file() and path.stat().st_size >= needed):
            raise ValueError(f"cannot resume: {path} is missing or cut short")

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        if self.iteration:
            with self._predictions_path.open("r+b") as file:
                os.fsync(file)
        checkpoint["table"], saved = self.data.table.digest, self._saved
        if (model := self._learner) is not None:
            saved = {"kind": type(model).__name__, "state": model.state, "seen": model.seen}
            saved["summary"] = list(model.summary()[:4])
        checkpoint["learner"] = _converted(saved, np.ndarray, torch.tensor)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self._learner = None
        self._saved = _converted(checkpoint["learner"], torch.Tensor, torch.Tensor.numpy)
        if "frame" in self._saved:
            model = migration.model_of(self._saved, self._shape.dim)
            checkpoint["state_dict"]["theta"] = torch.from_numpy(model)


def _converted(data: Any, kind: type, convert: Callable[[Any], Any]) -> Any:
    if isinstance(data, dict):
        return {key: _converted(value, kind, convert) for key, value in data.items()}
    if isinstance(data, list):
        return [_converted(value, kind, convert) for value in data]
    return convert(data) if isinstance(data, kind) else data
