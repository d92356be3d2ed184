"""ADAM³ as a `torch.optim` optimizer."""

from typing import ClassVar

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from twinstep.checks import in_range
from twinstep.optim.base import Group, State, decay_rates, learning_rate
from twinstep.optim.constraints import Bounds
from twinstep.optim.two_sequences import TwoSequences
from twinstep.rules import ADAM3
from twinstep.rules.arithmetic import guard
from twinstep.rules.method import Floats


class Adam3(TwoSequences):
    """ADAM³, adaptive momentum for min-max games. With g the gradient at z, step k is

        m = β₁ₖ m + (1−β₁ₖ) g      v = β₂ v + (1−β₂) g²      ṽ = β₃ ṽ + (1−β₃) max(ṽ, v)
        d = m / (√ṽ + ε)           x = x − η d               z = x − η d

    The parameters hold z. There is no bias correction. Give the maximising player its own group
    with `maximize=True`, and take both players' gradients before each step.

    >>> x, y = torch.ones(1, requires_grad=True), torch.ones(1, requires_grad=True)
    >>> optimizer = Adam3([{"params": [x]}, {"params": [y], "maximize": True}], 0.2, (0, 0.9, 0.5))
    >>> for _ in range(1000):
    ...     optimizer.zero_grad()
    ...     (x * y).backward()
    ...     optimizer.step()
    >>> abs(x.item()) + abs(y.item()) < 1e-3
    True

    Args:
        params: Parameters or parameter groups.
        lr: η.
        betas: β₁, β₂ and β₃.
        eps: ε.
        beta1_decay: κ in β₁ₖ = β₁ κᵏ⁻¹.
        maximize: Whether to ascend.
        initial_max: ṽ₀. The paper's experiments start from 0; its Theorem 1 needs more.
        max_decay: Multiplies ṽ at the start of each step, so that a spike in the gradient does not
            shrink the steps for good. The paper's method and its theorem have 1.
        weight_decay: Adds this times the parameter to the gradient, as `torch.optim.Adam` does.
        bounds: (low, high), each a number or None. Both sequences stay between them.
        simplex: In both sequences, each parameter's last dimension stays at least 0 and sums to 1.
    """

    method = ADAM3
    optional: ClassVar[Group] = TwoSequences.optional | {"max_decay": 1.0}

    def __init__(
        self,
        params: ParamsT,
        lr: float = 5e-4,
        betas: tuple[float, float, float] = (0.5, 0.9, 0.5),
        eps: float = 1e-8,
        beta1_decay: float = 1.0,
        maximize: bool = False,
        initial_max: float = 0.0,
        max_decay: float = 1.0,
        *,
        weight_decay: float = 0.0,
        bounds: Bounds | None = None,
        simplex: bool = False,
    ) -> None:
        defaults = dict(
            lr=lr,
            betas=betas,
            eps=eps,
            beta1_decay=beta1_decay,
            maximize=maximize,
            initial_max=initial_max,
            max_decay=max_decay,
        )
        super().__init__(
            params, defaults, weight_decay=weight_decay, bounds=bounds, simplex=simplex
        )

    def settings(self, group: Group) -> Floats:
        in_range("initial_max", group["initial_max"], 0)
        decay = in_range("beta1_decay", group["beta1_decay"], 0, 1, "(]")
        kept = in_range("max_decay", group["max_decay"], 0, 1, "(]")
        eps = in_range("eps", group["eps"], 0)
        return learning_rate(group), *decay_rates(group, 3), eps, decay, kept

    def initial(self, field: str, param: Tensor, group: Group) -> Tensor:
        return torch.full_like(param, group["initial_max"] if field == "max_exp_avg_sq" else 0.0)

    def denominator(self, state: State, settings: Floats, updates: int) -> Tensor:
        peak: Tensor = state["max_exp_avg_sq"]
        return peak.sqrt().add_(guard(settings[4]))

    def x(self, param: Tensor) -> Tensor:
        """The value of `param` in the paper's other sequence, x."""
        return self._x(param)
