"""A two-player game with one number for each player."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, repeat

import numpy as np
import torch
from torch import Tensor, nn

from twinstep.data.games import QuadraticGame
from twinstep.loops.chunk import Array
from twinstep.loops.game import GameChunk, quadratic_field
from twinstep.models.sequential import SequentialTask
from twinstep.models.task import Diverged, OptimizerFactory, Row
from twinstep.optim import RuleOptimizer
from twinstep.optim.diagnostics import DIAGNOSTICS, diagnose
from twinstep.optim.lookahead import unwrap


class Game(SequentialTask):
    """Logs the paper's eₖ as `error` and its Rₖ as `mean_sq_grad`. Both players start at 0.

    With `diagnostics` it also logs the expected field's norm, the step size and whether the running
    maximum binds.
    """

    objective = "error"
    columns: tuple[str, ...] = ("error", "mean_sq_grad")
    squares: Tensor

    def __init__(
        self,
        data: QuadraticGame,
        optimizer: OptimizerFactory,
        steps: int,
        compiled: bool = True,
        logs_per_decade: int = 20,
        diagnostics: bool = False,
    ) -> None:
        super().__init__(optimizer, steps, compiled, logs_per_decade)
        self.data, self.replicas, self.values_per_step = data, data.replicas, 2 * data.replicas
        self.diagnostics = diagnostics
        self.columns += ("field_norm", *DIAGNOSTICS) * diagnostics
        self.theta = nn.Parameter(self.zeros(data.replicas))
        self.alpha = nn.Parameter(self.zeros(data.replicas))
        self.register_buffer("squares", self.zeros(data.replicas))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self.make_optimizer([{"params": [self.theta]}, {"params": [self.alpha]}])

    def advance(self, start: int, stop: int) -> None:
        optimizer, data = unwrap(self.trainer.optimizers[0]), self.data
        gradients = optimizer.gradients_per_step if isinstance(optimizer, RuleOptimizer) else 1
        draws, squares = data.draws(start, stop, gradients), self.squares.numpy()
        if self.runs_compiled:
            chunk = GameChunk(quadratic_field, data.shape, draws, data.mean, squares)
            return self.run_chunk(chunk, start, stop)
        for step, step_draws in enumerate(torch.from_numpy(draws), start + 1):
            with np.errstate(all="ignore"):
                squares += np.square(quadratic_field(*self._point(), data.mean, data.shape)).sum(0)
            if not np.isfinite(squares).all():
                raise Diverged(step)
            self.stepper.step(partial(self._field, chain(step_draws, repeat(step_draws[-1]))))

    def _field(self, draws: Iterator[Tensor]) -> Tensor:
        """Leave each player's descent direction in its `grad`."""
        payoff: Tensor = self.data.payoff(self.theta, self.alpha, next(draws)).sum()
        by_theta, by_alpha = torch.autograd.grad(payoff, (self.theta, self.alpha))
        self.theta.grad, self.alpha.grad = by_theta, -by_alpha
        return payoff

    def _point(self) -> tuple[Array, Array]:
        return self.theta.detach().numpy(), self.alpha.detach().numpy()

    def measure(self) -> Row:
        (theta, alpha), target = self._point(), self.data.equilibrium
        row = {
            "error": np.hypot(theta - target[0], alpha - target[1]) / np.hypot(*target),
            "mean_sq_grad": self.squares.numpy() / self.iteration,
        }
        if self.diagnostics:
            field = quadratic_field(theta, alpha, self.data.mean, self.data.shape)
            found = diagnose(self.trainer.optimizers[0], self.replicas)
            row |= {"field_norm": np.hypot(*field)} | {k: v.numpy() for k, v in found.items()}
        return row
