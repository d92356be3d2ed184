"""What the critic is shown in place of an image.

Real and generated images are changed alike, and differentiably, so the samples do not take it on.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from twinstep.gan.players import Players


def saturated(images: Tensor, factor: Tensor | float) -> Tensor:
    """Each pixel's distance from grey is multiplied by `factor`."""
    return torch.lerp(images.mean(1, keepdim=True), images, factor)


def augmented(images: Tensor) -> Tensor:
    """Each image gets its own brightness, saturation, contrast and shift, and a square cut out.

    That keeps a critic from learning a small set by heart (Zhao et al. 2020).
    """
    count, _, height, width = images.shape
    draws = torch.rand(7, count, 1, 1, 1, dtype=images.dtype, device=images.device)
    brightness, saturation, contrast, down, across, top, left = draws
    x = saturated(images + (brightness - 0.5), 2 * saturation)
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


class Viewed:
    """`players`, whose generator's images pass through `view`."""

    def __init__(self, players: Players, view: Callable[[Tensor], Tensor]) -> None:
        self._players, self._view, self.separable = players, view, players.separable
        self.score, self.score_and_slope = players.score, players.score_and_slope

    def generate(self, latent: Tensor) -> Tensor:
        return self._view(self._players.generate(latent))
