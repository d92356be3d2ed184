"""The Adam-like baselines for games. A(g) is Adam's bias-corrected direction."""

from torch.optim.optimizer import ParamsT

from twinstep import rules
from twinstep.checks import in_range
from twinstep.optim.base import Group, RuleOptimizer, decay_rates, learning_rate
from twinstep.rules.method import Floats


class _AdamLike(RuleOptimizer):
    def __init__(
        self,
        params: ParamsT,
        lr: float = 5e-4,
        betas: tuple[float, float] = (0.5, 0.9),
        eps: float = 1e-8,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, dict(lr=lr, betas=betas, eps=eps, maximize=maximize))

    def settings(self, group: Group) -> Floats:
        return learning_rate(group), *decay_rates(group, 2), in_range("eps", group["eps"], 0)


class SimultaneousAdam(_AdamLike):
    """w⁺ = w − η A(g), for all players at once."""

    method = rules.ADAM


class AMSGrad(_AdamLike):
    """Adam over the running maximum of its second moment, as `torch.optim.Adam(amsgrad=True)`."""

    method = rules.AMSGRAD


class OptimisticAdam(_AdamLike):
    """w⁺ = w − 2η Aₖ + η Aₖ₋₁, with A₀ = 0 (Daskalakis et al. 2018)."""

    method = rules.OPTIMISTIC_ADAM


class ExtraAdam(_AdamLike):
    """w½ = w − η A(g(w)), then w⁺ = w − η A(g(w½)) (Gidel et al. 2019).

    The moments advance on both halves. `step` needs a closure.
    """

    method = rules.EXTRA_ADAM
