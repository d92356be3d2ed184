"""GAN losses, and their arrangement so that one backward pass gives each player its own gradient.

A loss maps the real and the fake scores to the critic's loss and the generator's. An objective
takes a batch and the penalty's weight. It returns the scalar to differentiate, and `PARTS` to log.
"""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from twinstep.gan.players import Players

PARTS = ("critic_loss", "generator_loss", "penalty")

Loss = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
Objective = Callable[[Players, Tensor, Tensor, Tensor, float], tuple[Tensor, Tensor]]


def hinge(real: Tensor, fake: Tensor) -> tuple[Tensor, Tensor]:
    """Lim and Ye 2017."""
    return F.relu(1 - real).mean() + F.relu(1 + fake).mean(), -fake.mean()


def non_saturating(real: Tensor, fake: Tensor) -> tuple[Tensor, Tensor]:
    """Goodfellow et al. 2014, on logits."""
    return F.softplus(-real).mean() + F.softplus(fake).mean(), F.softplus(-fake).mean()


def relativistic(real: Tensor, fake: Tensor) -> tuple[Tensor, Tensor]:
    """Jolicoeur-Martineau 2019, on pairs."""
    return F.softplus(fake - real).mean(), F.softplus(real - fake).mean()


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


def on_scores(
    loss: Loss, players: Players, real: Tensor, latent: Tensor, mix: Tensor, weight: float
) -> tuple[Tensor, Tensor]:
    """Any loss, with weight/2 times R1 and R2, the mean squared slopes at real and fake samples.

    R2 needs the critic's slope at the fakes. For a separable critic the generator's gradient
    follows from that by the chain rule, without another pass through the critic.
    """
    fake = players.generate(latent)
    fixed = fake.detach().requires_grad_(fake.requires_grad)
    if weight and players.separable:
        scores, slopes = players.score_and_slope(torch.cat([real, fixed.detach()]))
        real_scores, fake_scores = scores.chunk(2)
        fake_slope, penalty = slopes[len(real) :], weight / 2 / len(real) * slopes.square().sum()
    elif weight:
        real_scores, real_slope = players.score_and_slope(real)
        fake_scores, fake_slope = players.score_and_slope(fixed)
        penalty = weight / 2 * (real_slope.square().sum() + fake_slope.square().sum()) / len(real)
    else:
        real_scores, fake_scores = players.score(real), players.score(fixed)
        penalty = real.new_zeros(())
    critic_loss, generator_loss = _pair(loss(real_scores, fake_scores))
    total = critic_loss + penalty
    parts = torch.stack([total, generator_loss, penalty]).detach()
    if not fake.requires_grad:
        return total, parts
    if weight and players.separable:
        (by_score,) = torch.autograd.grad(generator_loss, fake_scores, retain_graph=True)
        by_fake = _for_each(by_score, real) * fake_slope.detach()
    else:
        (by_fake,) = torch.autograd.grad(generator_loss, fixed, retain_graph=True)
    return total + (by_fake * fake).sum(), parts


def _pair(losses: object) -> tuple[Tensor, Tensor]:
    match losses:
        case (Tensor(ndim=0) as critic_loss, Tensor(ndim=0) as generator_loss):
            return critic_loss, generator_loss
    raise ValueError("a loss must return (critic_loss, generator_loss), two scalar tensors")


def _norms(slopes: Tensor) -> Tensor:
    return torch.linalg.vector_norm(slopes, dim=tuple(range(1, slopes.ndim)))  # type: ignore[no-any-return]


def _for_each(numbers: Tensor, samples: Tensor) -> Tensor:
    return numbers.view(-1, *[1] * (samples.ndim - 1))


# Each with its penalty's default weight.
NAMED: dict[str, tuple[Objective, float]] = {
    "wgan_gp": (wgan_gp, 10.0),
    "relativistic": (partial(on_scores, relativistic), 10.0),
    "hinge": (partial(on_scores, hinge), 0.0),
    "non_saturating": (partial(on_scores, non_saturating), 0.0),
}
