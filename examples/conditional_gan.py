"""A GAN that draws the digit you ask for, with networks, a loss and a Dataset of its own.

docs/build-on-it.md has the commands that train it, resume it and sample from it.
"""

import torch
import torch.nn.functional as F
from sklearn.datasets import load_digits
from torch import nn
from torch.nn.utils.parametrizations import spectral_norm


class Digits(torch.utils.data.Dataset):
    """scikit-learn's digits, enlarged to `side` and shifted at random by up to a pixel."""

    def __init__(self, side=28):
        digits = load_digits()
        small = torch.tensor(digits.images, dtype=torch.float32)[:, None] / 16
        self.images = F.pad(F.interpolate(small, side, mode="bilinear"), (1, 1, 1, 1))
        self.labels, self.side = digits.target, side

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        top, left = torch.randint(3, (2,)).tolist()
        image = self.images[index, :, top : top + self.side, left : left + self.side]
        return image, self.labels[index]


class Generator(nn.Module):
    def __init__(self, latent, classes, channels, size, width):
        super().__init__()
        self.embed = nn.Embedding(classes, latent)
        self.layers = nn.Sequential(
            nn.Linear(2 * latent, width * (size // 4) ** 2),
            nn.Unflatten(1, (width, size // 4, size // 4)),
            nn.BatchNorm2d(width),
            nn.ReLU(),
            nn.ConvTranspose2d(width, width // 2, 4, 2, 1),
            nn.BatchNorm2d(width // 2),
            nn.ReLU(),
            nn.ConvTranspose2d(width // 2, channels, 4, 2, 1),
            nn.Tanh(),
        )

    def forward(self, latent, labels):
        return self.layers(torch.cat([latent, self.embed(labels)], 1))


class Critic(nn.Module):
    def __init__(self, classes, channels, size, width, dropout=0.1):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Flatten(),
            spectral_norm(nn.Linear(channels * size**2, 8 * width)),
            nn.LeakyReLU(0.2),
            nn.Dropout(dropout),
            spectral_norm(nn.Linear(8 * width, 8 * width)),
            nn.LeakyReLU(0.2),
        )
        self.head = spectral_norm(nn.Linear(8 * width, 1))
        self.embed = spectral_norm(nn.Embedding(classes, 8 * width))

    def forward(self, images, labels):
        features = self.layers(images)
        return self.head(features)[:, 0] + (features * self.embed(labels)).sum(1)


def least_squares(real_scores, fake_scores):
    """The critic's loss and the generator's (Mao et al. 2017)."""
    critic_loss = ((real_scores - 1) ** 2).mean() + (fake_scores**2).mean()
    return critic_loss, ((fake_scores - 1) ** 2).mean()
