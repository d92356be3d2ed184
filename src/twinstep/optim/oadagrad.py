"""Optimistic Adagrad as a `torch.optim` optimizer."""

from torch import Tensor
from torch.optim.optimizer import ParamsT

from twinstep.checks import in_range
from twinstep.optim.base import Group, State, learning_rate
from twinstep.optim.constraints import Bounds
from twinstep.optim.two_sequences import TwoSequences
from twinstep.rules import OPTIMISTIC_ADAGRAD
from twinstep.rules.arithmetic import guard
from twinstep.rules.method import Floats


class OptimisticAdagrad(TwoSequences):
    """ADAM³'s rival in its paper. With g the gradient at z, which the parameters hold,

    d = g / (√Σg² + ε)      x = x − η d      z = x − η d
    """

    method = OPTIMISTIC_ADAGRAD

    def __init__(
        self,
        params: ParamsT,
        lr: float,
        eps: float = 1e-8,
        maximize: bool = False,
        *,
        weight_decay: float = 0.0,
        bounds: Bounds | None = None,
        simplex: bool = False,
    ) -> None:
        defaults = dict(lr=lr, eps=eps, maximize=maximize)
        super().__init__(
            params, defaults, weight_decay=weight_decay, bounds=bounds, simplex=simplex
        )

    def settings(self, group: Group) -> Floats:
        return learning_rate(group), in_range("eps", group["eps"], 0)

    def denominator(self, state: State, settings: Floats, updates: int) -> Tensor:
        total: Tensor = state["sum_sq"]
        return total.sqrt().add_(guard(settings[1]))
