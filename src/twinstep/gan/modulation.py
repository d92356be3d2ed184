"""Self-modulation (Chen et al. 2019): the latent steers every hidden map."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn


class Modulation(nn.Module):
    """Scales and shifts each channel of a map, by amounts that are linear in the latent."""

    def __init__(self, latent: int, channels: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(0.02 * torch.randn(latent, 2 * channels))

    def forward(self, x: Tensor, latent: Tensor) -> Tensor:
        scale, shift = (latent @ self.weight)[:, :, None, None].chunk(2, 1)
        return torch.addcmul(shift, x, 1 + scale)


class Modulated(nn.Sequential):
    """A sequence that also hands its input to each `Modulation` in it."""

    def forward(self, latent: Tensor) -> Tensor:
        return through(self, latent, latent)


def through(layers: Iterable[nn.Module], x: Tensor, latent: Tensor) -> Tensor:
    for layer in layers:
        x = layer(x, latent) if isinstance(layer, Modulation) else layer(x)
    return x
