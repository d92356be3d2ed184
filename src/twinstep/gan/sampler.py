"""Drawing images from a trained generator."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.dropout import _DropoutNd

from twinstep.checks import whole
from twinstep.data import randomness
from twinstep.data.seeding import Seeder

ITERATES = ("z", "x", "average")

_BLOCK = 128  # images made at once
_CALIBRATION_BLOCKS = 8
_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly over the unit interval


def latents(seed: int, purpose: str, start: int, stop: int, size: int) -> Tensor:
    """Standard normal inputs number `start` to `stop`, in float64."""
    keys = randomness.keys(seed, f"latent {purpose}")
    return torch.from_numpy(randomness.normal(keys, start * size, stop * size)).view(-1, size)


def frozen_copy(network: nn.Module) -> nn.Module:
    # torch's older spectral and weight norms leave results on a layer, which deepcopy refuses.
    held = (value for layer in network.modules() for value in vars(layer).values())
    results: dict[int, Any] = {
        id(t): t.detach().clone() for t in held if isinstance(t, Tensor) and not t.is_leaf
    }
    for layer in network.modules():  # a hook may belong to a profiler or a callback
        for hook in (*layer._forward_pre_hooks.values(), *layer._forward_hooks.values()):
            if not isinstance(getattr(hook, "__self__", None), nn.Module):
                results[id(hook)] = hook
    return copy.deepcopy(network, results).requires_grad_(False)


class Sampler(nn.Module):
    """A frozen generator. Calling it maps latents, shaped (n, `latent`), to images in [−1, 1].

    It takes `network` over, and measures its BatchNorm statistics afresh: the running ones belong
    to earlier weights, or for an average to no weights at all.

    Args:
        class_counts: How often training met each label, for a generator that takes labels.
    """

    def __init__(self, network: nn.Module, latent: int, class_counts: Tensor | None) -> None:
        super().__init__()
        self.network, self.latent = network.train(), latent
        self.classes = None if class_counts is None else len(class_counts)
        if class_counts is not None:
            counts = class_counts.cpu().numpy() + 1e-9
            self._bounds = counts.cumsum()[:-1] / counts.sum()
        for layer in network.modules():
            if isinstance(layer, _BatchNorm):
                layer.reset_running_stats()
                layer.momentum = None
            elif isinstance(layer, _DropoutNd):
                layer.eval()
        for block in range(_CALIBRATION_BLOCKS):
            self._block(0, "calibration", block * _BLOCK, None, as_trained=True)
        self.eval()
        self._kept: dict[tuple[Any, ...], Tensor] = {}

    def forward(self, latent: Tensor, labels: Tensor | None = None) -> Tensor:
        if (labels is None) != (self.classes is None):
            raise ValueError(f"this generator takes {'' if self.classes else 'no '}labels")
        weight = next(self.parameters())
        inputs = [latent.to(weight.dtype).to(weight.device).flatten(1)]
        inputs += [] if labels is None else [torch.as_tensor(labels).to(weight.device)]
        with torch.autocast(weight.device.type, enabled=False):
            return self.network(*inputs)  # type: ignore[no-any-return]

    def images(
        self,
        start: int,
        stop: int,
        seed: int = 0,
        label: int | None = None,
        as_trained: bool = False,
    ) -> Tensor:
        """Images number `start` to `stop` of `seed`, as uint8 (n, channels, height, width).

        An image is always made in the same block, so its bits do not depend on the range asked for.

        Args:
            label: The class of them all. By default they take the classes in turn.
            as_trained: Give each class the share that it had in training instead.
        """
        if not 0 <= start < stop:
            raise ValueError(f"images needs 0 <= start < stop, got {start} and {stop}")
        if label is not None and whole("label", label, least=0) >= (self.classes or 0):
            raise ValueError(f"there is no label {label}: the run has {self.classes or 0} classes")
        parts = []
        for first in range(start - start % _BLOCK, stop, _BLOCK):
            if (key := (seed, "samples", first, label, as_trained)) not in self._kept:
                self._kept = {key: ((self._block(*key) + 1) * 127.5).round().clamp(0, 255).byte()}
            parts.append(self._kept[key][max(start - first, 0) : stop - first])
        return torch.cat(parts)

    def _block(
        self, seed: int, purpose: str, first: int, label: int | None, as_trained: bool
    ) -> Tensor:
        inputs, numbers = (
            [latents(seed, purpose, first, first + _BLOCK, self.latent)],
            np.arange(_BLOCK) + first,
        )
        if label is not None:
            inputs.append(torch.full((_BLOCK,), label))
        elif self.classes and as_trained:
            inputs.append(
                torch.from_numpy(self._bounds.searchsorted(numbers * _GOLDEN % 1, "right"))
            )
        elif self.classes:
            inputs.append(torch.from_numpy(numbers % self.classes))
        with Seeder(seed, purpose, next(self.parameters()).device).at(first):  # for noise layers
            return self(*inputs)  # type: ignore[no-any-return]
