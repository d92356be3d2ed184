"""Two scalar players, over replicas. Each array holds every replica's θ, then every α."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from twinstep.loops.chunk import Array, Clock
from twinstep.loops.compiler import Kernel, compile_loop, fingerprint
from twinstep.loops.fused import apply_rule
from twinstep.loops.memory import data_of, load, local_pairs, shifted, store
from twinstep.rules import Method
from twinstep.rules.arithmetic import jitable
from twinstep.rules.method import Floats, Rule, Value, Values

Field = Callable[[Value, Value, Value, Floats], Values]


class Backtrack(NamedTuple):
    """Lookahead's settings and the steps it has counted. A period of 0 never backtracks."""

    period: int = 0
    alpha: float = 1.0
    steps: int = 0


_NEVER = Backtrack()


@jitable
def quadratic_field(theta: Value, alpha: Value, s: Value, shape: Floats) -> Values:
    """(∇θ f, −∇α f) for f = s(θ − α) + a(θ² − α²) + kθα, where `shape` is (a, k)."""
    a, k = shape
    return (2 * a) * theta + (s + k * alpha), (2 * a) * alpha + (s - k * theta)


@jitable
def _move(
    rule: Rule | None,
    field: Field,
    game: Values,
    s: Value,
    movers: Values,
    count: int,
    gains: Floats,
) -> None:
    """Take the field at the current point, and apply `rule` to `count` elements of `movers`."""
    if rule is not None:
        point, grad, n, shape = game
        for i in range(n):
            grad[i], grad[n + i] = field(point[i], point[n + i], s[i], shape)
        apply_rule(rule, movers, count, 1.0, gains)


@jitable
def _follow(rule: Rule | None, movers: Values, count: int, gains: Floats) -> None:
    """Apply `rule` to the field that `_move` has just taken."""
    if rule is not None:
        apply_rule(rule, movers, count, 1.0, gains)


@jitable
def _add_squares(field: Field, game: Values, mean: float, squares: Value) -> bool:
    point, _, n, shape = game
    finite = True
    for i in range(n):
        by_theta, by_alpha = field(point[i], point[n + i], mean, shape)
        squares[i] += by_theta * by_theta + by_alpha * by_alpha
        finite &= squares[i] < math.inf
    return finite


@jitable
def _copy_pairs(source: Values, destination: Values) -> None:
    for i in range(2):
        store(destination, i, load(source, i))


@cache
def _game_loop(method: Method, field: Field, alternates: bool, single: bool, apart: bool) -> Kernel:
    """With `single`, there is one replica, whose state then stays in registers.

    With `apart`, α's clock is not θ's.
    """
    first, second = (*method.rules, None)[:2]
    gains_at, version = method.gains, fingerprint(method)

    def play(
        arrays: Values,
        clock: Clock,
        other: Clock,
        draws: Array,
        mean: float,
        shape: Floats,
        squares: Array,
        backtrack: Backtrack,
        slow: Array,
    ) -> int:
        _ = version
        steps, gradients = draws.shape[:2]
        n = 1 if single else draws.shape[2]
        (settings, taken, last_lr), home = clock, data_of(arrays, 0)
        both = local_pairs(home) if single else home
        _copy_pairs(home, both)
        point, sums = both[0], data_of((squares,), 0)[0]
        game, t, other_lr = (point, both[1], n, shape), 0, other.last_lr
        # Two steps a round, so that the compiler shares the directions that both need.
        going = True
        while going:
            for _half in range(2):
                if t == steps or not _add_squares(field, game, mean, sums):
                    going = False
                    break
                gains, now = gains_at(settings, taken + t + 1, last_lr), t * gradients * n
                if alternates:
                    for turn in range(gradients - 1):
                        update = (other.step + t) * (gradients - 1) + turn + 1
                        own = gains_at(other.settings, update, other_lr)
                        _move(
                            first, field, game, data_of((draws,), now)[0], shifted(both, n), n, own
                        )
                        now += n
                    _move(first, field, game, data_of((draws,), now)[0], both, n, gains)
                elif apart:
                    own = gains_at(other.settings, other.step + t + 1, other_lr)
                    _move(first, field, game, data_of((draws,), now)[0], both, n, gains)
                    _follow(first, shifted(both, n), n, own)
                    _move(second, field, game, data_of((draws,), now + n)[0], both, n, gains)
                    _follow(second, shifted(both, n), n, own)
                else:
                    _move(first, field, game, data_of((draws,), now)[0], both, 2 * n, gains)
                    _move(second, field, game, data_of((draws,), now + n)[0], both, 2 * n, gains)
                last_lr, other_lr = settings[0], other.settings[0]
                if backtrack.period and (backtrack.steps + t + 1) % backtrack.period == 0:
                    for i in range(2 * n):
                        point[i] = slow[i] = slow[i] + backtrack.alpha * (point[i] - slow[i])
                t += 1
        _copy_pairs(both, home)
        return t

    name = f"{method.name}_{field.__name__}_{alternates}_{single}_{apart}"
    return compile_loop(play, name, fastmath={"contract"})


@dataclass(frozen=True)
class GameChunk:
    """Steps of a game whose field is affine in one random number.

    The optimizer fills in the order of play: `turns` of α before each of θ, if they alternate, and
    Lookahead's `backtrack` and `slow` weights.
    """

    field: Field
    shape: Floats
    draws: Array  # (steps, gradients a step, replicas)
    mean: float  # of the draws: the field there is the expected one
    squares: Array  # (replicas,): the running sum of the expected field's squared norm
    turns: int = 0
    backtrack: Backtrack = _NEVER
    slow: tuple[Array, ...] = ()

    def run(self, method: Method, clocks: list[Clock], players: list[tuple[Array, ...]]) -> int:
        replicas = len(self.squares)
        if self.draws.shape[1:] != (len(method.rules) + self.turns, replicas):
            raise ValueError("a game needs one draw for each gradient of each replica")
        pairs = [*zip(*players, strict=True), self.slow or (np.empty(replicas),) * 2]
        point, *state, slow = joint = [np.array(pair).reshape(2 * replicas) for pair in pairs]
        arrays = point, np.empty_like(point), *state
        kind = self.turns > 0, replicas == 1, clocks[0] != clocks[1]
        done = _game_loop(method, self.field, *kind)(
            arrays, *clocks, self.draws, self.mean, self.shape, self.squares, self.backtrack, slow
        )
        for both, (theta, alpha) in zip(joint, pairs, strict=True):
            theta[:], alpha[:] = both[:replicas], both[replicas:]
        return int(done)
