"""Whether a stored state is an optimizer's own."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from torch import Tensor

from twinstep import rules
from twinstep.optim.options import Group

if TYPE_CHECKING:
    from twinstep.optim.base import RuleOptimizer

_METHODS = [method for method in vars(rules).values() if isinstance(method, rules.Method)]
_FIELDS = {field for method in _METHODS for field in method.state}


def check_loadable(
    optimizer: "RuleOptimizer", groups: list[Group], states: Mapping[Tensor, Any]
) -> None:
    """Raise `ValueError` unless `optimizer` could step on with those groups and states."""
    try:
        for group in groups:
            if missing := optimizer.defaults.keys() - group.keys() - {"differentiable"}:
                raise ValueError(f"its groups have no {', '.join(sorted(missing))}")
            optimizer.settings(group)
            optimizer._additions(group)
            for param in group["params"]:
                if state := states.get(param):
                    _check_state(optimizer.method, param, state)
    except ValueError as error:
        name = type(optimizer).__name__
        raise ValueError(f"{name} cannot load this state: {error}") from None


def _check_state(method: rules.Method, param: Tensor, state: Mapping[str, Any]) -> None:
    own = {*method.state, "step", "last_lr"}
    if state.keys() & (own | _FIELDS) != own:
        raise ValueError(
            f"it is another optimizer's, with {', '.join(sorted(state))} in place of "
            f"{', '.join(sorted(own))}"
        )
    for field in method.state:
        if (shape := state[field].shape)[: param.ndim] != param.shape:
            raise ValueError(
                f"its {field} has shape {tuple(shape)}, and the parameter {tuple(param.shape)}"
            )
