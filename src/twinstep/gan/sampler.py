"""Drawing images from a trained generator."""

import copy

import torch
from torch import Tensor, nn

from twinstep.checks import one_of
from twinstep.data import randomness
from twinstep.optim import Adam3

ITERATES = ("z", "x", "average")

_BLOCK = 128  # images made at once
_CALIBRATION_BLOCKS = 8


def latents(seed: int, purpose: str, start: int, stop: int, size: int) -> Tensor:
    """Standard normal inputs number `start` to `stop`, in float64."""
    keys = randomness.keys(seed, f"latent {purpose}")
    return torch.from_numpy(randomness.normal(keys, start * size, stop * size)).view(-1, size, 1, 1)


class Sampler(nn.Module):
    """A frozen generator. Calling it maps latents, shaped (n, `latent`), to images in [−1, 1].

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
        for inputs in latents(0, "calibration", 0, _CALIBRATION_BLOCKS * _BLOCK, self.latent).split(
            _BLOCK
        ):
            self(inputs)
        self.eval()
        self._kept: dict[tuple[int, int], Tensor] = {}

    def forward(self, latent: Tensor) -> Tensor:
        weight = next(self.parameters())
        with torch.autocast(weight.device.type, enabled=False):
            inputs = latent.to(weight.dtype).to(weight.device).reshape(len(latent), -1, 1, 1)
            return self.network(inputs)  # type: ignore[no-any-return]

    def images(self, start: int, stop: int, seed: int = 0) -> Tensor:
        """Images number `start` to `stop` of `seed`, as uint8 (n, channels, size, size).

        An image is always made in the same block, so its bits do not depend on the range asked for.
        """
        if not 0 <= start < stop:
            raise ValueError(f"images needs 0 <= start < stop, got {start} and {stop}")
        parts = []
        for first in range(start - start % _BLOCK, stop, _BLOCK):
            if (seed, first) not in self._kept:
                made = self(latents(seed, "samples", first, first + _BLOCK, self.latent))
                self._kept = {(seed, first): ((made + 1) * 127.5).round().clamp(0, 255).byte()}
            parts.append(self._kept[seed, first][max(start - first, 0) : stop - first])
        return torch.cat(parts)


def check_iterate(iterate: str, has_average: bool, has_x: bool) -> None:
    if one_of("eval.iterate", iterate, ITERATES) == "average" and not has_average:
        raise ValueError("the iterate `average` needs a run with model.ema_decay above 0")
    if iterate == "x" and not has_x:
        raise ValueError("the iterate `x` needs a run with optimizer=adam3")


@torch.no_grad()
def choose_iterate(
    iterate: str, generator: nn.Sequential, average: nn.Sequential | None, optimizer: object
) -> Sampler:
    check_iterate(iterate, average is not None, isinstance(optimizer, Adam3))
    network = copy.deepcopy(average if iterate == "average" and average else generator)
    if iterate == "x" and isinstance(optimizer, Adam3):
        for copied, weight in zip(network.parameters(), generator.parameters(), strict=True):
            copied.copy_(optimizer.x(weight))
    return Sampler(network)
