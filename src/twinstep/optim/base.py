"""What turns a `Method` into a `torch.optim` optimizer."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from twinstep.checks import in_range, positive
from twinstep.loops.chunk import Chunk, Clock
from twinstep.optim import backends, closures
from twinstep.optim.closures import Closure
from twinstep.optim.constraints import Constraint, Projection, constraint_of
from twinstep.optim.loading import check_loadable
from twinstep.optim.options import Group, decay_rates, learning_rate, number, plain, refuse_ignored
from twinstep.rules import Method
from twinstep.rules.method import Floats

__all__ = ["Closure", "Group", "RuleOptimizer", "decay_rates", "learning_rate"]

State = dict[str, Any]  # of one parameter

_ADDED = {"weight_decay", "bounds", "simplex"}

# Dynamo cannot trace numba. Unlike `torch.compiler.disable`, this does not import it.
untraced: Any = torch._disable_dynamo


class Cohort(NamedTuple):
    """What parameters must share to be updated together."""

    clock: Clock
    dtype: torch.dtype
    maximize: bool
    weight_decay: float
    constraint: Constraint | None


class RuleOptimizer(torch.optim.Optimizer):
    """An optimizer that runs `method`. A subclass names the method and reads its settings.

    It adds these keys of a parameter group to any method:

        weight_decay: Adds this times the parameter to the gradient, as `torch.optim.Adam` does.
        bounds: (low, high), each a number or None. Each element stays between them.
        simplex: Each parameter's last dimension stays at least 0, and sums to 1.

    The last two are for games. A subclass passes their defaults as keywords. If it has one of them
    in `defaults`, that is a setting of its own rule.
    """

    method: ClassVar[Method]
    players: ClassVar[int | None] = None  # 2 if it is for games, 1 if for regression
    needs_regressor: ClassVar[bool] = False  # as `step(regressor=phi)`
    # Keys that a stored group may lack, with the values that change nothing.
    optional: ClassVar[Group] = {"weight_decay": 0.0}
    torch_compile = False  # set it to fuse the step with `torch.compile`, which is for GPUs

    def __init__(self, params: ParamsT, defaults: Group, **added: Any) -> None:
        self._in_rule = defaults.keys() & _ADDED
        super().__init__(params, self._neutral() | plain(defaults | added))

    def settings(self, group: Group) -> Floats:
        """Check a parameter group's values, and order them as `method.gains` takes them."""
        raise NotImplementedError

    def initial(self, field: str, param: Tensor, group: Group) -> Tensor:
        """The first value of one field of the state."""
        return torch.zeros_like(param)

    def denominator(self, state: State, settings: Floats, updates: int) -> Tensor | None:
        """What an adaptive method divides each element's step by, after that many gradients.

        It is the metric in which a step is projected.
        """
        return None

    def add_param_group(self, param_group: Group) -> None:
        super().add_param_group(param_group)
        self.param_groups.pop()
        param_group.update(plain(param_group))
        self.settings(param_group)
        self._additions(param_group)
        self.param_groups.append(param_group)

    @untraced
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
        if closure is None and self._only_makes_state():
            return None
        return self._play(closure, 1 / positive("normalizer", number("normalizer", normalizer)))

    @property
    def gradients_per_step(self) -> int:
        return len(self.method.rules)

    @property
    def takes_chunks(self) -> bool:
        """Whether a compiled loop, which runs the bare rule, leaves out nothing that is asked."""
        return not any(any(self._additions(group)) for group in self.param_groups)

    def step_size(self, param: Tensor) -> Tensor:
        """The rate at which each element of `param` moves, after any adaptive scaling."""
        group = self._group_of(param)
        return torch.full_like(param, learning_rate(group)) / self._present_metric(param, group)

    def state_of(self, param: Tensor) -> State:
        """The state of `param`, made now if it has not stepped yet."""
        return self._state(param, self._group_of(param))

    # A step.

    def _play(self, closure: Closure | None, scale: float) -> Any:
        """The order of play: here, all groups move at once."""
        loss = self._evaluate(closure)
        cohorts, stages = self._cohorts(self.param_groups), len(self.method.rules)
        for stage in range(stages):
            if stage:
                self._evaluate(closure)
            for cohort, params in cohorts.items():
                self._apply(stage, cohort, params, scale, cohort.clock.step + 1)
        for cohort, params in cohorts.items():
            self._advance(params, cohort.clock, 1)
        return loss

    def _evaluate(self, closure: Closure | None) -> Any:
        if self.gradients_per_step <= 1:
            return closures.evaluate(closure)
        return closures.evaluate_one_of_several(closure, type(self).__name__)

    def _cohorts(self, groups: list[Group]) -> dict[Cohort, list[Tensor]]:
        """The parameters that have a gradient, gathered where one kernel call can serve them."""
        cohorts: dict[Cohort, list[Tensor]] = defaultdict(list)
        for group in groups:
            settings, additions = self.settings(group), self._additions(group)
            alike = defaultdict(list)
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
                alike[state["step"], state["last_lr"], dtype].append(param)
            for (step, last_lr, dtype), params in alike.items():
                cohorts[Cohort(Clock(settings, step, last_lr), dtype, *additions)] += params
        return cohorts

    def _additions(self, group: Group) -> tuple[bool, float, Constraint | None]:
        """Check what the group asks for beside the rule, and order it as a `Cohort` has it."""
        refuse_ignored(type(self).__name__, group, self.defaults)
        if self._in_rule:
            group = {key: value for key, value in group.items() if key not in self._in_rule}
        decay = group.get("weight_decay", 0.0)
        decay = in_range("weight_decay", number("weight_decay", decay), 0)
        return group.get("maximize", False), decay, constraint_of(group)

    def _apply(
        self, stage: int, cohort: Cohort, params: list[Tensor], scale: float, step: int
    ) -> None:
        tensors, sign = [self._fields(param) for param in params], -1 if cohort.maximize else 1
        if cohort.weight_decay:
            tensors = backends.decayed(tensors, sign * cohort.weight_decay)
        if cohort.constraint is None:
            self._apply_rule(stage, cohort.clock, tensors, sign * scale, step)
        else:
            with torch.no_grad():
                self._apply_within(stage, cohort, tensors, sign * scale, step)
        torch.clear_autocast_cache()  # it holds copies of the weights as they were

    def _apply_rule(
        self, stage: int, clock: Clock, tensors: list[backends.Fields], scale: float, step: int
    ) -> None:
        gains = self.method.gains(clock.settings, step, clock.last_lr)
        apply = backends.apply_compiled if self.torch_compile else backends.apply
        apply(self.method, stage, tensors, scale, gains)

    def _apply_within(
        self, stage: int, cohort: Cohort, tensors: list[backends.Fields], scale: float, step: int
    ) -> None:
        """Apply the rule, and keep the parameters in the cohort's set."""
        self._apply_rule(stage, cohort.clock, tensors, scale, step)
        params = [fields[0] for fields in tensors]
        updates = (step - 1) * len(self.method.rules) + stage + 1
        self._projection(cohort, params, updates)(params)

    def _projection(self, cohort: Cohort, params: list[Tensor], updates: int) -> Projection:
        assert cohort.constraint is not None
        metrics = (self._metric(param, cohort.clock.settings, updates) for param in params)
        return cohort.constraint.projection(metrics)

    def _metric(self, param: Tensor, settings: Floats, updates: int) -> Tensor:
        denominator = self.denominator(self.state[param], settings, updates)
        return torch.ones_like(param) if denominator is None else denominator

    def _present_metric(self, param: Tensor, group: Group) -> Tensor:
        updates = self._state(param, group)["step"] * group.get("turns", len(self.method.rules))
        return self._metric(param, self.settings(group), max(updates, 1))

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
        if not self.takes_chunks:
            raise ValueError("a compiled loop has no maximize, weight_decay, bounds or simplex")
        clocks, params, players = [], [], []
        for param, group in self._members():
            state = self._state(param, group)
            clocks.append(Clock(self.settings(group), state["step"], state["last_lr"]))
            params.append(param)
            fields = (param, *(state[field] for field in self.method.state))
            players.append(tuple(field.detach().numpy() for field in fields))
        steps = chunk.run(self.method, clocks, players)
        for param, clock in zip(params, clocks, strict=True):
            self._advance([param], clock, steps)
        return steps

    # The state.

    def _members(self) -> Iterator[tuple[Tensor, Group]]:
        return ((param, group) for group in self.param_groups for param in group["params"])

    def _group_of(self, param: Tensor) -> Group:
        for member, group in self._members():
            if member is param:
                return group
        raise ValueError("this optimizer does not hold that parameter")

    def _state(self, param: Tensor, group: Group) -> State:
        state: State = self.state[param]
        if "step" not in state:
            state.update(self._first_state(param.detach(), group))
        return state

    def _first_state(self, start: Tensor, group: Group) -> State:
        fields = {field: self.initial(field, start, group) for field in self.method.state}
        return fields | {"step": 0, "last_lr": 0.0}

    def _only_makes_state(self) -> bool:
        """`torch.distributed.checkpoint` asks for the state by a first step at rate 0, with
        gradients of 0 and no closure. If this is that step, make the state and move nothing."""
        if self.state or any(group.get("lr", 0) != 0 for group in self.param_groups):
            return False
        asked = [(param, group) for param, group in self._members() if param.grad is not None]
        if not asked or any(param.grad.any() for param, _ in asked):  # type: ignore[union-attr]
            return False
        for param, group in asked:
            self._state(param, group)
        return True

    def _neutral(self) -> Group:
        return self.optional | ({} if self.players == 1 else {"bounds": None, "simplex": False})

    def state_dict(self) -> dict[str, Any]:
        stored = super().state_dict()
        for group in stored["param_groups"]:
            group.update(plain(group))  # a scheduler may have written NumPy's numbers
        return stored

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {
            "torch_compile": self.torch_compile,
            "_in_rule": self._in_rule,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        """`load_state_dict` ends here too, without `defaults`. Nothing has changed before."""
        neutral, groups = self._neutral(), state["param_groups"]
        if "defaults" in state:
            state.setdefault("_in_rule", state["defaults"].keys() & _ADDED)
            for group in state["defaults"], *groups:
                group.update(neutral | group)
        else:
            for present, group in zip(self.param_groups, groups, strict=True):
                group.update({key: present[key] for key in neutral} | plain(group))
            check_loadable(self, groups, state["state"])
        super().__setstate__(state)
