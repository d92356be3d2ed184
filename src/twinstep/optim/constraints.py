"""The sets that a parameter group can be kept in, and the projection onto each.

Every back end's step ends in these few tensor operations. None of them waits for a device.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from twinstep.checks import in_range

Bounds = tuple[float | None, float | None]
Projection = Callable[[list[Tensor]], None]  # in place

_LEAST_WEIGHT = 1e-20  # beside the largest, so that sums of their inverses fit in float32


@dataclass(frozen=True)
class Box:
    low: float
    high: float

    def projection(self, metrics: Iterable[Tensor]) -> Projection:
        """It is the same in any diagonal metric, so `metrics` is not read."""
        return self._clamp

    def _clamp(self, points: list[Tensor]) -> None:
        if self.low > -math.inf:
            torch._foreach_clamp_min_(points, self.low)
        if self.high < math.inf:
            torch._foreach_clamp_max_(points, self.high)


@dataclass(frozen=True)
class Simplex:
    """Along each parameter's last dimension, the elements are at least 0 and sum to 1."""

    def projection(self, metrics: Iterable[Tensor]) -> Projection:
        """To the point p that minimises Σ wᵢ(pᵢ − uᵢ)², where `metrics` has each parameter's w."""
        inverses = [(w.amax(-1, True) / w).clamp_(max=1 / _LEAST_WEIGHT) for w in metrics]
        return partial(_onto_simplices, inverses)


def _onto_simplices(inverses: list[Tensor], points: list[Tensor]) -> None:
    """pᵢ = max(0, uᵢ − τ/wᵢ). Those that stay above 0 are the first k by uᵢwᵢ. Each k gives a τ at
    which its own elements sum to 1, and the right one is the largest."""
    for point, inverse in zip(points, inverses, strict=True):
        order = (point / inverse).argsort(-1, True)
        excess = point.gather(-1, order).cumsum(-1).sub_(1)
        tau = excess.div_(inverse.gather(-1, order).cumsum(-1)).amax(-1, True)
        point.addcmul_(tau, inverse, value=-1).clamp_(min=0)


Constraint = Box | Simplex


def constraint_of(group: Mapping[str, Any]) -> Constraint | None:
    """What the group's `bounds` or `simplex` asks for."""
    bounds, simplex = group.get("bounds"), group.get("simplex", False)
    if simplex is False:
        return None if bounds is None else _box(bounds)
    if simplex is not True:
        raise ValueError(f"simplex must be True or False, got {simplex!r}")
    if bounds is not None:
        raise ValueError("bounds cannot be set together with simplex")
    for param in group["params"]:
        if not param.ndim or not param.shape[-1] or param.shape[-1] == 1 < param.numel():
            raise ValueError(
                "simplex makes each parameter's last dimension sum to 1, and that of shape "
                f"{tuple(param.shape)} leaves nothing to choose"
            )
    return Simplex()


def _box(bounds: Any) -> Box:
    if not isinstance(bounds, tuple | list) or len(bounds) != 2:
        raise ValueError(f"bounds must be (low, high), each a number or None, got {bounds!r}")
    low = -math.inf if bounds[0] is None else in_range("bounds[0]", bounds[0], -math.inf)
    high = math.inf if bounds[1] is None else in_range("bounds[1]", bounds[1], low, ends="[]")
    return Box(low, high)


@torch.no_grad()
def make_feasible(groups: Iterable[Mapping[str, Any]]) -> None:
    """Move each group's parameters to the nearest point of its set, in the plain metric."""
    for group in groups:
        if (constraint := constraint_of(group)) and group["params"]:
            constraint.projection(map(torch.ones_like, group["params"]))(group["params"])
