"""A user's own payoff, through autograd. Each replica calls it with its own players."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from twinstep.data.games import ZeroSumGame
from twinstep.data.seeding import Seeder
from twinstep.loops.chunk import Array
from twinstep.models.reporting import Row
from twinstep.optim.base import Closure, Group
from twinstep.optim.constraints import constraint_of

Players = Sequence[Tensor]  # θ and α, each with the replicas as its first dimension

_MEASURING_DRAWS = 32


class Draw(NamedTuple):
    position: int  # in the run; it seeds the global generators
    given: Sequence[Any] | None = None  # each replica's s; by default the game samples it


class Field(NamedTuple):
    payoff: Tensor  # of each replica
    descent: Players  # ∇θ f and −∇α f


class Payoff:
    """Its methods move the global random generators. Call them within `lending()`.

    `groups` are the optimizer's: θ's, then α's.
    """

    def __init__(self, game: ZeroSumGame, seed: int) -> None:
        self._game = game
        self._seeders = [Seeder(seed, f"payoff {i}") for i in range(game.replicas)]
        self.lending = self._seeders[0].at
        self.target = None if game.equilibrium is None else _pair("equilibrium", game.equilibrium)
        if self.target and not game.overrides("equilibrium"):
            with self.lending():
                self.target = self.target if self._is_equilibrium(self.target) else None

    def _is_equilibrium(self, point: Players) -> bool:
        """Whether one that the game inherits from twinstep's holds after the user's changes."""
        if self._game.overrides("constraints", "sample", "start"):
            return False
        players = [part.expand(len(self._seeders)) for part in point]
        there, halfway = (self._expected_field(z) for z in (players, [p / 2 for p in players]))
        return bool(_squared_norms(there.descent)[0] < 1e-16 * _squared_norms(halfway.descent)[0])

    def start(self) -> list[Tensor]:
        starts = []
        for seeder in self._seeders:
            seeder.move_to(-1)
            starts.append(_pair("start()", self._game.start()))
        own, known = ([tuple(t.shape) for t in z] for z in (starts[0], self.target or starts[0]))
        if own != known:
            raise ValueError(f"the game's equilibrium has shapes {known}, and its start {own}")
        return _stacked(starts)

    def closure(
        self, groups: list[Group], draws: list[list[Draw]], record: Callable[[Array], None]
    ) -> Closure:
        """That of a step whose gradients average those draws. A line search gets the last again.

        `record` gets the field's squared norm at the point where the step begins.
        """
        players, calls = _players(groups), 0

        def evaluate() -> Tensor:
            nonlocal calls
            field = self._field(players, draws[min(calls, len(draws) - 1)])
            if not calls:
                measured = field if self._game.mean is None else self._expected_field(players)
                record(_squared_norms(_unblocked(measured, groups)))
            calls += 1
            for player, descent in zip(players, field.descent, strict=True):
                player.grad = descent
            return field.payoff.sum()

        return evaluate

    def measure(self, groups: list[Group]) -> Row:
        field = self._expected_field(players := _players(groups))
        norms = np.sqrt(_squared_norms(_unblocked(field, groups)))
        row = {"field_norm": norms, "payoff": field.payoff.numpy()}
        if self.target is not None:
            away = [player - part for player, part in zip(players, self.target, strict=True)]
            size = _squared_norms([part[None] for part in self.target]).item()
            row["error"] = np.sqrt(_squared_norms(away) / (size or 1))
        return row | self.metrics(players)

    def metrics(self, players: Players) -> dict[str, Array]:
        rows = []
        for seeder, *own in zip(self._seeders, *(p.detach().clone() for p in players), strict=True):
            seeder.move_to(-1)
            rows.append(self._game.metrics(*own))
        return {key: np.array([_number(row[key]) for row in rows]) for key in rows[0]}

    def _field(self, players: Players, draws: Sequence[Draw]) -> Field:
        """The mean over `draws`."""
        means = []
        for i, seeder in enumerate(self._seeders):
            own, found = [player.detach()[i].requires_grad_() for player in players], []
            for position, given in draws:
                seeder.move_to(position)
                found.append(self._slopes(own, self._game.sample() if given is None else given[i]))
            means.append(found[0] if len(found) == 1 else [t.mean(0) for t in _stacked(found)])
        payoff, by_theta, by_alpha = _stacked(means)
        return Field(payoff, (by_theta, by_alpha.neg_()))

    def _expected_field(self, players: Players) -> Field:
        """At the game's `mean`, or else over some draws that are the same at each call."""
        if (mean := self._game.mean) is not None:
            s = torch.tensor(mean, dtype=torch.float64) if isinstance(mean, float) else mean
            return self._field(players, [Draw(-2, [s] * len(self._seeders))])
        count = _MEASURING_DRAWS if self._game.overrides("sample") else 1
        return self._field(players, [Draw(-2 - i) for i in range(count)])

    def _slopes(self, own: list[Tensor], s: Any) -> Sequence[Tensor]:
        """One replica's payoff, and its gradients."""
        with torch.enable_grad():
            value = self._game.payoff(own[0], own[1], s)
            if not (isinstance(value, Tensor) and value.requires_grad):
                raise ValueError(
                    f"{type(self._game).__name__}.payoff must return a tensor that torch has "
                    f"computed from theta and alpha, got {value!r}"
                )
            value = value.sum() if value.ndim else value
            return value.detach(), *torch.autograd.grad(value, own, materialize_grads=True)


def _players(groups: list[Group]) -> Players:
    return [group["params"][0] for group in groups]


def _stacked(rows: Sequence[Sequence[Tensor]]) -> list[Tensor]:
    return [torch.stack(column) for column in zip(*rows, strict=True)]


def _number(value: Any) -> float:
    return float(value.detach() if isinstance(value, Tensor) else value)


def _pair(name: str, values: Any) -> list[Tensor]:
    """θ and α as tensors. A float32 tensor stays one, and all else becomes float64."""
    if not hasattr(values, "__len__") or len(values) != 2:
        raise ValueError(f"the game's {name} must be (theta, alpha), got {values!r}")
    single = [getattr(value, "dtype", None) is torch.float32 for value in values]
    return [
        torch.as_tensor(value, dtype=torch.float32 if kept else torch.float64).detach()
        for value, kept in zip(values, single, strict=True)
    ]


def _squared_norms(parts: Players) -> Array:
    """Over both players, for each replica."""
    rows = (part.detach().numpy().reshape(len(part), -1) for part in parts)
    with np.errstate(all="ignore"):
        return np.asarray(sum(np.square(row, dtype=np.float64).sum(1) for row in rows))


def _unblocked(field: Field, groups: list[Group]) -> Players:
    """z − Π(z − F): as much of the field as the constraints let act. It is 0 at an equilibrium."""
    parts = list(field.descent)
    for i, group in enumerate(groups):
        if constraint := constraint_of(group):
            point = group["params"][0].detach()
            constraint.projection([torch.ones_like(point)])([moved := point - parts[i]])
            parts[i] = point - moved
    return parts
