"""Reading a parameter group's values."""

import inspect
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from twinstep.checks import in_range
from twinstep.rules.method import Floats

Group = dict[str, Any]

_ROUNDING = 1e-6  # of the rate that a scheduler began with


def number(name: str, value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    if value.numel() != 1:
        raise ValueError(f"{name} must be one number, got shape {tuple(value.shape)}")
    return value.item()


def learning_rate(group: Group) -> float:
    rate = number("lr", group["lr"])
    # A schedule that ends at 0 may round to just below it.
    if isinstance(rate, float) and rate < 0 and -rate < _ROUNDING * group.get("initial_lr", 0):
        return 0.0
    return in_range("lr", rate, 0)


def decay_rates(group: Group, count: int) -> Floats:
    betas = group["betas"]
    if not hasattr(betas, "__len__") or len(betas) != count:
        raise ValueError(f"betas must be {count} numbers, got {betas!r}")
    return tuple(in_range(f"betas[{i}]", number("betas", b), 0, 1) for i, b in enumerate(betas))


def plain(group: Group) -> Group:
    """Its values but the parameters, with NumPy's numbers and a config's lists as Python's own.

    `torch.load` refuses the others.
    """
    return {key: _plain(value) for key, value in group.items() if key != "params"}


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return (list if type(value) is list else tuple)(map(_plain, value))
    return value


def refuse_ignored(name: str, group: Group, own: Collection[str]) -> None:
    """Refuse another optimizer's option that is turned on. Other keys are the user's own notes."""
    for key in _options().intersection(group):
        if group[key] and (key not in own or key == "differentiable"):  # torch adds that default
            raise ValueError(f"{key}={group[key]!r} is not an option of {name}")


@cache
def _options() -> frozenset[str]:
    def family(kind: type) -> Iterator[type]:
        children: list[type] = kind.__subclasses__()
        for child in children:
            if child.__module__.startswith(("torch.optim.", "twinstep.optim.")):
                yield from (child, *family(child))

    kinds = family(torch.optim.Optimizer)
    names = {name for kind in kinds for name in inspect.signature(kind).parameters}
    return frozenset(names - {"params", "defaults", "optimizer", "period"})
