"""Drawing images from a trained generator."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from twinstep.data import randomness

ITERATES = ("z", "x", "average")

_CALIBRATION_BATCHES, _CALIBRATION_SIZE = 8, 128


def latents(seed: int, purpose: str, start: int, stop: int, size: int) -> Tensor:
    """Standard normal inputs number `start` to `stop`, in float64."""
    values = randomness.normal(
        randomness.keys(seed, f"latent {purpose}"), start * size, stop * size
    )
    return torch.from_numpy(values).view(-1, size, 1, 1)


class Sampler(nn.Module):
    """A frozen generator. Calling it maps latents (n, latent, 1, 1) to images in [−1, 1].

    It takes `network` over, and measures its BatchNorm statistics afresh: the running ones belong
    to earlier weights, or for an average to no weights at all.
    """

    def __init__(self, network: nn.Sequential) -> None:
        super().__init__()
        self.network = network.requires_grad_(False).train()
        self.latent: int = network[0].in_channels  # type: ignore[assignment]
        for layer in network:
            if isinstance(layer, nn.BatchNorm2d):
                layer.reset_running_stats()
                layer.momentum = None
        for batch in range(_CALIBRATION_BATCHES):
            first = batch * _CALIBRATION_SIZE
            self(latents(0, "calibration", first, first + _CALIBRATION_SIZE, self.latent))
        self.eval()

    def forward(self, latent: Tensor) -> Tensor:
        weight = next(self.parameters())
        with torch.autocast(weight.device.type, enabled=False):
            return self.network(latent.to(weight.device, weight.dtype))  # type: ignore[no-any-return]

    def images(self, start: int, stop: int, seed: int = 0) -> Tensor:
        """Images number `start` to `stop` of `seed`, as uint8 (n, channels, size, size)."""
        made = self(latents(seed, "samples", start, stop, self.latent))
        return ((made + 1) * 127.5).round().clamp(0, 255).to(torch.uint8)


def save_grid(images: Tensor, path: Path, least_size: int = 64) -> None:
    """Write uint8 images as one near-square PNG, enlarging small ones without smoothing."""
    count, channels, size, _ = images.shape
    columns, zoom = int(np.ceil(np.sqrt(count))), max(least_size // size, 1)
    cell = size * zoom + 2
    sheet = Image.new("RGB", (columns * cell + 2, -(-count // columns) * cell + 2), "white")
    for i, pixels in enumerate(images.cpu().permute(0, 2, 3, 1).numpy()):
        tile = Image.fromarray(pixels[..., 0] if channels == 1 else pixels)
        tile = tile.resize((size * zoom, size * zoom), Image.Resampling.NEAREST)
        sheet.paste(tile, (i % columns * cell + 2, i // columns * cell + 2))
    path.parent.mkdir(parents=True, exist_ok=True)
    sheet.save(path)
