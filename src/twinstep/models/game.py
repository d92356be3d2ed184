"""A two-player zero-sum game: Figure 1's in a compiled loop, and any other through autograd."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, repeat
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from twinstep.checks import whole
from twinstep.data.games import QuadraticGame, ZeroSumGame
from twinstep.loops.chunk import Array
from twinstep.loops.game import GameChunk, quadratic_field
from twinstep.models.payoff import Draw, Payoff
from twinstep.models.sequential import SequentialTask
from twinstep.models.task import Diverged, OptimizerFactory, Row
from twinstep.optim import Adam3, RuleOptimizer
from twinstep.optim.constraints import Simplex, constraint_of, make_feasible
from twinstep.optim.diagnostics import DIAGNOSTICS, diagnose
from twinstep.optim.groups import two_players
from twinstep.optim.lookahead import refuse_constraints, unwrap


class Game(SequentialTask):
    """Logs the paper's eₖ as `error`, where the equilibrium is known, and its Rₖ as `mean_sq_grad`.

    A game of the user's also logs `field_norm`, `payoff` and its own `metrics`.

    A DataLoader's batches hold draws of s, one for each step; for a `QuadraticGame`, as (n,) or
    (n, replicas). Without one, the game makes its own. Calling the model gives θ and α, with the
    replicas as their first dimension.

    Args:
        diagnostics: Also log the expected field's norm, the step size and whether the running
            maximum binds.
        critic_lr: α's own learning rate.
        seed: Fixes what a game of the user's draws from the global random generators.
        options: Those of `SequentialTask`.
    """

    objective, players = "error", 2
    columns: tuple[str, ...] = ("error", "mean_sq_grad")
    squares: Tensor

    def __init__(
        self,
        data: ZeroSumGame | None = None,
        optimizer: OptimizerFactory = Adam3,
        *,
        diagnostics: bool = False,
        critic_lr: float | None = None,
        seed: int = 0,
        **options: Any,
    ) -> None:
        super().__init__(optimizer, **options)
        self.data = data = QuadraticGame() if data is None else data
        self.replicas, self.diagnostics, self.critic_lr = data.replicas, diagnostics, critic_lr
        self.register_buffer("squares", self.zeros(data.replicas))
        self._own = None if data.is_quadratic else Payoff(data, whole("seed", seed, least=0))
        if self._own is None:
            self.theta, self.alpha = (nn.Parameter(self.zeros(data.replicas)) for _ in range(2))
        else:
            self._set_up(self._own)
        wanted = self.columns + ("field_norm", *DIAGNOSTICS) * diagnostics
        self.columns = tuple(dict.fromkeys(wanted))

    def _set_up(self, own: Payoff) -> None:
        with own.lending():
            self.theta, self.alpha = map(nn.Parameter, own.start())
            make_feasible(self._groups())
            metrics = own.metrics(self())
        self.objective = "field_norm" if own.target is None else "error"
        self.columns = self.objective, "mean_sq_grad", "field_norm", "payoff", *metrics

    def forward(self) -> tuple[Tensor, Tensor]:
        return self.theta, self.alpha

    def _groups(self) -> list[dict[str, Any]]:
        groups, sets = (
            two_players([self.theta], [self.alpha], self.critic_lr),
            self.data.constraints,
        )
        if len(sets) != 2 or not all(
            isinstance(keys, dict) and keys.keys() <= {"bounds", "simplex"} for keys in sets
        ):
            raise ValueError(
                "the game's constraints must be two dicts, theta's and alpha's, that may have "
                f"bounds or simplex; got {sets!r}"
            )
        return [group | keys for group, keys in zip(groups, sets, strict=True)]

    def configure_optimizers(self) -> Any:
        optimizer = self.make_optimizer(self._groups())
        if not isinstance(inner := unwrap(optimizer), RuleOptimizer):
            refuse_constraints(inner)
        for group in optimizer.param_groups:
            if group["params"][0].ndim == 1 and isinstance(constraint_of(group), Simplex):
                raise ValueError("simplex needs a player that is a vector, not one number")
        return self.scheduled(optimizer)

    def on_fit_start(self) -> None:
        super().on_fit_start()
        self.runs_compiled &= self._own is None
        self.values_per_step = 2 * self.replicas * self.trainer.accumulate_grad_batches
        self._gradients: int = getattr(unwrap(self._optimizer), "gradients_per_step", 1)
        self._rows: list[Tensor] = []

    def receive(self, batch: Any) -> int:
        parts = list(batch) if isinstance(batch, tuple | list) else [batch]
        if self.trainer.accumulate_grad_batches != 1:
            raise ValueError("a batch of draws is many steps; average the draws to accumulate")
        if self.data.draws_numbers:
            draws = parts[0]
            if not isinstance(draws, Tensor) or draws.shape[1:] not in ((), (1,), (self.replicas,)):
                raise ValueError(
                    "a game's batch must be a tensor of draws, as (n,) or (n, replicas)"
                )
            return self.keep(draws.reshape(len(draws), 1, 1, -1))
        if not all(isinstance(part, Tensor) for part in parts):
            raise ValueError("a game's batch must be tensors with a draw of s in each row")
        if self.data.mean is None and not self.data.overrides("sample"):
            raise ValueError("a game on a DataLoader needs a mean: the s at which it is measured")
        self._rows, self._first_row = parts, self.iteration
        return len(parts[0])

    def _draws(self, start: int, stop: int) -> Array:
        """A `QuadraticGame`'s, as (steps, gradients a step, accumulated batches, replicas)."""
        assert isinstance(self.data, QuadraticGame)
        pooled = self.trainer.accumulate_grad_batches
        shape = stop - start, self._gradients, pooled, self.replicas
        if given := self.given(start, stop):
            return np.broadcast_to(given[0], shape).copy()
        return self.data.draws(start, stop, self._gradients * pooled).reshape(shape)

    def advance(self, start: int, stop: int) -> None:
        if self._own is not None:
            with self._own.lending():
                for step in range(start, stop):
                    record = partial(self._add_squares, step=step + 1)
                    groups = self._optimizer.param_groups
                    self.take_step(self._own.closure(groups, self._own_draws(step), record))
            return
        data: Any = self.data
        draws, squares = self._draws(start, stop), self.squares.numpy()
        # The gradient is affine in s, so the mean of gradients is the gradient at the mean.
        draws = draws.mean(2) if draws.shape[2] > 1 else draws[:, :, 0]
        if self.runs_compiled:
            chunk = GameChunk(quadratic_field, data.shape, draws, data.mean, squares)
            return self.run_chunk(chunk, start, stop)
        for step, step_draws in enumerate(torch.from_numpy(draws), start + 1):
            with np.errstate(all="ignore"):
                self._add_squares(np.square(self._quadratic_field()).sum(0), step)
            self.take_step(partial(self._field, chain(step_draws, repeat(step_draws[-1]))))

    def _field(self, draws: Iterator[Tensor]) -> Tensor:
        """Leave each player's descent direction in its `grad`."""
        payoff: Tensor = self.data.payoff(self.theta, self.alpha, next(draws)).sum()
        by_theta, by_alpha = torch.autograd.grad(payoff, (self.theta, self.alpha))
        self.theta.grad, self.alpha.grad = by_theta, -by_alpha
        return payoff

    def _own_draws(self, step: int) -> list[list[Draw]]:
        """For each gradient of the step after number `step`, those that it averages."""
        pooled = self.trainer.accumulate_grad_batches
        count = self._gradients * pooled
        given: Any = [None] * count
        if self.data.draws_numbers:
            given = torch.from_numpy(self._draws(step, step + 1)).reshape(count, -1)
        elif self._rows and not self._paced:
            row = tuple(part[step - self._first_row] for part in self._rows)
            given = [[row if len(row) > 1 else row[0]] * self.replicas] * count
        draws = [Draw(step * count + i, given[i]) for i in range(count)]
        return [draws[i : i + pooled] for i in range(0, count, pooled)]

    def _add_squares(self, squares: Array, step: int) -> None:
        total = self.squares.numpy()
        total += squares
        if not np.isfinite(total).all():
            raise Diverged(step)

    def _quadratic_field(self) -> Any:
        data: Any = self.data
        return quadratic_field(*self._point(), data.mean, data.shape)

    def _point(self) -> tuple[Array, Array]:
        return self.theta.detach().numpy(), self.alpha.detach().numpy()

    def measure(self) -> Row:
        row = {"mean_sq_grad": self.squares.numpy() / self.iteration}
        if self._own is not None:
            with self._own.lending():
                row |= self._own.measure(self.trainer.optimizers[0].param_groups)
        else:
            (theta, alpha), target = self._point(), self.data.equilibrium
            row["error"] = np.hypot(theta - target[0], alpha - target[1]) / (np.hypot(*target) or 1)
            if self.diagnostics:
                row["field_norm"] = np.hypot(*self._quadratic_field())
        if self.diagnostics:
            found = diagnose(self.trainer.optimizers[0], self.replicas)
            row |= {key: value.numpy() for key, value in found.items()}
        return {key: row[key] for key in self.columns if key in row}
