"""The Adam-like baselines for games. A(g) is Adam's bias-corrected direction."""

from dataclasses import replace
from typing import Any

from torch import Tensor
from torch.optim.optimizer import ParamsT

from twinstep import rules
from twinstep.checks import in_range, whole
from twinstep.loops.chunk import Chunk
from twinstep.loops.game import GameChunk
from twinstep.optim.base import Closure, Group, RuleOptimizer, State, decay_rates, learning_rate
from twinstep.optim.constraints import Bounds
from twinstep.rules.arithmetic import guard
from twinstep.rules.method import Floats

_TWO_GROUPS = "AlternatingAdam takes two parameter groups: generator, then critic"


class _AdamLike(RuleOptimizer):
    players = 2

    def __init__(
        self,
        params: ParamsT,
        lr: float = 5e-4,
        betas: tuple[float, float] = (0.5, 0.9),
        eps: float = 1e-8,
        maximize: bool = False,
        *,
        weight_decay: float = 0.0,
        bounds: Bounds | None = None,
        simplex: bool = False,
    ) -> None:
        defaults = dict(lr=lr, betas=betas, eps=eps, maximize=maximize)
        super().__init__(
            params, defaults, weight_decay=weight_decay, bounds=bounds, simplex=simplex
        )

    def settings(self, group: Group) -> Floats:
        return learning_rate(group), *decay_rates(group, 2), in_range("eps", group["eps"], 0)

    def denominator(self, state: State, settings: Floats, updates: int) -> Tensor:
        _, _, beta2, eps = settings
        second: Tensor = state["max_exp_avg_sq" if "max_exp_avg_sq" in state else "exp_avg_sq"]
        return (second / (1 - beta2**updates)).sqrt_().add_(guard(eps))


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


class AlternatingAdam(_AdamLike):
    """The players take turns: `critic_steps` Adam steps of the critic, then one of the generator.

    It takes two parameter groups, the generator's first. `step` calls its closure before each
    turn. Meanwhile `moving` is the index of the group whose gradients are wanted.
    """

    method = rules.ADAM
    moving: int | None = None

    def __init__(
        self,
        params: ParamsT,
        lr: float = 5e-4,
        betas: tuple[float, float] = (0.5, 0.9),
        eps: float = 1e-8,
        maximize: bool = False,
        critic_steps: int = 1,
        *,
        weight_decay: float = 0.0,
        bounds: Bounds | None = None,
        simplex: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr,
            betas,
            eps,
            maximize,
            weight_decay=weight_decay,
            bounds=bounds,
            simplex=simplex,
        )
        if len(self.param_groups) != 2:
            raise ValueError(_TWO_GROUPS)
        self.param_groups[1]["turns"] = whole("critic_steps", critic_steps)

    def add_param_group(self, param_group: Group) -> None:
        if len(self.param_groups) == 2:
            raise ValueError(_TWO_GROUPS)
        param_group["turns"] = 1
        super().add_param_group(param_group)

    def settings(self, group: Group) -> Floats:
        whole("turns", group.get("turns"))
        return super().settings(group)

    @property
    def gradients_per_step(self) -> int:
        return sum(group["turns"] for group in self.param_groups)

    def _play(self, closure: Closure | None, scale: float) -> Any:
        losses = []
        for self.moving in 1, 0:
            group = self.param_groups[self.moving]
            for turn in range(group["turns"]):
                losses.append(self._evaluate(closure))
                cohorts = self._cohorts([group])
                for cohort, params in cohorts.items():
                    update = cohort.clock.step * group["turns"] + turn + 1
                    self._apply(0, cohort, params, scale, update)
            for cohort, params in cohorts.items():
                self._advance(params, cohort.clock, 1)
        self.moving = None
        return losses[0]

    def _run(self, chunk: Chunk) -> int:
        assert isinstance(chunk, GameChunk)
        return super()._run(replace(chunk, turns=self.param_groups[1]["turns"]))
