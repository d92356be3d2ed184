"""Applying a rule to tensors: one fused pass over CPU memory, a few launches elsewhere."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from twinstep.loops.fused import fused_step
from twinstep.optim.foreach import Many
from twinstep.optim.threads import use_threads
from twinstep.rules import Method
from twinstep.rules.method import Floats, Rule, Values

Fields = Sequence[Tensor]  # one parameter's point, gradient and state

_PLAIN = (Tensor, torch.nn.Parameter)
_NUMPY = {torch.float32: np.float32, torch.float64: np.float64}
_ELEMENTS_PER_THREAD = 16_384  # fewer do not repay waking a thread


def apply(method: Method, stage: int, tensors: list[Fields], scale: float, gains: Floats) -> None:
    """Apply rule number `stage`, in place, to parameters that share a dtype and their gains."""
    table: list[int] = []
    fused: list[Fields] = []  # keeps any rearranged gradient alive until the kernel has run
    others = defaultdict(list)
    for fields in tensors:
        point = fields[0]
        if point.is_cpu and type(point) in _PLAIN and (aligned := _aligned(fields)):
            fused.append(aligned)
            table.append(point.numel())
            table += map(Tensor.data_ptr, aligned)
        else:
            others[point.device, type(point.data)].append(fields)
    for alike in others.values():
        _apply_to_many(method.rules[stage], alike, scale, gains)
    if fused:
        rows = np.array(table, np.int64).reshape(len(fused), -1)
        scalars = np.array((scale, *gains), _NUMPY[fused[0][0].dtype])
        shares = min(torch.get_num_threads(), sum(table[:: rows.shape[1]]) // _ELEMENTS_PER_THREAD)
        shares = use_threads(shares) if shares > 1 else 1
        fused_step(method, stage, len(gains), shares > 1)(rows, scalars, shares)
        # Autograd must learn that the weights changed, as after any in-place operation.
        torch.autograd.graph.increment_version([fields[0] for fields in fused])


@torch.no_grad()
def apply_compiled(
    method: Method, stage: int, tensors: list[Fields], scale: float, gains: Floats
) -> None:
    """As `apply`, through `torch.compile`. The gains are a tensor, so new ones compile nothing."""
    values, by_device = torch.tensor((scale, *gains), dtype=tensors[0][0].dtype), defaultdict(list)
    for fields in tensors:
        by_device[fields[0].device].append(fields)
    for device, alike in by_device.items():
        layout = device, values.dtype, *[fields[0].shape for fields in alike]
        scalars = values.to(device, non_blocking=device.type == "cuda")
        _compiled(method.rules[stage], layout)(alike, scalars)


@torch.no_grad()
def decayed(tensors: list[Fields], factor: float) -> list[Fields]:
    """With `factor` times each point added to a copy of its gradient."""
    points, grads = [fields[0] for fields in tensors], [fields[1] for fields in tensors]
    sums = torch._foreach_add(grads, points, alpha=factor)
    return [(fields[0], grad, *fields[2:]) for fields, grad in zip(tensors, sums, strict=True)]


@cache
def _compiled(rule: Rule, layout: Hashable) -> Callable[[list[Fields], Tensor], None]:
    def step(tensors: list[Fields], scalars: Tensor) -> None:
        scale, *gains = scalars.unbind()
        for fields in tensors:
            _apply_to_tensors(rule, fields, scale, tuple(gains))

    # Dynamo limits the variants of one code object, so each rule and layout gets its own.
    step.__code__ = step.__code__.replace(co_name=rule.__name__)
    return torch.compile(step, fullgraph=True, dynamic=False)


@torch.no_grad()
def _apply_to_many(rule: Rule, tensors: list[Fields], scale: float, gains: Floats) -> None:
    points, grads, *state = map(list, zip(*tensors, strict=True))
    moved, new = rule(Many(points), scale * Many(grads), tuple(map(Many, state)), gains)
    # Results are worked out before any is stored, and a field that is handed back as another one is
    # copied, since the copies of one launch have no order.
    results, held = [value.tensors for value in (*new, moved)], {id(field[0]) for field in state}
    results = [torch._foreach_mul(r, 1.0) if id(r[0]) in held else r for r in results]
    if new:
        torch._foreach_copy_(list(chain(*state[: len(new)])), list(chain(*results[:-1])))
    if results[-1][0] is not points[0]:
        torch._foreach_copy_(points, results[-1])


@torch.no_grad()
def _apply_to_tensors(rule: Rule, fields: Fields, scale: Tensor, gains: Values) -> None:
    point, grad, *state = fields
    moved, new = rule(point, scale * grad, tuple(state), gains)
    # State first: a rule may hand back the point itself as a field of it.
    for old, value in zip(state, new, strict=False):
        old.copy_(value)
    point.copy_(moved)


def _aligned(fields: Fields) -> Fields | None:
    """`fields`, if the same offset in each one's memory is the same element, with no gaps."""
    point, grad = fields[0], fields[1]
    shape, strides, dtype = point.shape, point.stride(), point.dtype
    if not point.is_contiguous() and torch.empty_like(point, device="meta").stride() != strides:
        return None
    for field in fields[2:]:
        if field.stride() != strides or field.shape != shape or field.dtype is not dtype:
            return None
        if not field.is_cpu:
            return None
    if grad.stride() != strides or grad.shape != shape or grad.dtype is not dtype:
        return (point, torch.empty_like(point).copy_(grad), *fields[2:])
    return fields
