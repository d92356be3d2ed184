"""The regression, with the measurements that the tuner's theorems call for."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from twinstep.checks import finite
from twinstep.data.synthetic import SyntheticStream
from twinstep.loops.stream import StreamChunk
from twinstep.models.regression import Regression
from twinstep.models.task import OptimizerFactory, Row
from twinstep.optim import HighOrderTuner
from twinstep.theory import expected_lyapunov, lyapunov


class TunerProbe(Regression):
    """Logs three more columns.

    `expected_lyapunov` is the exact E[V⁺] for the next row. `peak_lyapunov` is a value that V
    reached or passed since the row before. `distance` is that of (θ, ϑ) from the minimiser of the
    next row's f without noise, in V's norm; on a constant regressor that is the fixed point.

    Args:
        vartheta0: Every entry of ϑ₀. From ϑ₀ = θ₀, V begins inside the theorems' set.
    """

    columns = (*Regression.columns, "expected_lyapunov", "peak_lyapunov", "distance")
    peak: Tensor

    def __init__(
        self,
        data: SyntheticStream,
        optimizer: OptimizerFactory,
        *,
        vartheta0: float = 0.0,
        **options: Any,
    ) -> None:
        super().__init__(data, optimizer, **options)
        self.stream, self.vartheta0 = data, finite("vartheta0", vartheta0)
        if self.nesterov_start and vartheta0:
            raise ValueError("vartheta0 and nesterov_start both set ϑ₀; choose one")
        self.register_buffer("peak", self.zeros(data.replicas))

    def configure_optimizers(self) -> Any:
        optimizer = super().configure_optimizers()
        if not (isinstance(optimizer, HighOrderTuner) and optimizer.param_groups[0]["lr"]):
            raise ValueError(
                "this experiment measures V, so it needs optimizer=ht at a fixed lr above 0"
            )
        return optimizer

    @property
    def tuner(self) -> HighOrderTuner:
        optimizer = self.trainer.optimizers[0]
        assert isinstance(optimizer, HighOrderTuner)
        return optimizer

    def advance(self, start: int, stop: int) -> None:
        if start == 0:
            self.tuner.set_vartheta(self.theta, torch.full_like(self.theta, self.vartheta0))
        if start == 0 or self.logs_at(start):
            self.peak.zero_()
        super().advance(start, stop)

    @np.errstate(over="ignore", invalid="ignore")
    def learn(self, chunk: StreamChunk, start: int, stop: int) -> None:
        super().learn(chunk, start, stop)
        # The compiled loop shows only its predictions, and (φᵀ(θ − θ*))² ≤ 2γV‖φ‖².
        misses = chunk.predictions - np.einsum("rti,i->rt", chunk.phi, self.stream.truth)
        squares = misses**2 / np.einsum("rti,rti->rt", chunk.phi, chunk.phi)
        peak = self.peak.numpy()
        np.fmax(peak, squares.max(1) / (2 * self.tuner.param_groups[0]["lr"]), out=peak)

    @np.errstate(over="ignore", invalid="ignore")
    def measure(self) -> Row:
        tuner, data = self.tuner, self.stream
        settings, state = tuner.settings(tuner.param_groups[0]), tuner.state_of(self.theta)
        points = self.theta.detach().numpy(), state["vartheta"].numpy()
        phi = data.rows(self.iteration, self.iteration + 1)[0][:, 0]
        energy = (phi * phi).sum(1)
        minimiser = (
            phi * ((phi * data.truth).sum(1) / (energy + settings[2] * (1 + energy)))[:, None]
        )
        noise = data.noise_mean, data.noise_std
        return super().measure() | {
            "expected_lyapunov": expected_lyapunov(*points, 0.0, data.truth, phi, settings, *noise),
            "peak_lyapunov": self.peak.numpy().copy(),
            "distance": np.sqrt(lyapunov(*points, minimiser, 1.0)),
        }
