"""GAN losses, arranged so that one backward pass gives each player the gradient of its own.

A loss takes a batch and its penalty's weight. It returns the scalar to differentiate, and the
critic's loss, the generator's loss and the penalty, to log.
"""

from collections.abc import Callable
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor, nn

PARTS = ("critic_loss", "generator_loss", "penalty")


class Players(Protocol):
    """A way to evaluate a generator and a critic that treats each sample on its own."""

    def generate(self, latent: Tensor) -> Tensor: ...

    def score(self, samples: Tensor) -> Tensor: ...

    def score_and_slope(self, samples: Tensor) -> tuple[Tensor, Tensor]:
        """The scores and their gradients by the samples, differentiable by the critic's weights."""


class PlainPlayers:
    """Any two networks, through autograd."""

    def __init__(self, generator: nn.Module, critic: nn.Module) -> None:
        self._generator, self._critic = generator, critic

    def generate(self, latent: Tensor) -> Tensor:
        return self._generator(latent).to(latent.dtype)  # type: ignore[no-any-return]

    def score(self, samples: Tensor) -> Tensor:
        return self._critic(samples).to(samples.dtype)  # type: ignore[no-any-return]

    def score_and_slope(self, samples: Tensor) -> tuple[Tensor, Tensor]:
        samples = samples.detach().requires_grad_()
        scores = self.score(samples)
        return scores, torch.autograd.grad(scores.sum(), samples, create_graph=True)[0]


def wgan_gp(
    players: Players, real: Tensor, latent: Tensor, mix: Tensor, weight: float
) -> tuple[Tensor, Tensor]:
    """Gulrajani et al. 2017. `mix` places the penalty's points between real and fake.

    Apart from the penalty the game is zero-sum. So the generator's gradient is that of the critic's
    loss, reversed where it passes through the fake samples.
    """
    fake = players.generate(latent)
    fixed = fake.detach()
    fake_score = players.score(2 * fixed - fake).mean()
    penalty = torch.zeros_like(fake_score)
    if weight:
        _, slope = players.score_and_slope(torch.lerp(fixed, real, _for_each(mix, real)))
        penalty = weight * (_norms(slope) - 1).square().mean()
    loss = fake_score - players.score(real).mean() + penalty
    return loss, torch.stack([loss, -fake_score, penalty]).detach()


def relativistic(
    players: Players, real: Tensor, latent: Tensor, mix: Tensor, weight: float
) -> tuple[Tensor, Tensor]:
    """The paired relativistic loss, with weight/2 times R1 and R2, the mean squared slopes at real
    and at fake samples.

    R2 already needs the critic's slope at the fakes, so the generator's gradient follows from it by
    the chain rule, without another pass through the critic.
    """
    fake = players.generate(latent)
    real_scores, real_slope = players.score_and_slope(real)
    fake_scores, fake_slope = players.score_and_slope(fake)
    margin = real_scores - fake_scores
    penalty = weight / 2 * (real_slope.square().sum() + fake_slope.square().sum()) / len(real)
    loss = F.softplus(-margin).mean() + penalty
    by_fake = (_for_each(-margin.sigmoid() / len(real), real) * fake_slope).detach()
    parts = torch.stack([loss, F.softplus(margin).mean(), penalty]).detach()
    return loss + (by_fake * fake).sum(), parts


def _norms(slopes: Tensor) -> Tensor:
    return torch.linalg.vector_norm(slopes, dim=tuple(range(1, slopes.ndim)))  # type: ignore[no-any-return]


def _for_each(numbers: Tensor, samples: Tensor) -> Tensor:
    return numbers.view(-1, *[1] * (samples.ndim - 1))


Loss = Callable[[Players, Tensor, Tensor, Tensor, float], tuple[Tensor, Tensor]]
LOSSES: dict[str, Loss] = {"wgan_gp": wgan_gp, "relativistic": relativistic}
