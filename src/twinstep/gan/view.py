"""Showing the critic real and generated images through the same differentiable filter."""

from collections.abc import Callable

import torch.nn.functional as F
from torch import Tensor

from twinstep.gan.players import Players


def sharpened(images: Tensor, amount: float) -> Tensor:
    """Adds `amount` times each pixel's difference from the mean of the 3×3 around it.

    A photograph's fine detail is faint beside its broad colours, so a critic is slow to heed it.
    No two images give the same result, so the generator's goal stays the same.
    """
    channels = images.shape[1]
    kernel = F.pad(images.new_full((channels, 1, 1, 1), 1 + amount), [1] * 4) - amount / 9
    return F.conv2d(images, kernel, padding=1, groups=channels).to(images.dtype)


class Viewed:
    """`players`, whose generator's images pass through `view`."""

    def __init__(self, players: Players, view: Callable[[Tensor], Tensor]) -> None:
        self._players, self._view, self.separable = players, view, players.separable
        self.score, self.score_and_slope = players.score, players.score_and_slope

    def generate(self, latent: Tensor) -> Tensor:
        return self._view(self._players.generate(latent))
