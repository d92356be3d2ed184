"""Optimistic Adagrad as a `torch.optim` optimizer."""

from torch import Tensor
from torch.optim.optimizer import ParamsT

from twinstep.checks import in_range
from twinstep.optim.base import Group, RuleOptimizer, learning_rate
from twinstep.rules import OPTIMISTIC_ADAGRAD
from twinstep.rules.method import Floats


class OptimisticAdagrad(RuleOptimizer):
    """ADAM³'s rival in its paper. With g the gradient at z, which the parameters hold,

    d = g / (√Σg² + ε)      x = x − η d      z = x − η d
    """

    method, players = OPTIMISTIC_ADAGRAD, 2

    def __init__(
        self, params: ParamsT, lr: float, eps: float = 1e-8, maximize: bool = False
    ) -> None:
        super().__init__(params, dict(lr=lr, eps=eps, maximize=maximize))

    def settings(self, group: Group) -> Floats:
        return learning_rate(group), in_range("eps", group["eps"], 0)

    def step_size(self, param: Tensor) -> Tensor:
        total: Tensor = self.state_of(param)["sum_sq"]
        return super().step_size(param) / (total.sqrt() + float(self._group_of(param)["eps"]))
