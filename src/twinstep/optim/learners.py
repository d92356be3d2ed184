"""The online learner, with its steps taken by a torch optimizer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from twinstep.loops import diagonal_gain, online
from twinstep.loops.chunk import Array, Clock
from twinstep.rules import NLMS, SGD, TUNER, Method
from twinstep.streams.kinds import DiagonalLearner
from twinstep.streams.learner import Learner, Shape


@dataclass
class LearnerChunk:
    """Rows for `RuleOptimizer.step(chunk=...)`, which gives the learner its present settings."""

    learner: Learner
    x: Array
    y: Array
    out: Any = None

    def run(self, method: Method, clocks: list[Clock], players: list[tuple[Array, ...]]) -> int:
        if clocks[0].settings != self.learner.settings:
            self.learner.use(clocks[0].settings)
        self.out = self.learner.filter(self.x, self.y)
        return len(self.x)


class Stepwise(DiagonalLearner):
    """Centres and scales each row as ever, and hands it to `step`, for an optimizer to learn from.

    The optimizer's one parameter holds the weights on those columns during the step.
    """

    takes_steps = False

    def __init__(self, step: Callable[[Tensor, float], None], optimizer: Any, shape: Shape) -> None:
        self._step, self._optimizer = step, optimizer
        method, settings = SGD, [1.0]  # to the loop, any other optimizer is plain descent
        if getattr(optimizer, "method", None) in (TUNER, NLMS):
            method, settings = optimizer.method, [*optimizer.settings(optimizer.param_groups[0])]
        settings[0] = settings[0] or online.TINY  # a scheduler may yet raise it
        super().__init__(method, tuple(settings), shape)

    def _run(self, x: Array, y: Array, weights: Array, out: Array, output: int) -> int:
        (theta,) = self._optimizer.param_groups[0]["params"]
        tensors = [theta, *(self._optimizer.state_of(theta)[name] for name in self.method.state)]
        lent = [tensor.detach().numpy()[0] for tensor in tensors]
        rows = self.rows[output, :, : self.dim + 1]
        own = rows[diagonal_gain.THETA :][: len(lent)]
        for t in range(len(x)):
            before = self.steps
            if not super()._run(x[t : t + 1], y[t:], weights, out[t:], output):
                return t
            if self.steps > max(before, online.WARM_UP * self.shape.calibrate):
                for theirs, ours in zip(lent, own, strict=True):
                    theirs[:] = ours
                self._step(torch.tensor(rows[None, online.ROW]), y[t].item())
                own[:] = lent
        super()._run(x[:0], y, weights, out, output)  # which brings `model` up to date
        return len(x)
