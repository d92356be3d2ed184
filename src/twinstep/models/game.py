"""A two-player game with one number for each player."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, repeat
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from twinstep.data.games import QuadraticGame
from twinstep.loops.chunk import Array
from twinstep.loops.game import GameChunk, quadratic_field
from twinstep.models.sequential import SequentialTask
from twinstep.models.task import Diverged, OptimizerFactory, Row
from twinstep.optim import Adam3
from twinstep.optim.diagnostics import DIAGNOSTICS, diagnose
from twinstep.optim.groups import two_players
from twinstep.optim.lookahead import unwrap


class Game(SequentialTask):
    """Logs the paper's eₖ as `error` and its Rₖ as `mean_sq_grad`. Both players start at 0.

    A DataLoader's batches hold draws of s, one for each step, as (n,) or (n, replicas). Without
    one, the game makes its own. Calling the model gives θ and α.

    Args:
        diagnostics: Also log the expected field's norm, the step size and whether the running
            maximum binds.
        critic_lr: α's own learning rate.
        options: Those of `SequentialTask`.
    """

    objective, players = "error", 2
    columns: tuple[str, ...] = ("error", "mean_sq_grad")
    squares: Tensor

    def __init__(
        self,
        data: QuadraticGame | None = None,
        optimizer: OptimizerFactory = Adam3,
        *,
        diagnostics: bool = False,
        critic_lr: float | None = None,
        **options: Any,
    ) -> None:
        super().__init__(optimizer, **options)
        self.data = data = QuadraticGame() if data is None else data
        self.replicas, self.diagnostics, self.critic_lr = data.replicas, diagnostics, critic_lr
        self.columns += ("field_norm", *DIAGNOSTICS) * diagnostics
        self.theta = nn.Parameter(self.zeros(data.replicas))
        self.alpha = nn.Parameter(self.zeros(data.replicas))
        self.register_buffer("squares", self.zeros(data.replicas))

    def forward(self) -> tuple[Tensor, Tensor]:
        return self.theta, self.alpha

    def configure_optimizers(self) -> Any:
        groups = two_players([self.theta], [self.alpha], self.critic_lr)
        return self.scheduled(self.make_optimizer(groups))

    def on_fit_start(self) -> None:
        super().on_fit_start()
        self.values_per_step = 2 * self.replicas * self.trainer.accumulate_grad_batches

    def receive(self, batch: Any) -> int:
        draws = batch[0] if isinstance(batch, tuple | list) else batch
        if not isinstance(draws, Tensor) or draws.shape[1:] not in ((), (1,), (self.replicas,)):
            raise ValueError("a game's batch must be a tensor of draws, as (n,) or (n, replicas)")
        if self.trainer.accumulate_grad_batches != 1:
            raise ValueError("a batch of draws is many steps; average the draws to accumulate")
        return self.keep(draws.reshape(len(draws), 1, -1))

    def _draws(self, start: int, stop: int) -> Array:
        """As (steps, gradients a step, replicas)."""
        gradients = getattr(unwrap(self.trainer.optimizers[0]), "gradients_per_step", 1)
        if given := self.given(start, stop):
            return np.broadcast_to(given[0], (stop - start, gradients, self.replicas)).copy()
        draws = self.data.draws(
            start, stop, gradients * (pooled := self.trainer.accumulate_grad_batches)
        )
        # The gradient is affine in s, so the mean of gradients is the gradient at the mean.
        return draws.reshape(stop - start, gradients, pooled, -1).mean(2) if pooled > 1 else draws

    def advance(self, start: int, stop: int) -> None:
        data, draws, squares = self.data, self._draws(start, stop), self.squares.numpy()
        if self.runs_compiled:
            chunk = GameChunk(quadratic_field, data.shape, draws, data.mean, squares)
            return self.run_chunk(chunk, start, stop)
        for step, step_draws in enumerate(torch.from_numpy(draws), start + 1):
            with np.errstate(all="ignore"):
                squares += np.square(quadratic_field(*self._point(), data.mean, data.shape)).sum(0)
            if not np.isfinite(squares).all():
                raise Diverged(step)
            self.take_step(partial(self._field, chain(step_draws, repeat(step_draws[-1]))))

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
