"""Many tensors as one value, so that a rule's operations launch one kernel each on a GPU."""

from collections.abc import Sequence

import torch
from torch import Tensor


class Many:
    """`factor` times each of `tensors`, with elementwise arithmetic by `torch._foreach_*`.

    A product with a number launches nothing: the factor waits for a sum that can take it.
    """

    def __init__(self, tensors: Sequence[Tensor], factor: float = 1.0) -> None:
        self._tensors, self._factor = list(tensors), factor

    @property
    def tensors(self) -> list[Tensor]:
        if self._factor != 1:
            self._tensors = list(torch._foreach_mul(self._tensors, self._factor))
            self._factor = 1.0
        return self._tensors

    def __add__(self, other: "Many | float") -> "Many":
        if not isinstance(other, Many):
            return Many(torch._foreach_add(self.tensors, other))
        plain, scaled = (other, self) if other._factor == 1 else (self, other)
        return Many(torch._foreach_add(plain.tensors, scaled._tensors, alpha=scaled._factor))

    def __mul__(self, other: "Many | float") -> "Many":
        if not isinstance(other, Many):
            return Many(self._tensors, self._factor * other)
        return Many(torch._foreach_mul(self._tensors, other._tensors), self._factor * other._factor)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Many":
        return self * -1.0

    def __sub__(self, other: "Many | float") -> "Many":
        return self + -other

    def __rsub__(self, other: float) -> "Many":
        return -self + other

    def __truediv__(self, other: "Many | float") -> "Many":
        if not isinstance(other, Many):
            return Many(torch._foreach_div(self._tensors, other), self._factor)
        below = other.tensors
        return Many(torch._foreach_div(self._tensors, below), self._factor)

    def __rtruediv__(self, other: float) -> "Many":
        return Many(torch._foreach_reciprocal(self.tensors), other)

    def __pow__(self, exponent: float) -> "Many":
        if exponent == 0.5:
            return Many(torch._foreach_sqrt(self.tensors))
        return Many(torch._foreach_pow(self.tensors, exponent))

    def __abs__(self) -> "Many":
        return Many(torch._foreach_abs(self._tensors), abs(self._factor))

    def clip(self, min: "Many | float") -> "Many":
        if isinstance(min, Many):
            return Many(torch._foreach_maximum(self.tensors, min.tensors))
        return Many(torch._foreach_clamp_min(self.tensors, min))
