"""Recursive least squares, the tuner's O(N²) baseline."""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from twinstep.loops import rls
from twinstep.loops.chunk import Chunk
from twinstep.loops.stream import StreamChunk
from twinstep.optim.base import Closure, Group, RuleOptimizer, untraced
from twinstep.rules.method import Floats


class RLS(RuleOptimizer):
    """Recursive least squares with forgetting λ, for the loss ½(φᵀθ − y)² with gradient g:

        θ⁺ = θ − P g / (λ + φᵀPφ)      P⁺ = (P − P φ φᵀ P / (λ + φᵀPφ)) / λ

    It takes one float64 parameter on the CPU, with a model in each row.

    Args:
        forgetting: λ.
        prior: P starts as this times the identity. No variance grows past 100 times it, however
            long the data leave a direction unexcited.
    """

    method, players, needs_regressor = rls.RLS, 1, True
    optional: ClassVar[Group] = {}

    def __init__(self, params: ParamsT, forgetting: float = 0.999, prior: float = 1000.0) -> None:
        super().__init__(params, dict(forgetting=forgetting, prior=prior))
        kinds = [(p.dtype, p.device.type) for group in self.param_groups for p in group["params"]]
        if kinds != [(torch.float64, "cpu")]:
            raise ValueError("RLS takes one float64 parameter, on the CPU")

    def settings(self, group: Group) -> Floats:
        return rls.rls_settings(group["forgetting"], group["prior"])

    def initial(self, field: str, param: Tensor, group: Group) -> Tensor:
        if field != "covariance":
            return torch.zeros_like(param)
        return torch.diag_embed(torch.full_like(param, group["prior"]))

    @untraced
    def step(
        self,
        closure: Closure | None = None,
        *,
        regressor: Tensor | None = None,
        chunk: Chunk | None = None,
    ) -> Any:
        """Take one step on the `regressor` φ, which has the parameter's shape; or run a chunk."""
        if chunk is not None:
            return self._run(chunk)
        if closure is None and regressor is None and self._only_makes_state():
            return None
        (theta,) = self.param_groups[0]["params"]
        if regressor is None or regressor.shape != theta.shape:
            raise ValueError(f"RLS needs step(regressor=phi), of shape {tuple(theta.shape)}")
        loss = self._evaluate(closure)
        if theta.grad is not None:
            phi, weights, gradient = (
                np.ascontiguousarray(t.detach().double().reshape(-1, 1, theta.shape[-1]).numpy())
                for t in (regressor, theta, theta.grad)
            )
            # The gradient is the error times φ, which gives back the target.
            energy = (phi * phi).sum(2)
            y = (weights * phi).sum(2) - (gradient * phi).sum(2) / np.where(energy, energy, 1.0)
            self._run(StreamChunk(phi, y, np.empty_like(y), np.zeros((2, len(y)))))
        return loss
