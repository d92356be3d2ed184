"""Two players' parameter groups, and their gradients over several ranks."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from twinstep.checks import in_range


def two_players(
    first: Sequence[Tensor], second: Sequence[Tensor], critic_lr: float | None
) -> list[dict[str, Any]]:
    """The generator's group, then the critic's, which may have a rate of its own."""
    own = {} if critic_lr is None else {"lr": in_range("critic_lr", critic_lr, 0)}
    return [{"params": first}, {"params": second, **own}]


def average_over_ranks(tensors: Sequence[Tensor], layouts: Sequence[Tensor]) -> list[Tensor]:
    """Each mean lies in memory as its tensor in `layouts` does, as a view of one buffer."""
    orders = [like.dim_order() for like in layouts]
    turned = [tensor.permute(order) for tensor, order in zip(tensors, orders, strict=True)]
    flat = torch.cat([tensor.reshape(-1) for tensor in turned])
    dist.all_reduce(flat)
    flat /= dist.get_world_size()
    parts = zip(flat.split([tensor.numel() for tensor in turned]), turned, orders, strict=True)
    return [part.view(like.shape).movedim(tuple(range(len(o))), o) for part, like, o in parts]
