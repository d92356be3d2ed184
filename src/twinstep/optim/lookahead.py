"""Lookahead-minmax (Chavdarova et al. 2021), around any optimizer."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from twinstep.checks import in_range, whole
from twinstep.loops.game import Backtrack, GameChunk
from twinstep.optim.base import Group, RuleOptimizer, untraced
from twinstep.optim.constraints import constraint_of, make_feasible


def _inner(name: str) -> Any:
    """That attribute of the inner optimizer, which replaces some of them whenever it loads."""
    return property(
        lambda self: getattr(self.optimizer, name),
        lambda self, value: setattr(self.optimizer, name, value),
    )


class Lookahead(torch.optim.Optimizer):
    """Every `period` steps, for all players together: slow += α(fast − slow), then fast = slow.

    It passes `step`'s arguments on to `optimizer`, and has no state apart from it: the slow weights
    lie in each parameter's state there, and the count of steps in the first group. Whatever saves
    or loads either of the two therefore serves both.
    """

    players = 2
    param_groups, state, defaults = _inner("param_groups"), _inner("state"), _inner("defaults")
    register_state_dict_pre_hook = _inner("register_state_dict_pre_hook")
    register_state_dict_post_hook = _inner("register_state_dict_post_hook")
    register_load_state_dict_pre_hook = _inner("register_load_state_dict_pre_hook")
    register_load_state_dict_post_hook = _inner("register_load_state_dict_post_hook")

    def __init__(
        self, optimizer: torch.optim.Optimizer, period: int = 5, alpha: float = 0.5
    ) -> None:
        period, alpha = whole("period", period), in_range("alpha", alpha, 0, 1, "(]")
        self.__setstate__({"optimizer": optimizer, "period": period, "alpha": alpha})
        if not isinstance(unwrap(optimizer), RuleOptimizer | Lookahead):
            refuse_constraints(optimizer)

    def _weights(self) -> list[Tensor]:
        return [param for group in self.param_groups for param in group["params"]]

    @untraced
    def step(self, closure: Any = None, **options: Any) -> Any:
        weights, state, key = self._weights(), self.state, self._slow_key
        chunk, steps = options.get("chunk"), self.param_groups[0].get(self._steps_key, 0)
        # torch's optimizers make a parameter's state only if it is empty, so ours joins it later.
        new = {
            weight: weight.detach().clone()
            for weight in weights
            if key not in state.get(weight, ())
            and (weight.requires_grad or weight.grad is not None or not steps or chunk)
        }
        if isinstance(chunk, GameChunk):
            slow = tuple((new[w] if w in new else state[w][key]).numpy() for w in weights)
            chunk = replace(chunk, backtrack=Backtrack(self.period, self.alpha, steps), slow=slow)
            result = taken = self.optimizer.step(chunk=chunk)  # type: ignore[call-overload]
        else:
            result, taken = self.optimizer.step(closure, **options), 1
        for weight, start in new.items():
            if state.get(weight) or weight.grad is not None:
                state[weight][key] = start
        if isinstance(inner := unwrap(self), RuleOptimizer) and _has_not_stepped(inner):
            return result
        self.param_groups[0][self._steps_key] = steps + taken
        if not isinstance(chunk, GameChunk) and (steps + 1) % self.period == 0:
            self._backtrack([weight for weight in weights if key in state.get(weight, ())])
        return result

    @torch.no_grad()
    def _backtrack(self, fast: list[Tensor]) -> None:
        if not fast:
            return
        slow = [self.state[weight][self._slow_key] for weight in fast]
        torch._foreach_lerp_(slow, fast, self.alpha)
        torch._foreach_copy_(fast, slow)
        if any(map(constraint_of, self.param_groups)):  # the first slow weights may lie outside
            make_feasible(self.param_groups)
            torch._foreach_copy_(slow, fast)

    def add_param_group(self, param_group: Group) -> None:
        self.optimizer.add_param_group(param_group)

    def zero_grad(self, set_to_none: bool = True) -> None:
        self.optimizer.zero_grad(set_to_none)

    def state_dict(self) -> dict[str, Any]:
        return self.optimizer.state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.optimizer.load_state_dict(state_dict)
        self._migrate(**state_dict.get("lookahead", {}))

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("optimizer", "period", "alpha")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.optimizer: torch.optim.Optimizer = state["optimizer"]
        self.period, self.alpha = state["period"], state["alpha"]
        super().__setstate__({})  # the hooks, which `__init__` would set up with groups of its own
        self._depth: int = getattr(self.optimizer, "_depth", 0) + 1  # Lookaheads can be nested
        self._slow_key, self._steps_key = (f"lookahead{self._depth}_{k}" for k in ("slow", "steps"))
        self._migrate(state.get("_slow"), state.get("_steps", 0))

    def _migrate(self, slow: list[Tensor] | None = None, steps: int = 0) -> None:
        """Take in what the first release stored beside the inner optimizer's state."""
        self.param_groups[0].setdefault(self._steps_key, steps)
        for weight, stored in zip(self._weights(), slow or (), strict=False):
            value = torch.empty_like(weight).copy_(stored)
            if self.state.get(weight) or (weight.requires_grad and not torch.equal(value, weight)):
                self.state[weight][self._slow_key] = value


def _has_not_stepped(optimizer: RuleOptimizer) -> bool:
    """As after a step that only made the state."""
    return not any(state.get("step") for state in optimizer.state.values())


def looking_ahead(
    params: Any, optimizer: Callable[[Any], torch.optim.Optimizer], period: int, alpha: float
) -> Lookahead:
    """Lookahead around a new `optimizer`, for callers that take a function of the parameters."""
    return Lookahead(optimizer(params), period, alpha)


def unwrap(optimizer: torch.optim.Optimizer) -> torch.optim.Optimizer:
    """The optimizer inside a `Lookahead`; any other one as it is."""
    return optimizer.optimizer if isinstance(optimizer, Lookahead) else optimizer


def refuse_constraints(optimizer: torch.optim.Optimizer) -> None:
    """Raise `ValueError` if a group is constrained, for an optimizer that is not one of ours."""
    if any(map(constraint_of, optimizer.param_groups)):
        raise ValueError(
            f"{type(optimizer).__name__} would ignore bounds and simplex. Use one of twinstep's "
            "optimizers for games, such as Adam3."
        )
