"""Adaptive control: the estimate of a plant chooses the input that it learns from next."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from twinstep.checks import one_of, whole
from twinstep.data.plant import LEAST_GAIN, Plant
from twinstep.models.sequential import SequentialTask
from twinstep.models.task import Diverged, OptimizerFactory, Row
from twinstep.optim import RuleOptimizer
from twinstep.streams import learner
from twinstep.streams.kinds import make_learner

_START = np.array([[0.0, 0.0, 1.0, 0.0, 0.0]])  # a₁, a₂, b₁, b₂ and the intercept
_CHUNK = 2000  # steps


class Control(SequentialTask):
    """Each step sets the input for which the estimate predicts the set point, then learns.

    It logs `tracking_error`, the root mean square since the row before. `rmse` and `largest_error`
    are those of all steps after the first `settling`. `largest_burst` also leaves out as many steps
    after each change of the plant, which no estimate can foresee.

    Args:
        estimator: "default" is the regressors' learner, with the optimizer's rule and settings.
            "published" is that rule on the rows as they are, without an intercept.
        options: Those of `SequentialTask`.
    """

    objective, players = "rmse", 1
    columns: tuple[str, ...] = ("tracking_error", "rmse", "largest_burst", "largest_error")
    rows: Tensor  # each replica's y[t], y[t−1], u[t] and u[t−1]
    errors: Tensor  # summed squares since the last row and since `settling`; the two peaks

    def __init__(
        self,
        data: Plant,
        optimizer: OptimizerFactory,
        *,
        estimator: str = "default",
        settling: int = 50,
        **options: Any,
    ) -> None:
        super().__init__(optimizer, **options)
        self.data, self.replicas, self.values_per_step = data, data.replicas, data.replicas
        self.settling = whole("settling", settling, least=0)
        ours = one_of("estimator", estimator, ("default", "published")) == "default"
        self._shape = learner.Shape(4, intercept=ours, calibrate=ours, bounded=True)
        self.theta = nn.Parameter(torch.tensor(_START).repeat(self.replicas, 1))
        self.register_buffer("rows", self.zeros(self.replicas, 4))
        self.register_buffer("errors", self.zeros(4, self.replicas))
        self._learners: list[learner.Learner] = []
        self._saved: list[Tensor] = []
        self._window_start = 0

    def configure_optimizers(self) -> Any:
        optimizer = self.make_optimizer([self.theta])
        if (
            not isinstance(optimizer, RuleOptimizer)
            or optimizer.players != 1
            or self.make_scheduler
        ):
            raise ValueError("model=control needs an optimizer for regression, and no scheduler")
        return optimizer

    def on_train_start(self) -> None:
        if self.needs_gradients:
            raise ValueError("model=control computes no gradients to clip or to hand to a callback")
        optimizer: Any = self.trainer.optimizers[0]
        settings = optimizer.settings(optimizer.param_groups[0])
        self._learners = [
            make_learner(optimizer.method, settings, self._shape) for _ in range(self.replicas)
        ]
        for model in self._learners:
            model.low[:, 2] = LEAST_GAIN
            model.assign(_START)
        for model, state in zip(self._learners, self._saved, strict=False):
            model.restore(state.numpy())
        super().on_train_start()

    def span_end(self, start: int) -> int:
        return min(super().span_end(start), start + _CHUNK)

    @np.errstate(over="ignore", invalid="ignore")
    def advance(self, start: int, stop: int) -> None:
        theta, rows, errors = self.theta.detach().numpy(), self.rows.numpy(), self.errors.numpy()
        optimizer: Any = self.trainer.optimizers[0]
        for model, estimate in zip(self._learners, theta, strict=True):  # a callback may steer both
            model.use(optimizer.settings(optimizer.param_groups[0]))
            if not np.array_equal(estimate, model.model[0]):
                model.assign(estimate)
        if start == 0 or self.logs_at(start):
            errors[0], self._window_start = 0, start
        limit, stretch = self.data.limit, zip(*self.data.stretch(start, stop), strict=True)
        for t, (plant, wanted, noise) in enumerate(stretch, start):
            rows[:, 3], rows[:, 2] = rows[:, 2], 0.0
            unforced = (theta[:, :4] * rows).sum(1) + theta[:, 4]
            rows[:, 2] = ((wanted - unforced) / theta[:, 2]).clip(-limit, limit)
            y = (plant * rows).sum(1) + noise
            try:
                for k, model in enumerate(self._learners):
                    model.step(rows[k], y[k])
                    theta[k] = model.model[0]
            except ValueError:  # the weights or the plant's output overflowed
                raise Diverged(t + 1) from None
            rows[:, 1], rows[:, 0] = rows[:, 0], y
            errors[: 1 + (t >= self.settling)] += (y - wanted) ** 2
            if t >= self.settling:
                peaks = errors[2 + (t % self.data.period < self.settling) :]
                np.maximum(peaks, np.abs(y - wanted), out=peaks)

    def measure(self) -> Row:
        window, whole_run, burst, peak = self.errors.numpy()
        return {
            "tracking_error": np.sqrt(window / (self.iteration - self._window_start)),
            "rmse": np.sqrt(whole_run / max(self.iteration - self.settling, 1)),
            "largest_burst": burst.copy(),
            "largest_error": peak.copy(),
        }

    def results(self) -> Row:
        *slopes, intercept = self.theta.detach().mean(0).tolist()
        return {"coefficients": slopes, "intercept": intercept}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["learners"] = [torch.tensor(m.state) for m in self._learners] or self._saved
        checkpoint["window_start"] = self._window_start

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self._saved, self._window_start = checkpoint["learners"], checkpoint["window_start"]
