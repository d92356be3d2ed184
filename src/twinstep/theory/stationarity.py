"""ADAM³'s Theorem 1 without momentum (β₁ = 0), with the constants that its proof ends on."""

import math
from dataclasses import dataclass

from twinstep.checks import positive
from twinstep.rules.method import Value


@dataclass(frozen=True)
class StationarityBound:
    """The mean of E‖∇F(zₖ)‖² over N steps, with batches of m, is at most C₁/N + C₂σ²/m.

    Args:
        lr: η.
        smoothness: L, the field's Lipschitz constant.
        least_scale: G₀; every entry of ṽ₀ is at least its square.
        largest_gradient: G∞, which bounds every entry of every sampled gradient.
        diameter: D; the iterates and the solution lie within D/2 of the origin.
        dim: d, the number of both players' parameters.
    """

    lr: float
    smoothness: float
    least_scale: float
    largest_gradient: float
    diameter: float
    dim: int

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            positive(name, value)

    @property
    def largest_lr(self) -> float:
        """The largest η that the theorem allows."""
        return math.sqrt(self.least_scale**3 / (56 * self.smoothness**2 * self.largest_gradient))

    @property
    def constants(self) -> tuple[float, float]:
        """C₁ and C₂: B₁/B₀ and B₂/B₀ of equation (27)."""
        eta, size, d = self.lr, self.diameter, self.dim
        ratio = self.largest_gradient / self.least_scale
        b0 = (eta / self.largest_gradient) ** 2
        b1 = d * (18 * size**2 * ratio + 84 * eta**2 * ratio**3 + 12 * eta * size * ratio**2)
        b2 = (eta / self.least_scale) ** 2 * (6 + 168 * ratio)
        return b1 / b0, b2 / b0

    def __call__(self, steps: Value, batch_size: int, variance: float) -> Value:
        c1, c2 = self.constants
        return c1 / steps + c2 * variance / batch_size
