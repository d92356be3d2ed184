"""Differentiable augmentation (Zhao et al. 2020), which keeps a critic from learning a small set
by heart. Real and generated images both pass through it, so the samples do not take it on."""

import torch
from torch import Tensor


def augmented(images: Tensor) -> Tensor:
    """Each image gets its own brightness, saturation, contrast and shift, and a square cut out."""
    count, _, height, width = images.shape
    draws = torch.rand(7, count, 1, 1, 1, dtype=images.dtype, device=images.device)
    brightness, saturation, contrast, down, across, top, left = draws
    x = images + (brightness - 0.5)
    x = torch.lerp(x.mean(1, keepdim=True), x, 2 * saturation)
    x = torch.lerp(x.mean((1, 2, 3), keepdim=True), x, contrast + 0.5)
    rows, columns = (torch.arange(side, device=x.device) for side in (height, width))
    x = _shift(rows, down) @ x @ _shift(columns, across).mT
    cut = _covers(rows[:, None], top) & _covers(columns, left)
    return (x * ~cut).to(images.dtype).contiguous(memory_format=torch.channels_last)


def _shift(places: Tensor, draw: Tensor) -> Tensor:
    """The matrix that moves a side by up to an eighth, and leaves zeros behind."""
    most = len(places) // 8
    return (places[:, None] - places == (draw * (2 * most + 1)).floor() - most).to(draw.dtype)


def _covers(places: Tensor, draw: Tensor) -> Tensor:
    """Half of a side, centred anywhere on it."""
    return ((places + 0.5) / len(places) - draw).abs() < 0.25
