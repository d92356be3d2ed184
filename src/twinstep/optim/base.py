"""What turns a `Method` into a `torch.optim` optimizer."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from twinstep.checks import in_range, positive
from twinstep.loops.chunk import Chunk, Clock
from twinstep.optim import backends
from twinstep.rules import Method
from twinstep.rules.method import Floats

Group = dict[str, Any]
Closure = Callable[[], Any]


class Cohort(NamedTuple):
    """What parameters must share to be updated together."""

    clock: Clock
    maximize: bool
    dtype: torch.dtype


class RuleOptimizer(torch.optim.Optimizer):
    """An optimizer that runs `method`. A subclass names the method and reads its settings."""

    method: ClassVar[Method]
    players: ClassVar[int | None] = None  # 2 if it is for games, 1 if for regression
    needs_regressor: ClassVar[bool] = False  # as `step(regressor=phi)`
    torch_compile = False  # set it to fuse the step with `torch.compile`, which is for GPUs

    def settings(self, group: Group) -> Floats:
        """Check a parameter group's values, and order them as `method.gains` takes them."""
        raise NotImplementedError

    def initial(self, field: str, param: Tensor, group: Group) -> Tensor:
        """The first value of one field of the state."""
        return torch.zeros_like(param)

    def add_param_group(self, param_group: Group) -> None:
        self.settings({**self.defaults, **param_group})
        super().add_param_group(param_group)

    def step(
        self,
        closure: Closure | None = None,
        *,
        normalizer: float | Tensor = 1.0,
        chunk: Chunk | None = None,
    ) -> Any:
        """Take one step, and return the closure's loss at the point where it began.

        Args:
            closure: Clears the gradients, computes the loss, calls `backward` and returns the
                loss. Methods that take two gradients a step need it.
            normalizer: Divides the gradients. For the tuner and NLMS on a regressor φ it is
                1 + ‖φ‖². The default, 1, suits a loss whose curvature is already at most 1.
            chunk: Take all of this chunk's steps in a compiled loop, and return their number.
        """
        if chunk is not None:
            return self._run(chunk)
        return self._play(closure, 1 / positive("normalizer", _number("normalizer", normalizer)))

    @property
    def gradients_per_step(self) -> int:
        return len(self.method.rules)

    def step_size(self, param: Tensor) -> Tensor:
        """The rate at which each element of `param` moves, after any adaptive scaling."""
        return torch.full_like(param, learning_rate(self._group_of(param)))

    def _play(self, closure: Closure | None, scale: float) -> Any:
        """The order of play: here, all groups move at once."""
        loss = self._evaluate(closure)
        cohorts = self._cohorts(self.param_groups)
        for stage in range(len(self.method.rules)):
            if stage:
                self._evaluate(closure)
            for cohort, params in cohorts.items():
                self._apply(stage, cohort, params, scale, cohort.clock.step + 1)
        for cohort, params in cohorts.items():
            self._advance(params, cohort.clock, 1)
        return loss

    def _apply(
        self, stage: int, cohort: Cohort, params: list[Tensor], scale: float, step: int
    ) -> None:
        gains = self.method.gains(cohort.clock.settings, step, cohort.clock.last_lr)
        apply = backends.apply_compiled if self.torch_compile else backends.apply
        tensors = [self._fields(param) for param in params]
        apply(self.method, stage, tensors, -scale if cohort.maximize else scale, gains)

    def state_of(self, param: Tensor) -> dict[str, Any]:
        """The state of `param`, made now if it has not stepped yet."""
        return self._state(param, self._group_of(param))

    def _group_of(self, param: Tensor) -> Group:
        for group in self.param_groups:
            if any(param is member for member in group["params"]):
                return group
        raise ValueError("this optimizer does not hold that parameter")

    def _state(self, param: Tensor, group: Group) -> dict[str, Any]:
        state: dict[str, Any] = self.state[param]
        if not state:
            start = param.detach()
            state.update({field: self.initial(field, start, group) for field in self.method.state})
            state.update(step=0, last_lr=0.0)
        return state

    def _evaluate(self, closure: Closure | None) -> Any:
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        # Lightning passes a closure that does nothing when the caller gave none.
        if loss is None and self.gradients_per_step > 1:
            raise ValueError(
                f"{type(self).__name__} takes several gradients a step, so step() needs a closure "
                "that clears the gradients, computes the loss, calls backward() and returns it"
            )
        return loss

    def _cohorts(self, groups: list[Group]) -> dict[Cohort, list[Tensor]]:
        """The parameters that have a gradient, gathered where one kernel call can serve them."""
        cohorts = defaultdict(list)
        for group in groups:
            values = self.settings(group)
            for param in group["params"]:
                if (grad := param.grad) is None:
                    continue
                if grad.layout is not torch.strided:
                    raise ValueError(f"{type(self).__name__} does not take sparse gradients")
                if (dtype := param.dtype) is not torch.float32 and dtype is not torch.float64:
                    raise ValueError(
                        f"{type(self).__name__} takes float32 or float64 parameters, got {dtype}. "
                        "For mixed precision, keep float32 parameters and use torch.autocast."
                    )
                state = self._state(param, group)
                key = values, state["step"], state["last_lr"], group["maximize"], dtype
                cohorts[key].append(param)
        return {Cohort(Clock(*key[:3]), *key[3:]): params for key, params in cohorts.items()}

    def _fields(self, param: Tensor) -> backends.Fields:
        # A parameter that began a step finishes it, even if the second loss does not depend on it.
        grad, state = param.grad, self.state[param]
        grad = torch.zeros_like(param) if grad is None else grad
        return (param, grad, *map(state.__getitem__, self.method.state))

    def _advance(self, params: list[Tensor], clock: Clock, steps: int) -> None:
        for param in params:
            state = self.state[param]
            state["step"], state["last_lr"] = clock.step + steps, clock.settings[0]

    def _run(self, chunk: Chunk) -> int:
        clocks, params, players = [], [], []
        for group in self.param_groups:
            for param in group["params"]:
                state = self._state(param, group)
                clocks.append(Clock(self.settings(group), state["step"], state["last_lr"]))
                params.append(param)
                fields = (param, *(state[field] for field in self.method.state))
                players.append(tuple(field.detach().numpy() for field in fields))
        steps = chunk.run(self.method, clocks, players)
        for param, clock in zip(params, clocks, strict=True):
            self._advance([param], clock, steps)
        return steps


def _number(name: str, value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    if value.numel() != 1:
        raise ValueError(f"{name} must be one number, got shape {tuple(value.shape)}")
    return value.item()


def learning_rate(group: Group) -> float:
    return in_range("lr", _number("lr", group["lr"]), 0)


def decay_rates(group: Group, count: int) -> Floats:
    betas = group["betas"]
    if not hasattr(betas, "__len__") or len(betas) != count:
        raise ValueError(f"betas must be {count} numbers, got {betas!r}")
    return tuple(in_range(f"betas[{i}]", _number("betas", b), 0, 1) for i, b in enumerate(betas))
