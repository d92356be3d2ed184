"""The tuner's baselines."""

from torch.optim.optimizer import ParamsT

from twinstep import rules
from twinstep.checks import in_range
from twinstep.optim.base import Group, RuleOptimizer, learning_rate
from twinstep.rules.method import Floats


class GradientDescent(RuleOptimizer):
    """θ⁺ = θ − γ g: equation (10) of the tuner's paper."""

    method, players = rules.SGD, 1

    def __init__(
        self, params: ParamsT, lr: float, maximize: bool = False, *, weight_decay: float = 0.0
    ) -> None:
        super().__init__(params, dict(lr=lr, maximize=maximize), weight_decay=weight_decay)

    def settings(self, group: Group) -> Floats:
        return (learning_rate(group),)


class NLMS(GradientDescent):
    """Normalised least mean squares: θ⁺ = θ − γ g / N, with `step(normalizer=1 + phi @ phi)`."""

    method = rules.NLMS


class Nesterov(RuleOptimizer):
    """Nesterov's method with a fixed step. The parameters hold the look-ahead point."""

    method, players = rules.NESTEROV, 1

    def __init__(
        self,
        params: ParamsT,
        lr: float,
        momentum: float = 0.9,
        maximize: bool = False,
        *,
        weight_decay: float = 0.0,
    ) -> None:
        defaults = dict(lr=lr, momentum=momentum, maximize=maximize)
        super().__init__(params, defaults, weight_decay=weight_decay)

    def settings(self, group: Group) -> Floats:
        return learning_rate(group), in_range("momentum", group["momentum"], 0, 1)
