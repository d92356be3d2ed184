"""Online linear regression: predict each row of a stream, then learn from it."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

from numba.extending import register_jitable

from twinstep.loops.chunk import Array, Clock
from twinstep.loops.compiler import Kernel, compile_loop, fingerprint
from twinstep.loops.memory import data_of, load, store
from twinstep.loops.rls import rls_row
from twinstep.rules import Method
from twinstep.rules.method import Floats, Rule, Value, Values

# Reordering lets sums use vector lanes. The order depends on the row's length alone, so a stream
# gives the same bits however it is cut into chunks.
_summing = register_jitable(error_model="numpy", fastmath={"reassoc", "contract"}, forceinline=True)


@_summing
def _sweep(rule: Rule, fields: Values, phi: Value, dim: int, error: float, gains: Floats) -> float:
    """Apply `rule` to the gradient `error * phi`, and return the new weights' prediction."""
    weights, state = fields[0], fields[1:]
    prediction = 0.0
    for i in range(dim):
        x = phi[i]
        weight, new = rule(weights[i], error * x, load(state, i), gains)
        weights[i] = weight
        store(state, i, new)
        prediction += weight * x
    return prediction


@_summing
def learn_row(
    first: Rule,
    second: Rule | None,
    normalized: bool,
    fields: Values,
    phi: Value,
    dim: int,
    y: float,
    gains: Floats,
    weight: float,
) -> float:
    """One step on one row, through pointers; returns the prediction made before learning."""
    weights = fields[0]
    prediction, energy = 0.0, 0.0
    for i in range(dim):
        prediction += weights[i] * phi[i]
        energy += phi[i] * phi[i]
    scale = weight / (1.0 + energy) if normalized else weight
    moved = _sweep(first, fields, phi, dim, (prediction - y) * scale, gains)
    if second is not None:
        _sweep(second, fields, phi, dim, (moved - y) * scale, gains)
    return prediction


@cache
def _stream_loop(method: Method) -> Kernel:
    rules: tuple[Any, ...] = (*method.rules, None, None)
    first, second = rules[:2]
    gains_at, normalized, version = method.gains, method.normalized, fingerprint(method)
    has_matrix = method.has_matrix

    def stream(
        arrays: tuple[Array, ...], clock: Clock, phi: Array, y: Array, out: Array, squares: Array
    ) -> int:
        _ = version
        replicas, length, dim = phi.shape
        done: int = length
        for replica in range(replicas):
            fields, last_lr = data_of(arrays, replica * dim), clock.last_lr
            for t in range(done):
                row = data_of((phi,), (replica * length + t) * dim)[0]
                gains = gains_at(clock.settings, clock.step + t + 1, last_lr)
                target = y[replica, t]
                if has_matrix:
                    guess = rls_row(arrays, replica, row, dim, target, gains)
                else:
                    guess = learn_row(
                        first, second, normalized, fields, row, dim, target, gains, 1.0
                    )
                out[replica, t], last_lr = guess, clock.settings[0]
                square = (guess - target) * (guess - target)
                squares[0, replica] += square
                squares[1, replica] += square
                if not math.isfinite(square):
                    done = t
                    break
        return done

    return compile_loop(stream, method.name)


@dataclass(frozen=True)
class StreamChunk:
    """Rows of a stream, for each replica. All arrays are C-contiguous float64."""

    phi: Array  # (replicas, rows, regressors)
    y: Array  # (replicas, rows)
    predictions: Array  # like y; receives the one-step-ahead predictions
    squares: Array  # (2, replicas): two running sums of squared errors, which the caller resets

    def run(self, method: Method, clocks: list[Clock], players: list[tuple[Array, ...]]) -> int:
        (clock,), (arrays,) = clocks, players
        replicas, rows, dim = self.phi.shape
        sizes = [replicas * dim * (dim if name == "covariance" else 1) for name in method.state]
        if [array.size for array in arrays] != [replicas * dim, *sizes]:
            raise ValueError(f"the weights must have shape {(replicas, dim)}")
        if not self.y.shape == self.predictions.shape == (replicas, rows):
            raise ValueError(f"targets and predictions must have shape {(replicas, rows)}")
        loop = _stream_loop(method)
        return int(loop(arrays, clock, self.phi, self.y, self.predictions, self.squares))
