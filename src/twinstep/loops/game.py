"""Two scalar players who step at the same time, over replicas."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from twinstep.loops.chunk import Array, Clock
from twinstep.loops.compiler import Kernel, compile_loop, fingerprint
from twinstep.loops.fused import apply_rule
from twinstep.loops.memory import data_of
from twinstep.rules import Method
from twinstep.rules.arithmetic import jitable
from twinstep.rules.method import Floats, Rule, Value, Values

Field = Callable[[Value, Value, Value, Floats], Values]


@jitable
def quadratic_field(theta: Value, alpha: Value, s: Value, shape: Floats) -> Values:
    """(∇θ f, −∇α f) for f = s(θ − α) + a(θ² − α²) + kθα, where `shape` is (a, k)."""
    a, k = shape
    return (2 * a) * theta + (s + k * alpha), (2 * a) * alpha + (s - k * theta)


@jitable
def _stage(
    rule: Rule | None, field: Field, fields: Values, s: Value, n: int, shape: Floats, gains: Floats
) -> None:
    """Take the field at the current point and apply `rule`. Each field holds θ's, then α's."""
    if rule is not None:
        point, grad = fields[0], fields[1]
        for i in range(n):
            grad[i], grad[n + i] = field(point[i], point[n + i], s[i], shape)
        apply_rule(rule, fields, 2 * n, 1.0, gains)


@cache
def _game_loop(method: Method, field: Field) -> Kernel:
    first, second = (*method.rules, None)[:2]
    gains_at, version = method.gains, fingerprint(method)

    def play(
        arrays: Values, clock: Clock, draws: Array, mean: float, shape: Floats, squares: Array
    ) -> int:
        _ = version
        steps, _, n = draws.shape
        fields, last_lr = data_of(arrays, 0), clock.last_lr
        point = fields[0]
        for t in range(steps):
            finite = True
            for i in range(n):
                by_theta, by_alpha = field(point[i], point[n + i], mean, shape)
                squares[i] += by_theta * by_theta + by_alpha * by_alpha
                finite &= math.isfinite(squares[i])
            if not finite:
                return t
            gains = gains_at(clock.settings, clock.step + t + 1, last_lr)
            now = t * draws.shape[1] * n
            _stage(first, field, fields, data_of((draws,), now)[0], n, shape, gains)
            _stage(second, field, fields, data_of((draws,), now + n)[0], n, shape, gains)
            last_lr = clock.settings[0]
        return int(steps)

    return compile_loop(play, f"{method.name}_{field.__name__}")


@dataclass(frozen=True)
class GameChunk:
    """Steps of a game whose field is affine in one random number."""

    field: Field
    shape: Floats
    draws: Array  # (steps, gradients a step, replicas)
    mean: float  # of the draws: the field there is the expected one
    squares: Array  # (replicas,): the running sum of the expected field's squared norm

    def run(self, method: Method, clock: Clock, players: list[tuple[Array, ...]]) -> int:
        if self.draws.shape[1:] != (len(method.rules), players[0][0].size):
            raise ValueError("a game needs one draw for each gradient of each replica")
        point, *state = joint = [np.concatenate(pair) for pair in zip(*players, strict=True)]
        arrays = (point, np.empty_like(point), *state)
        loop = _game_loop(method, self.field)
        done = loop(arrays, clock, self.draws, self.mean, self.shape, self.squares)
        for both, theta, alpha in zip(joint, *players, strict=True):
            theta[:], alpha[:] = both[: len(theta)], both[len(theta) :]
        return int(done)
