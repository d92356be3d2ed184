"""A plant that changes, and the set points that a controller is to hold it at."""

import numpy as np

from twinstep.checks import finite, in_range, require_memory, whole
from twinstep.data import randomness
from twinstep.data.source import Source
from twinstep.loops.chunk import Array

LEAST_GAIN = 0.1  # of b₁: the one thing that the controller knows beforehand


class Plant(Source):
    """y[t+1] = a₁ y[t] + a₂ y[t−1] + b₁ u[t] + b₂ u[t−1] + noise, from rest.

    Args:
        coefficients: The plants (a₁, a₂, b₁, b₂), which take turns of `period` steps.
        set_points: They take turns of `hold` steps.
        limit: The largest input that the actuator can give.
    """

    def __init__(
        self,
        coefficients: list[list[float]],
        set_points: list[float],
        seed: int = 0,
        period: int = 4000,
        hold: int = 1500,
        noise_std: float = 0.02,
        limit: float = 10.0,
        replicas: int = 1,
    ) -> None:
        super().__init__()
        if not coefficients or any(len(row) != 4 or row[2] < LEAST_GAIN for row in coefficients):
            raise ValueError(
                f"coefficients must be lists [a1, a2, b1, b2] with b1 at least {LEAST_GAIN}, got "
                f"{coefficients}"
            )
        if not set_points:
            raise ValueError("set_points must have at least one value")
        self._plants = np.array([[finite("coefficients", c) for c in row] for row in coefficients])
        self._set_points = np.array([finite("set_points", value) for value in set_points])
        self.period, self.hold = whole("period", period), whole("hold", hold)
        self.noise_std, self.limit = (
            in_range("noise_std", noise_std, 0),
            in_range("limit", limit, 0),
        )
        self.replicas = whole("replicas", replicas)
        require_memory(f"replicas={replicas}", 2**14 * replicas)
        self._keys = randomness.keys(seed, "noise", replicas)

    def stretch(self, start: int, stop: int) -> tuple[Array, Array, Array]:
        """For each of those steps: the plant, the set point, and each replica's noise."""
        steps = np.arange(start, stop)
        return (
            self._plants[steps // self.period % len(self._plants)],
            self._set_points[steps // self.hold % len(self._set_points)],
            self.noise_std * randomness.normal(self._keys, start, stop).T,
        )
