"""Online linear regression, on a synthetic stream or on a DataLoader's rows."""

from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from twinstep.checks import whole
from twinstep.data.synthetic import SyntheticStream
from twinstep.loops.chunk import Array
from twinstep.loops.stream import StreamChunk
from twinstep.models.linear import LinearTask
from twinstep.models.task import Diverged, OptimizerFactory, Row
from twinstep.optim import HighOrderTuner
from twinstep.theory import lyapunov


class Regression(LinearTask):
    """Predicts each row, then learns from it, starting from θ₀ = 0.

    A DataLoader's batches are (regressors, targets), shaped (n, dim) and (n,), and each row is a
    step. Calling the model predicts such rows. It logs `prediction_error`, the root mean square
    since the row before. On a synthetic stream it also logs the relative `param_error` and, for
    the tuner, V as `lyapunov`.

    Args:
        data: A synthetic stream; or for a DataLoader, the number of regressors.
        nesterov_start: Start the tuner from ϑ₀ = θ₀ − γ∇f(θ₀), which on a constant regressor
            makes it Nesterov's method.
        options: Those of `SequentialTask`.
    """

    objective = "rmse"
    columns: tuple[str, ...] = ("prediction_error", "param_error", "lyapunov")
    squares: Tensor  # summed squared errors: since the last row, and over the second half

    def __init__(
        self,
        data: SyntheticStream | int,
        optimizer: OptimizerFactory = HighOrderTuner,
        *,
        nesterov_start: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(optimizer, **options)
        self.data: Any = data if hasattr(data, "rows") else None
        dim = whole("data", getattr(data, "dim", data))
        self.replicas = getattr(data, "replicas", 1)
        self.values_per_step, self.nesterov_start = self.replicas * dim, nesterov_start
        self.theta = nn.Parameter(self.zeros(self.replicas, dim))
        self.register_buffer("squares", self.zeros(2, self.replicas))
        self._window_start = self._summed_from = 0
        self._half = (self.steps or 0) // 2

    def forward(self, regressors: Tensor) -> Tensor:
        """The mean prediction over the replicas."""
        return regressors.to(self.theta) @ self.theta.mean(0)

    def configure_optimizers(self) -> Any:
        optimizer = self.make_optimizer([self.theta])
        if self.nesterov_start and not hasattr(optimizer, "set_vartheta"):
            raise ValueError("model.nesterov_start needs optimizer=ht")
        return self.scheduled(optimizer)

    def span_end(self, start: int) -> int:
        end = super().span_end(start)
        return self._half if start < self._half < end else end

    def receive(self, batch: Any) -> int:
        dim = self.theta.shape[1]
        match batch:
            case (Tensor() as phi, Tensor() as y) if phi.shape == (y.numel(), dim):
                if self.replicas == 1:
                    return self.keep(phi, y.flatten())
        raise ValueError(f"a batch must be (regressors, targets), shaped (n, {dim}) and (n,)")

    def on_train_start(self) -> None:
        if self._paced and self._summed_from != self._half < self.iteration:
            self._replay()
        super().on_train_start()

    def _replay(self) -> None:
        """A change of `steps` moved the second half's start into the past. Its errors are not
        stored, but the stream can be run again to the same state, unless a callback steered it."""
        schedulers = [config.scheduler for config in self.trainer.lr_scheduler_configs]
        parts: list[Any] = [self, self.trainer.optimizers[0], *schedulers]
        states, starts = deepcopy([part.state_dict() for part in parts]), self._starts
        fresh, start = self.configure_optimizers(), 0
        for part, new in zip(parts[1:], fresh.values() if schedulers else [fresh], strict=True):
            part.load_state_dict(new.state_dict())
        self.theta.detach().zero_()
        while start < self.iteration:
            self.advance(start, start := min(self.span_end(start), self.iteration))
        if not torch.equal(self.theta, states[0]["theta"]):
            for part, state in zip(parts, states, strict=True):
                part.load_state_dict(state)
            self._window_start, self._summed_from = starts

    @property
    def _starts(self) -> list[int]:
        return [self._window_start, self._summed_from]

    def _rows(self, start: int, stop: int) -> tuple[Array, Array]:
        if given := self.given(start, stop):
            return np.ascontiguousarray(given[0][None]), np.ascontiguousarray(given[1][None])
        if self.data is None:
            raise ValueError("a Regression that has no stream needs a DataLoader")
        return self.data.rows(start, stop)  # type: ignore[no-any-return]

    def advance(self, start: int, stop: int) -> None:
        squares = self.squares.numpy()
        if start == 0 or self.logs_at(start):
            squares[0], self._window_start = 0, start
        if start in (0, self._half):
            squares[1], self._summed_from = 0, start
        phi, y = self._rows(start, stop)
        if start == 0 and self.nesterov_start:
            self._start_as_nesterov(torch.from_numpy(phi[:, 0]), torch.from_numpy(y[:, 0]))
        self.learn(StreamChunk(phi, y, np.empty_like(y), squares), start, stop)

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
            self.learn_row(phi[:, t], y[:, t])

    def _start_as_nesterov(self, phi: Tensor, y: Tensor) -> None:
        tuner: Any = self.trainer.optimizers[0]
        self.gradient(phi, y)
        tuner.set_vartheta(self.theta, self.theta - tuner.param_groups[0]["lr"] * self.theta.grad)

    @np.errstate(over="ignore", invalid="ignore")
    def measure(self) -> Row:
        row = {"prediction_error": self._rms(0, self._window_start)}
        if self.data is None or self.given(0, 0):
            return row
        optimizer, truth = self.trainer.optimizers[0], self.data.truth
        theta, vartheta = self.theta.detach().numpy(), optimizer.state[self.theta].get("vartheta")
        row["param_error"] = np.linalg.norm(theta - truth, axis=1) / np.linalg.norm(truth)
        if vartheta is not None and (lr := optimizer.param_groups[0]["lr"]):
            row["lyapunov"] = lyapunov(theta, vartheta.numpy(), truth, lr)
        return row

    def results(self) -> Row:
        return {
            "rmse": float(self._rms(1, self._summed_from).mean()),
            "coefficients": self.theta.detach().mean(0).tolist(),
        }

    def _rms(self, which: int, since: int) -> Array:
        return np.asarray(np.sqrt(self.squares.numpy()[which] / (self.iteration - since)))

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["sums_start"] = self._starts

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self._window_start, self._summed_from = checkpoint["sums_start"]
