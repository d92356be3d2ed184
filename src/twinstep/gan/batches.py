"""From a loader's batch to samples in [−1, 1] and their labels."""

from typing import Any

import torch
from torch import Tensor

from twinstep.data.images import OVERSHOOT


def split(batch: Any, classes: int | None) -> tuple[Tensor, ...]:
    """The samples, and with `classes` their labels."""
    parts = tuple(batch) if isinstance(batch, tuple | list) else (batch,)
    if classes and len(parts) < 2:
        raise ValueError(f"classes={classes} needs batches of (images, labels)")
    parts = parts[: 2 if classes else 1]
    if not all(isinstance(part, Tensor) for part in parts):
        found = ", ".join(type(part).__name__ for part in parts)
        raise ValueError(f"a batch must be a tensor of images, or (images, labels); got {found}")
    return parts


def is_centred(samples: Tensor, so_far: bool | None) -> bool:
    """Whether floats are to be taken as they are, rather than as images in [0, 1].

    The first batch decides: they are, if it has clearly negative values or is not of images.
    """
    if so_far or samples.ndim != 4:
        return True
    low, high = map(float, samples.aminmax())
    if low < -OVERSHOOT and so_far is None:
        return True
    if low < -OVERSHOOT or high > 1 + OVERSHOOT:
        raise ValueError(
            f"a batch has values from {low:.3g} to {high:.3g}. Images must all be uint8, or all "
            "floats in [0, 1], or floats in [−1, 1] with some below −0.25 in the first batch."
        )
    return False


def scaled(samples: Tensor, centred: bool | None, dtype: Any) -> Tensor:
    if samples.dtype is torch.uint8:
        return samples.to(dtype) / 127.5 - 1
    if not samples.is_floating_point():
        raise ValueError(f"images must be uint8 or floats, got {samples.dtype}")
    return samples.to(dtype) if centred else samples.to(dtype) * 2 - 1
