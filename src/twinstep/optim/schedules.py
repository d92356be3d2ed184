"""A schedule of learning rates that torch lacks."""

from typing import Any

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from twinstep.checks import in_range, whole


class Trapezoid(LRScheduler):
    """The rate rises, holds, and falls in a straight line. After `steps` it stays where it ended.

    Args:
        warm_up: The steps that it takes to rise.
        fall: The share of the steps over which it falls.
        final: The share of the rate that is left.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        steps: int,
        warm_up: int = 100,
        fall: float = 0.4,
        final: float = 0.1,
    ) -> None:
        self.steps, self.warm_up = whole("steps", steps), whole("warm_up", warm_up)
        self.fall = in_range("fall", fall, 0, 1, "(]")
        self.final = in_range("final", final, 0, 1, "[]")
        super().__init__(optimizer)

    def get_lr(self) -> list[Any]:
        step = self.last_epoch + 1
        left = max(1 - step / self.steps, 0) / self.fall
        share = min(step / self.warm_up, 1, self.final + (1 - self.final) * left)
        return [share * rate for rate in self.base_lrs]
