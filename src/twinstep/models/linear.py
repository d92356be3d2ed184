"""What the linear models share: a step on one row, through autograd."""

from functools import partial

import pytorch_lightning as pl
import torch
from torch import Tensor, nn

from twinstep.models.sequential import SequentialTask
from twinstep.optim import RuleOptimizer

_LEAST_WINDOW = 16  # steps; the error of fewer is too noisy to stop on, or to call the best


class LinearTask(SequentialTask):
    players = 1
    theta: nn.Parameter  # (replicas, regressors)

    def check_trainer(self, trainer: pl.Trainer) -> None:
        super().check_trainer(trainer)
        if trainer.accumulate_grad_batches != 1:
            raise ValueError("a stream is learned row by row, so it has no batches to accumulate")

    def last_mark(self, step: int) -> int:
        return max((mark for mark in self._marks if mark < step), default=0)

    def ends_epoch(self, step: int) -> bool:
        marked = self.watched and SequentialTask.logs_at(self, step)
        return marked and step - self.last_mark(step) >= _LEAST_WINDOW

    def learn_row(self, phi: Tensor, y: Tensor | float) -> None:
        needs_row = getattr(self.trainer.optimizers[0], "needs_regressor", False)
        self.take_step(partial(self.gradient, phi, y), **({"regressor": phi} if needs_row else {}))

    def gradient(self, phi: Tensor, y: Tensor | float) -> Tensor:
        """Leave the gradient of ½(φᵀθ − y)² in θ's `grad`, and return that loss."""
        optimizer = self.trainer.optimizers[0]
        losses = ((self.theta * phi).sum(1) - y) ** 2 / 2
        if isinstance(optimizer, RuleOptimizer) and optimizer.method.normalized:
            losses = losses / (1 + (phi * phi).sum(1))  # each replica has its own normaliser
        loss: Tensor = losses.sum()
        (self.theta.grad,) = torch.autograd.grad(loss, self.theta)
        return loss
