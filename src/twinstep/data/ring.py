"""A ring of Gaussians in the plane, which shows whether a GAN drops modes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from twinstep.checks import positive, require_memory, whole
from twinstep.data import randomness
from twinstep.data.source import Samples, Span
from twinstep.loops.chunk import Array

_NEAR = 3.0  # standard deviations; 98.9% of a mode's own samples lie this close to it
_COVERED = 0.25  # of its fair share of all samples, for a mode to count


class Ring(Samples):
    """`modes` equally likely Gaussians of deviation `std`, spaced evenly on the unit circle."""

    def __init__(self, seed: int, modes: int = 8, std: float = 0.05, batch_size: int = 128) -> None:
        super().__init__(batch_size)
        self.std = positive("std", std)
        require_memory(f"modes={modes}", 2**17 * whole("modes", modes))
        angles = 2 * np.pi * np.arange(modes) / modes
        self.centres = np.stack([np.cos(angles), np.sin(angles)], axis=1)
        self._mode_keys, self._keys = (
            randomness.keys(seed, "mode"),
            randomness.keys(seed, "ring", 2),
        )

    def points(self, start: int, stop: int) -> Array:
        modes = (randomness.uniform(self._mode_keys, start, stop)[0] * len(self.centres)).astype(
            int
        )
        return np.asarray(
            self.centres[modes] + self.std * randomness.normal(self._keys, start, stop).T
        )

    def load(self, shares: Iterator[Span], task: Any) -> Iterator[torch.Tensor]:
        return (torch.from_numpy(self.points(*share)).to(task.dtype) for share in shares)

    def coverage(self, points: Array) -> dict[str, float]:
        """`modes_covered`, and `missing_mass`: how much of the modes' fair shares is not there."""
        distances = np.linalg.norm(points[:, None] - self.centres, axis=2)
        nearest = distances.argmin(1)[distances.min(1) < _NEAR * self.std]
        shares = np.bincount(nearest, minlength=len(self.centres)) * len(self.centres) / len(points)
        return {
            "modes_covered": float((shares >= _COVERED).sum()),
            "missing_mass": float(1 - np.minimum(shares, 1).mean()),
        }
