"""GAN losses, arranged so that one backward pass gives each player the gradient of its own."""

from typing import Protocol

import torch
from torch import Tensor, nn


class Players(Protocol):
    """A way to evaluate a generator and a critic that treats each image on its own."""

    def generate(self, latent: Tensor) -> Tensor: ...

    def score(self, images: Tensor) -> Tensor: ...

    def score_and_slope(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The scores, and their gradients by the images; differentiable by the critic's weights."""


class PlainPlayers:
    """Any two networks, through autograd."""

    def __init__(self, generator: nn.Module, critic: nn.Module) -> None:
        self.generate, self.score = generator, critic

    def score_and_slope(self, images: Tensor) -> tuple[Tensor, Tensor]:
        images = images.detach().requires_grad_()
        scores = self.score(images)
        return scores, torch.autograd.grad(scores.sum(), images, create_graph=True)[0]


def wgan_gp(
    players: Players, real: Tensor, latent: Tensor, mix: Tensor, weight: float
) -> tuple[Tensor, dict[str, Tensor]]:
    """The scalar to differentiate, and the losses to log. `mix` places the penalty's points.

    Apart from the penalty the game is zero-sum. So the generator's gradient is that of the critic's
    loss, reversed where it passes through the fake images.
    """
    fake = players.generate(latent)
    fixed = fake.detach()
    fake_score = players.score(2 * fixed - fake).mean(dtype=real.dtype)
    distance = players.score(real).mean(dtype=real.dtype) - fake_score
    _, slope = players.score_and_slope(torch.lerp(fixed.to(real.dtype), real, mix))
    penalty = weight * (torch.linalg.vector_norm(slope, dim=(1, 2, 3)) - 1).square().mean()
    loss = penalty - distance
    return loss, {"critic_loss": loss, "generator_loss": -fake_score, "penalty": penalty}
