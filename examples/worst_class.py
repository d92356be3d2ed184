"""Worst-class training on unbalanced digits: min over the weights, max over a mixture of classes.

`python examples/worst_class.py` compares it with plain training and with fixed class weights.
"""

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch.nn.functional import cross_entropy

from twinstep.optim import Adam3

KEPT = [100] * 5 + [8] * 5  # training images of each digit
WAYS = "plain", "balanced", "worst class"


def split(seed):
    """Unbalanced images to train on, and 70 others of each digit to test on."""
    pixels, digits = map(torch.tensor, load_digits(return_X_y=True))
    rng = np.random.default_rng(seed)
    classes = [rng.permutation(np.flatnonzero(digits == digit)) for digit in range(10)]
    train = np.concatenate([rows[:kept] for rows, kept in zip(classes, KEPT, strict=True)])
    test = np.concatenate([rows[-70:] for rows in classes])
    return [(pixels[rows].float() / 16, digits[rows]) for rows in (train, test)]


def by_class(values, digits):
    return torch.zeros(10).index_add(0, digits, values) / digits.bincount()


def train(way, pixels, digits, weight_decay, steps=2000):
    model = torch.nn.Linear(64, 10)
    torch.nn.init.zeros_(model.weight), torch.nn.init.zeros_(model.bias)
    mixture = digits.bincount() / len(digits) if way == "plain" else torch.full((10,), 0.1)
    mixture.requires_grad_(way == "worst class")
    groups = [
        {"params": model.parameters(), "weight_decay": weight_decay},
        {"params": [mixture], "maximize": True, "simplex": True, "lr": 0.002},
    ]
    optimizer = Adam3(groups, lr=0.02, betas=(0.9, 0.9, 0.5))
    for _ in range(steps):
        optimizer.zero_grad()
        losses = by_class(cross_entropy(model(pixels), digits, reduction="none"), digits)
        (mixture @ losses).backward()
        optimizer.step()
    return model


@torch.no_grad()
def scores(model, seen, unseen):
    """The worst class's training loss, and the worst and the mean class's test accuracy."""
    losses = by_class(cross_entropy(model(seen[0]), seen[1], reduction="none"), seen[1])
    right = by_class((model(unseen[0]).argmax(1) == unseen[1]).float(), unseen[1])
    return losses.max().item(), right.min().item(), right.mean().item()


def compare(weight_decay, seeds, ways=WAYS, **options):
    """The scores of each way, as (seeds, 3)."""
    splits = [split(seed) for seed in seeds]
    return {
        way: np.array([scores(train(way, *s[0], weight_decay, **options), *s) for s in splits])
        for way in ways
    }


if __name__ == "__main__":
    print("| Weight decay | Training | Worst training loss | Worst accuracy | Mean accuracy |")
    for decay in 0.01, 0.001:
        for way, found in compare(decay, range(10)).items():
            cells = (f"{column.mean():.3f} ± {column.std(ddof=1):.3f}" for column in found.T)
            print(f"| {decay} | {way} | {' | '.join(cells)} |", flush=True)
