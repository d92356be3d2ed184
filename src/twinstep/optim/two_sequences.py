"""Methods with two sequences: x⁺ = x − ηd, and z⁺ = x⁺ − ηd, where the gradient is taken."""

from typing import Any

import torch
from torch import Tensor

from twinstep.loops.chunk import Clock
from twinstep.optim import backends
from twinstep.optim.base import Cohort, Group, RuleOptimizer, State
from twinstep.optim.constraints import constraint_of


class TwoSequences(RuleOptimizer):
    """The parameters hold z, and the rule is z⁺ = z + η′d′ − 2ηd, with the last step's η′ and d′.

    A constrained group projects both sequences: x⁺ = Π(x − ηd) and z⁺ = Π(x⁺ − ηd). Then x − z is
    no longer η′d′, and the state holds it as `x_offset`. Either way, x follows weights that are
    changed in place.
    """

    players = 2

    def _first_state(self, start: Tensor, group: Group) -> State:
        offset = {"x_offset": torch.zeros_like(start)} if constraint_of(group) else {}
        return super()._first_state(start, group) | offset

    def _apply_within(
        self, stage: int, cohort: Cohort, tensors: list[backends.Fields], scale: float, step: int
    ) -> None:
        params, clock = [fields[0] for fields in tensors], cohort.clock
        offsets = [self._stored_offset(param, clock) for param in params]
        # From 0, at half the rate and with no last step to take back, the rule gives −ηd.
        moves = list(torch._foreach_mul(params, 0))
        halved = Clock((clock.settings[0] / 2, *clock.settings[1:]), clock.step, 0.0)
        apart: Any = [(move, *fields[1:]) for move, fields in zip(moves, tensors, strict=True)]
        self._apply_rule(stage, halved, apart, scale, step)
        project = self._projection(cohort, params, step)
        xs = list(torch._foreach_add(params, offsets))
        torch._foreach_add_(xs, moves)
        project(xs)
        torch._foreach_add_(zs := moves, xs)
        project(zs)
        torch._foreach_sub_(xs, zs)
        torch._foreach_copy_(params + offsets, zs + xs)

    def _stored_offset(self, param: Tensor, clock: Clock) -> Tensor:
        state: dict[str, Tensor] = self.state[param]
        if "x_offset" not in state:  # the group has been constrained after its first step
            state["x_offset"] = self._free_offset(param, clock)
        return state["x_offset"]

    def _free_offset(self, param: Tensor, clock: Clock) -> Tensor:
        """η′d′, which is how far a step at rate 0 moves z."""
        gains = self.method.gains((0.0, *clock.settings[1:]), clock.step + 1, clock.last_lr)
        zeros, fields = torch.zeros_like(param), tuple(self._fields(param)[2:])
        offset: Tensor = self.method.rules[0](zeros, zeros, fields, gains)[0]
        return offset

    @torch.no_grad()
    def _x(self, param: Tensor) -> Tensor:
        group = self._group_of(param)
        state = self._state(param, group)
        clock = Clock(self.settings(group), state["step"], state["last_lr"])
        if (constraint := constraint_of(group)) is None:
            return param + self._free_offset(param, clock)
        x = param + self._stored_offset(param, clock)
        constraint.projection([self._present_metric(param, group)])([x])
        return x
