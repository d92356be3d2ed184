"""Games that a user might write."""

import random

import numpy as np
import torch

from twinstep.data.games import QuadraticGame, ZeroSumGame


class Shifted(QuadraticGame):
    def payoff(self, theta, alpha, s):
        return (theta - 3) ** 2 - (alpha + 2) ** 2


class Solved(Shifted):
    equilibrium = 3.0, -2.0


class Same(QuadraticGame):
    def payoff(self, theta, alpha, s):
        return super().payoff(theta, alpha, s)


class Noisy(ZeroSumGame):
    """In float32, with players of two shapes and noise from each global generator."""

    constraints = {"bounds": (None, 0.5)}, {"simplex": True}

    def start(self):
        return torch.randn(2, 3), torch.ones(4)

    def sample(self):
        return torch.randn(4) + np.random.normal() + random.random()  # noqa: NPY002

    def payoff(self, theta, alpha, s):
        return (theta - 1).square().sum() + alpha @ (s + theta.sum() * torch.arange(4) / 9)


class Fit(ZeroSumGame):
    """Its constructor takes none of the config's settings. Both players go to the mean of s."""

    mean = torch.tensor([1.0, 2.0], dtype=torch.float64)
    equilibrium = mean, mean

    def __init__(self):
        super().__init__()

    def sample(self):
        return self.mean

    def payoff(self, theta, alpha, s):
        return (theta - s) ** 2 / 2 - (alpha - s) ** 2 / 2


class Stranger:
    def payoff(self, theta, alpha, s):
        return theta * alpha
