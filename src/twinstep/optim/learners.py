"""The online learner, with its steps taken by a torch optimizer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from twinstep.loops import calibrated
from twinstep.loops.chunk import Array, Clock
from twinstep.rules import Method
from twinstep.streams.learner import Learner


@dataclass
class LearnerChunk:
    """Rows for `RuleOptimizer.step(chunk=...)`, which lends the learner its weights and state."""

    learner: Learner
    x: Array
    y: Array
    out: Any = None

    def run(self, method: Method, clocks: list[Clock], players: list[tuple[Array, ...]]) -> int:
        self.learner.borrow(players[0])
        self.learner.use(clocks[0].settings)
        self.out = self.learner.filter(self.x, self.y)
        return len(self.x)


class Stepwise(Learner):
    """Calibrates as ever, and hands each row to `step`, for an optimizer to learn from."""

    def __init__(
        self, step: Callable[[Tensor, float], None], optimizer: torch.optim.Optimizer, **shape: Any
    ) -> None:
        self._step, self._optimizer, self._started = step, optimizer, False
        super().__init__(None, (0.0,), **shape)
        self._started = True

    def _run(self, x: Array, y: Array, out: Array, start: int, tally: NDArray[np.int64]) -> int:
        before = tally[calibrated.STEPS]
        reached = super()._run(x[: start + 1], y, out, start, tally)
        if tally[calibrated.STEPS] > before:
            self._step(torch.tensor(self._frame[None, calibrated.ROW]), y[start, 0].item())
        return reached

    def _restart_method(self) -> None:
        if self._started:
            self._optimizer.state.clear()
