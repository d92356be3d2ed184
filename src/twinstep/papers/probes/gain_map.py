"""The tuner on one stream, at every point of a grid of gains."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from twinstep.checks import in_range, require_memory, whole
from twinstep.data.synthetic import SyntheticStream
from twinstep.loops.chunk import Clock
from twinstep.loops.stream import StreamChunk
from twinstep.models.sequential import SequentialTask
from twinstep.models.task import OptimizerFactory, Row
from twinstep.optim import HighOrderTuner

_LOST = 1e6  # times ‖θ*‖: an error that counts as divergence


class GainMap(SequentialTask):
    """Runs the optimizer's rule and μ over a grid of (β, γ), and notes where a replica diverges.

    It logs the share of the grid that has `diverged`. The summary has `betas`, `gains` and
    `diverged_by`, a row for each β: the step by which that γ had diverged, or 0.

    Args:
        betas: How many values of β, evenly spaced inside (0, 1).
        gains: How many values of γ, log-spaced over `gain_range`.
    """

    objective, players = "diverged", 1
    columns = ("diverged",)
    vartheta: Tensor
    diverged_by: Tensor

    def __init__(
        self,
        data: SyntheticStream,
        optimizer: OptimizerFactory,
        *,
        nesterov_start: bool = False,
        betas: int = 24,
        gains: int = 48,
        gain_range: tuple[float, float] = (0.003, 30.0),
        **options: Any,
    ) -> None:
        super().__init__(optimizer, **options)
        if nesterov_start or not self.compiled or self.make_scheduler:
            raise ValueError(
                "the map of gains needs model.compiled=true, no scheduler and nesterov_start=false"
            )
        shape = whole("betas", betas), whole("gains", gains, least=2), data.replicas, data.dim
        require_memory(f"betas={betas} with gains={gains}", 64 * float(np.prod(shape, dtype=float)))
        low = in_range("gain_range", gain_range[0], 0, ends="()")
        self.gains = np.geomspace(low, in_range("gain_range", gain_range[1], low, ends="()"), gains)
        self.betas = np.arange(1, betas + 1) / (betas + 1)
        self.data, self.values_per_step = data, 16 * data.replicas * data.dim
        self.theta = nn.Parameter(self.zeros(*shape))
        self.register_buffer("vartheta", self.zeros(*shape))
        self.register_buffer("diverged_by", torch.zeros(shape[:2], dtype=torch.int64))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        optimizer = self.make_optimizer([self.theta])
        if not isinstance(optimizer, HighOrderTuner):
            raise ValueError("the map of gains needs optimizer=ht")
        return optimizer

    @np.errstate(over="ignore", invalid="ignore")
    def advance(self, start: int, stop: int) -> None:
        tuner, truth = self.trainer.optimizers[0], self.data.truth
        assert isinstance(tuner, HighOrderTuner)
        phi, y = self.data.rows(start, stop)
        chunk = StreamChunk(phi, y, np.empty_like(y), np.zeros((2, len(y))))
        theta, vartheta = self.theta.detach().numpy(), self.vartheta.numpy()
        theta0, mu = np.zeros_like(theta[0, 0]), float(tuner.param_groups[0]["mu"])
        diverged_by = self.diverged_by.numpy()
        for i, j in np.argwhere(diverged_by == 0):
            clock = Clock((float(self.gains[j]), float(self.betas[i]), mu), start, 0.0)
            done = chunk.run(tuner.method, [clock], [(theta[i, j], vartheta[i, j], theta0)])
            error = np.linalg.norm(theta[i, j] - truth, axis=1).max()
            if done < stop - start or not error < _LOST * np.linalg.norm(truth):
                diverged_by[i, j], theta[i, j], vartheta[i, j] = stop, 0, 0

    def measure(self) -> Row:
        return {"diverged": float((self.diverged_by > 0).double().mean())}

    def results(self) -> Row:
        grid = {"betas": self.betas.tolist(), "gains": self.gains.tolist()}
        return grid | {"diverged_by": self.diverged_by.tolist()}
