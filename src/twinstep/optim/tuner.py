"""The high-order tuner as a `torch.optim` optimizer."""

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from twinstep.optim.base import Group, RuleOptimizer, learning_rate
from twinstep.rules import TUNER
from twinstep.rules.method import Floats
from twinstep.theory import check_gains


class HighOrderTuner(RuleOptimizer):
    """The high-order tuner. With ∇f(θ) = ∇L(θ)/N + μ(θ − θ₀), one sample gives

        θ̄ = θ − γβ ∇f(θ)      θ⁺ = θ̄ − β(θ̄ − ϑ)      ϑ⁺ = ϑ − γ ∇f(θ⁺)

    The parameters hold θ. θ₀ and ϑ₀ are their values at the first step. The guarantee is for
    L = ½(φᵀθ − y)² with N = 1 + ‖φ‖², or any quadratic loss whose curvature is at most N.

    >>> theta = torch.zeros(2, requires_grad=True)
    >>> tuner = HighOrderTuner([theta])
    >>> for phi in torch.randn(200, 2, generator=torch.Generator().manual_seed(0)):
    ...     def closure():
    ...         tuner.zero_grad()
    ...         loss = (phi @ theta - phi @ torch.tensor([3.0, -1.0])) ** 2 / 2
    ...         loss.backward()
    ...         return loss
    ...     _ = tuner.step(closure, normalizer=1 + phi @ phi)
    >>> theta.detach().round(decimals=3)
    tensor([ 3., -1.])

    Args:
        params: Parameters or parameter groups.
        lr: γ.
        beta: β.
        mu: μ, the pull toward θ₀. It bounds drift, at the price of a bias; it may be 0.
        certified: Whether to refuse a γ above `certified_gain_limit(beta, mu)`, also when a
            scheduler sets it.
        maximize: Whether to ascend.
        weight_decay: Adds this times θ to ∇L, and so to the curvature that N must cover.
    """

    method, players = TUNER, 1

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1.0,
        beta: float = 0.5,
        mu: float = 1e-6,
        certified: bool = True,
        maximize: bool = False,
        *,
        weight_decay: float = 0.0,
    ) -> None:
        defaults = dict(lr=lr, beta=beta, mu=mu, certified=certified, maximize=maximize)
        super().__init__(params, defaults, weight_decay=weight_decay)

    def settings(self, group: Group) -> Floats:
        lr = learning_rate(group)
        check_gains(lr, group["beta"], group["mu"], group["certified"])
        return lr, float(group["beta"]), float(group["mu"])

    def initial(self, field: str, param: Tensor, group: Group) -> Tensor:
        return param.clone()

    @torch.no_grad()
    def set_vartheta(self, param: Tensor, value: Tensor) -> None:
        """Set ϑ for `param`. ϑ₀ = θ₀ − γ∇f(θ₀) gives Nesterov's method on a constant problem."""
        self.state_of(param)["vartheta"].copy_(value)
