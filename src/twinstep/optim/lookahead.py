"""Lookahead-minmax (Chavdarova et al. 2021), around any optimizer."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from twinstep.checks import in_range, whole
from twinstep.loops.game import Backtrack, GameChunk


class Lookahead(torch.optim.Optimizer):
    """Every `period` steps, for all players together: slow += α(fast − slow), then fast = slow.

    It shares the parameter groups and the state of `optimizer`, and passes `step`'s arguments on.
    """

    players = 2

    def __init__(
        self, optimizer: torch.optim.Optimizer, period: int = 5, alpha: float = 0.5
    ) -> None:
        self.optimizer = optimizer
        self.period, self.alpha = whole("period", period), in_range("alpha", alpha, 0, 1, "(]")
        self._slow: list[Tensor] = []
        self._steps = 0
        super().__init__(optimizer.param_groups, optimizer.defaults)
        self._share()

    def _share(self) -> None:
        self.param_groups, self.state = self.optimizer.param_groups, self.optimizer.state

    def _weights(self) -> list[Tensor]:
        return [param.detach() for group in self.param_groups for param in group["params"]]

    def step(self, closure: Any = None, **options: Any) -> Any:
        fast = self._weights()
        self._slow += [weight.clone() for weight in fast[len(self._slow) :]]
        if isinstance(chunk := options.get("chunk"), GameChunk):
            backtrack = Backtrack(self.period, self.alpha, self._steps)
            slow = tuple(weight.numpy() for weight in self._slow)
            taken = self.optimizer.step(chunk=replace(chunk, backtrack=backtrack, slow=slow))  # type: ignore[call-overload]
            self._steps += taken
            return taken
        loss = self.optimizer.step(closure, **options)
        self._steps += 1
        if self._steps % self.period == 0:
            torch._foreach_lerp_(self._slow, fast, self.alpha)
            torch._foreach_copy_(fast, self._slow)
        return loss

    def state_dict(self) -> dict[str, Any]:
        return self.optimizer.state_dict() | {
            "lookahead": {"slow": self._slow, "steps": self._steps}
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.optimizer.load_state_dict(state_dict)
        self._share()
        own = state_dict["lookahead"]
        pairs = zip(self._weights(), own["slow"], strict=False)
        self._slow = [torch.empty_like(weight).copy_(slow) for weight, slow in pairs]
        self._steps = own["steps"]

    def __getstate__(self) -> dict[str, Any]:
        own = "optimizer", "period", "alpha", "_slow", "_steps"
        return super().__getstate__() | {name: getattr(self, name) for name in own}


def looking_ahead(
    params: Any, optimizer: Callable[[Any], torch.optim.Optimizer], period: int, alpha: float
) -> Lookahead:
    """Lookahead around a new `optimizer`, for callers that take a function of the parameters."""
    return Lookahead(optimizer(params), period, alpha)


def unwrap(optimizer: torch.optim.Optimizer) -> torch.optim.Optimizer:
    """The optimizer inside a `Lookahead`; any other one as it is."""
    return optimizer.optimizer if isinstance(optimizer, Lookahead) else optimizer
