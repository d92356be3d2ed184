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


def average_over_ranks(tensors: Sequence[Tensor]) -> list[Tensor]:
    flat = torch.cat([tensor.reshape(-1) for tensor in tensors])
    dist.all_reduce(flat)
    flat /= dist.get_world_size()
    parts = zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True)
    return [torch.empty_like(tensor).copy_(part.view(tensor.shape)) for tensor, part in parts]
