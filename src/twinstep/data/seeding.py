"""Lending the global random generators to users' code, at a state that depends on a position.

Dropout, weights' first values and augmentations draw from those. Seeded so, they resume exactly.
"""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from twinstep.data import randomness

_CPU = torch.device("cpu")


class Seeder:
    """Seeds the generators of torch, NumPy and `random`, and of torch on `device`."""

    def __init__(self, seed: int, purpose: str, device: torch.device = _CPU) -> None:
        self._key = int(randomness.keys(seed, purpose)[0])
        has_own = hasattr(torch.get_device_module(device), "get_rng_state")
        self._device = device if has_own else _CPU

    def move_to(self, position: int) -> None:
        value = (self._key + position * 0x9E3779B97F4A7C15) % 2**64
        torch.default_generator.manual_seed(value)
        np.random.seed(value % 2**32)  # noqa: NPY002
        random.seed(value)
        if self._device.type != "cpu":
            torch.get_device_module(self._device).manual_seed(value)

    @contextmanager
    def at(self, position: int = 0) -> Iterator[None]:
        """Move there, and afterwards put every generator back as it was."""
        devices = [] if self._device.type == "cpu" else [self._device]
        before = np.random.get_state(), random.getstate()  # noqa: NPY002
        try:
            with torch.random.fork_rng(devices, device_type=self._device.type):
                self.move_to(position)
                yield
        finally:
            np.random.set_state(before[0])  # noqa: NPY002
            random.setstate(before[1])
