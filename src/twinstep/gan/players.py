"""Evaluating any generator and critic."""

from typing import Protocol

import torch
from torch import Tensor, nn

from twinstep.gan.stock import is_stock

# No sample in a batch affects another's output.
_SEPARABLE = (
    nn.Sequential, nn.Linear, nn.Conv2d, nn.InstanceNorm2d, nn.ReLU, nn.LeakyReLU, nn.Flatten,
)  # fmt: skip


class Players(Protocol):
    @property
    def separable(self) -> bool:
        """Whether the critic is known to score each sample on its own."""

    def generate(self, latent: Tensor) -> Tensor: ...

    def score(self, samples: Tensor) -> Tensor: ...

    def score_and_slope(self, samples: Tensor) -> tuple[Tensor, Tensor]:
        """The scores and their gradients by the samples, differentiable by the critic's weights."""


def is_separable(critic: nn.Module) -> bool:
    return is_stock(critic, _SEPARABLE)


class PlainPlayers:
    """Any two networks, through autograd. Both get the `labels`, if there are any."""

    def __init__(
        self, generator: nn.Module, critic: nn.Module, real: Tensor, *labels: Tensor
    ) -> None:
        self._generator, self._critic = generator, critic
        self._shape, self._labels = real.shape, labels
        self.separable = is_separable(critic)

    def generate(self, latent: Tensor) -> Tensor:
        fake: Tensor = self._generator(latent, *self._labels)
        if fake.shape != self._shape:
            raise ValueError(
                f"the generator made a batch of shape {tuple(fake.shape)}, and the data's is "
                f"{tuple(self._shape)}"
            )
        return fake.to(latent.dtype)

    def score(self, samples: Tensor) -> Tensor:
        if not self.separable:  # other layers may call `view`, which channels-last maps refuse
            samples = samples.contiguous()
        scores: Tensor = self._critic(samples, *self._labels)
        if not scores.numel() == len(samples) == sum(scores.shape[:1]):
            raise ValueError(
                f"the critic must give one score for each of the {len(samples)} samples, as (n,) "
                f"or (n, 1), and gave shape {tuple(scores.shape)}"
            )
        return scores.flatten().to(samples.dtype)

    def score_and_slope(self, samples: Tensor) -> tuple[Tensor, Tensor]:
        samples = samples if samples.requires_grad else samples.detach().requires_grad_()
        scores = self.score(samples)
        return scores, torch.autograd.grad(scores.sum(), samples, create_graph=True)[0]
