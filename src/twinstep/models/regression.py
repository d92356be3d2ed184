"""Online linear regression on a synthetic stream."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from twinstep.data.synthetic import SyntheticStream
from twinstep.loops.chunk import Array
from twinstep.loops.stream import StreamChunk
from twinstep.models.sequential import SequentialTask
from twinstep.models.task import Diverged, OptimizerFactory, Row
from twinstep.optim import RLS, HighOrderTuner, RuleOptimizer
from twinstep.theory import lyapunov


class Regression(SequentialTask):
    """Predicts each row, then learns from it, starting from θ₀ = 0.

    It logs `prediction_error` (the root mean square since the row before), the relative
    `param_error` and, for the tuner, V as `lyapunov`.

    Args:
        nesterov_start: Start the tuner from ϑ₀ = θ₀ − γ∇f(θ₀), which on a constant regressor
            makes it Nesterov's method.
    """

    objective = "rmse"
    columns: tuple[str, ...] = ("prediction_error", "param_error", "lyapunov")
    squares: Tensor  # summed squared errors: since the last row, and over the second half

    def __init__(
        self,
        data: SyntheticStream,
        optimizer: OptimizerFactory,
        steps: int,
        compiled: bool = True,
        logs_per_decade: int = 20,
        nesterov_start: bool = False,
    ) -> None:
        super().__init__(optimizer, steps, compiled, logs_per_decade)
        self.data, self.replicas = data, data.replicas
        self.values_per_step = data.replicas * data.dim
        self.nesterov_start = nesterov_start
        self.theta = nn.Parameter(self.zeros(data.replicas, data.dim))
        self.register_buffer("squares", self.zeros(2, data.replicas))
        self._window_start = 0
        self._half = self._summed_from = steps // 2

    def configure_optimizers(self) -> torch.optim.Optimizer:
        optimizer = self.make_optimizer([self.theta])
        if self.nesterov_start and not isinstance(optimizer, HighOrderTuner):
            raise ValueError("model.nesterov_start needs optimizer=ht")
        return optimizer

    def span_end(self, start: int) -> int:
        end = super().span_end(start)
        return self._half if start < self._half < end else end

    def on_train_start(self) -> None:
        super().on_train_start()
        if self._summed_from != self._half and self._half < self.iteration:
            # A change of `steps` moved the second half's start into the past. Its errors are not
            # stored, but the stream can be run again to the same state.
            reached, start = self.iteration, 0
            self.theta.detach().zero_()
            self.trainer.optimizers[0].state.clear()
            while start < reached:
                self.advance(start, start := min(self.span_end(start), reached))
        self._summed_from = self._half

    def advance(self, start: int, stop: int) -> None:
        if start == 0 or self.logs_at(start):
            self.squares[0], self._window_start = 0, start
        if start in (0, self._half):
            self.squares[1] = 0
        phi, y = self.data.rows(start, stop)
        if start == 0 and self.nesterov_start:
            self._start_as_nesterov(torch.from_numpy(phi[:, 0]), torch.from_numpy(y[:, 0]))
        self.learn(StreamChunk(phi, y, np.empty_like(y), self.squares.numpy()), start, stop)

    def learn(self, chunk: StreamChunk, start: int, stop: int) -> None:
        if self.runs_compiled:
            return self.run_chunk(chunk, start, stop)
        phi, y = torch.from_numpy(chunk.phi), torch.from_numpy(chunk.y)
        for t in range(stop - start):
            prediction = (self.theta.detach() * phi[:, t]).sum(1)
            chunk.predictions[:, t] = prediction.numpy()
            self.squares += (prediction - y[:, t]) ** 2
            if not self.squares.isfinite().all():
                raise Diverged(start + t + 1)
            row = {"regressor": phi[:, t]} if isinstance(self.trainer.optimizers[0], RLS) else {}
            self.stepper.step(partial(self._gradient, phi[:, t], y[:, t]), **row)

    def _gradient(self, phi: Tensor, y: Tensor) -> Tensor:
        optimizer = self.trainer.optimizers[0]
        losses = ((self.theta * phi).sum(1) - y) ** 2 / 2
        if isinstance(optimizer, RuleOptimizer) and optimizer.method.normalized:
            losses = losses / (1 + (phi * phi).sum(1))  # each replica has its own normaliser
        loss: Tensor = losses.sum()
        (self.theta.grad,) = torch.autograd.grad(loss, self.theta)
        return loss

    def _start_as_nesterov(self, phi: Tensor, y: Tensor) -> None:
        tuner = self.trainer.optimizers[0]
        assert isinstance(tuner, HighOrderTuner)
        self._gradient(phi, y)
        tuner.set_vartheta(self.theta, self.theta - tuner.param_groups[0]["lr"] * self.theta.grad)

    @np.errstate(over="ignore", invalid="ignore")
    def measure(self) -> Row:
        optimizer, truth = self.trainer.optimizers[0], self.data.truth
        theta = self.theta.detach().numpy()
        row = {
            "prediction_error": self._rms(0, self._window_start),
            "param_error": np.linalg.norm(theta - truth, axis=1) / np.linalg.norm(truth),
        }
        if isinstance(optimizer, HighOrderTuner) and (lr := optimizer.param_groups[0]["lr"]):
            vartheta = optimizer.state_of(self.theta)["vartheta"].numpy()
            row["lyapunov"] = lyapunov(theta, vartheta, truth, lr)
        return row

    def results(self) -> Row:
        return {
            "rmse": float(self._rms(1, self._half).mean()),
            "coefficients": self.theta.detach().mean(0).tolist(),
        }

    def _rms(self, which: int, since: int) -> Array:
        return (self.squares[which] / (self.iteration - since)).sqrt().numpy()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["sums_start"] = [self._window_start, self._summed_from]

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self._window_start, self._summed_from = checkpoint["sums_start"]
