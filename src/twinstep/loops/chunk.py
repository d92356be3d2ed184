"""A stretch of a sequential problem that an optimizer can run as one compiled loop."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from twinstep.rules import Method
from twinstep.rules.method import Floats

Array = NDArray[np.float64]


class Clock(NamedTuple):
    """Where an optimizer stands: what `Method.gains` needs."""

    settings: Floats
    step: int  # steps taken so far
    last_lr: float


class Chunk(Protocol):
    def run(self, method: Method, clocks: list[Clock], players: list[tuple[Array, ...]]) -> int:
        """Update each player's `(point, *state)` in place, by its clock; return the steps taken.

        They fall short of the chunk's length if the next one met a non-finite value.
        """
