"""Online regression in a metric that learns from every row, with a memory in each of four lanes.

The metric's inverse is kept as P = U D Uᵀ, with U unit upper triangular (Bierman's factors). The
intercept comes first. So entry j of Uᵀx is what the intercept and the columns before j do not
explain of column j, and 1/D[j] is the sum of its squares. Units and offsets cancel in it.
"""

import math
from functools import cache

import numpy as np
from numba.extending import register_jitable

from twinstep.loops import online
from twinstep.loops.chunk import Array
from twinstep.loops.compiler import Kernel, fingerprint
from twinstep.loops.lanes import (
    LANES,
    as_lanes,
    first_lane,
    if_less,
    largest,
    least,
    most,
    nought,
    padded,
    zero,
)
from twinstep.loops.memory import data_of, pointers, shifted
from twinstep.loops.online import AGE, HEADER, SEEN, STEPS, TINY, UNIT
from twinstep.loops.projection import project
from twinstep.rules import TUNER
from twinstep.rules.arithmetic import jitable
from twinstep.rules.method import Value, Values
from twinstep.rules.tuner import move_theta, move_vartheta

# The header's own entries.
LEADER = online.OWN  # the lane that predicts
BETA = LEADER + 1
LEVERAGE = LEADER + 2  # a row with more takes the exact step in place of the tuner's
LEAK = LEADER + 3  # the share of the way to the anchor that the coefficients go at each row
CONSTANT_GAIN = LEADER + 4  # NLMS's step; 0 for a gain that shrinks with the metric
TARGET = LEADER + 5  # the last one that passed the gate

ANCHOR, ROWS = online.SHARED_ROWS, online.SHARED_ROWS + 1

# After the rows come these values of each lane, then its θ, ϑ, D and U (column by column, without
# the diagonal), then working space.
FORGETTING = 0
PRIOR = 1  # D of a column at its first move, times that move's square
REACH = 2  # forgetting pauses where D would pass this times the first lane's D, times its age
SLACK = 3  # unless D, times the column's spread, is still below this
HANDICAP = 4  # multiplies the loss
SCALE_RATE = 5
SCALE = 6  # a running mean of the squared error, in which no row counts for more than the gate
LOSS = 7  # likewise, but comparable between lanes
NOISE = 8  # the estimate of the noise's variance
VALUES = 9

DIFFUSE = 1e8  # forgetting also pauses where D, times the column's spread, would pass this
_GATE = 12.0**2  # an error's square beyond this many scales gets the weight that brings it back
_LEAST_SCALE = 1e-6  # of the target's squared move, so that exact data do not shut the gate
_SPREAD_RATE = 0.1
_OUTDATED = 1.25  # the first lane is renewed if its loss is this many times the leader's
_RENEWAL = 256  # rows between those checks


@register_jitable
def lengths(dim: int) -> tuple[int, int, int]:
    """A row's width, where the lanes begin in the state, and how many values each one keeps."""
    size, width = dim + 1, padded(dim + 1)
    return width, HEADER + ROWS * width, VALUES + 3 * size + size * dim // 2


@register_jitable
def root_of(own: Array, size: int) -> Array:
    """U √D, from one lane's values."""
    root, place = np.zeros((size, size)), VALUES + 3 * size
    for j in range(size):
        root[j, j] = deviation = math.sqrt(own[VALUES + 2 * size + j])
        for i in range(j):
            root[i, j] = own[place + i] * deviation
        place += j
    return root


@register_jitable
def _confine(state: Array, dim: int) -> None:
    """Where a lane has left the bounds, project its ϑ, and put θ there too. V cannot grow."""
    width, first, _ = lengths(dim)
    size = dim + 1
    low, high, point = np.full(size, -math.inf), np.full(size, math.inf), np.empty(size)
    for j in range(dim):
        low[j + 1] = state[HEADER + online.LOW * width + j]
        high[j + 1] = state[HEADER + online.HIGH * width + j]
    for lane in range(LANES):
        own, inside = state[first + lane :: LANES], True
        for j in range(size):
            point[j] = own[VALUES + size + j]
            inside &= low[j] <= own[VALUES + j] <= high[j] and low[j] <= point[j] <= high[j]
        if not inside:
            nearest = project(point, root_of(own, size), low, high)
            for j in range(size):
                own[VALUES + j] = own[VALUES + size + j] = nearest[j]


@jitable
def _watch(x: Value, dim: int, steps: float, rows: Values, diagonal: Value, prior: Value) -> None:
    """Follow the size of each column's moves. A column that has moved joins the model."""
    (last, spread), rate = rows, max(_SPREAD_RATE, 1.0 / max(steps - 1.0, 1.0))
    for j in range(dim):
        move = x[j] - last[j]
        if abs(move) > max(online.ROUNDING * abs(last[j]), online.SMALLEST):
            spread[j] += (rate if spread[j] else 1.0) * (move * move - spread[j])
            last[j] = x[j]
        if first_lane(diagonal[j + 1]) == 0.0 and spread[j] > 0.0 and steps > online.WARM_UP:
            diagonal[j + 1] = prior / spread[j]


@jitable
def _innovate(row: Value, size: int, upper: Value, diagonal: Value, out: Value) -> Value:
    """Put Uᵀx in `out`, and return xᵀPx."""
    energy, place = zero(), 0
    for j in range(size):
        even, odd = zero() + row[j], zero()
        for i in range(0, j - 1, 2):
            even += upper[place + i] * row[i]
            odd += upper[place + i + 1] * row[i + 1]
        if j % 2:
            even += upper[place + j - 1] * row[j - 1]
        out[j] = new = even + odd
        energy += diagonal[j] * new * new
        place += j
    return energy


@jitable
def _absorb(new: Value, size: int, noise: Value, upper: Value, diagonal: Value, out: Value) -> None:
    """Add a row to the metric with the weight 1/`noise`, given its Uᵀx. Put the old Px in `out`."""
    before, inverse, place = noise, 1.0 / noise, 0
    for j in range(size):
        out[j] = part = diagonal[j] * new[j]
        after, slope = before + part * new[j], new[j] * inverse
        for i in range(j):
            old, partial = upper[place + i], out[i]
            upper[place + i] = old - partial * slope
            out[i] = partial + old * part
        inverse = 1.0 / after
        diagonal[j] = diagonal[j] * (before * inverse)
        before, place = after, place + j


@cache
def matrix_loop(bounded: bool) -> Kernel:
    version = fingerprint(TUNER)

    def matrix_gain(x: Array, y: Array, weights: Array, out: Array, state: Array) -> int:
        _ = version
        length, dim = x.shape
        size, (width, first, kept) = dim + 1, lengths(dim)
        head, plain = data_of((state,), 0)[0], data_of((state,), first)[0]
        model = data_of((state,), HEADER + online.MODEL * width)[0]
        last = data_of((state,), HEADER + online.LAST * width)[0]
        spread = data_of((state,), HEADER + online.SPREAD * width)[0]
        row = data_of((state,), HEADER + online.ROW * width)[0]
        anchor = data_of((state,), HEADER + ANCHOR * width)[0]
        values = as_lanes((plain,), LANES)[0]
        theta, vartheta = shifted((values,), VALUES)[0], shifted((values,), VALUES + size)[0]
        diagonal = shifted((values,), VALUES + 2 * size)[0]
        upper = shifted((values,), VALUES + 3 * size)[0]
        new, gain = shifted((values,), kept)[0], shifted((values,), kept + size)[0]
        guesses = shifted((plain,), kept * LANES)[0]  # the first place of `new`, lane by lane

        forgetting, calibrated = values[FORGETTING], head[online.CALIBRATED] > 0.0
        growth, leader = 1.0 / forgetting, int(head[LEADER])
        gains = 1.0, head[BETA], head[BETA], nought()
        row[0], done = head[online.INTERCEPT], length
        for t in range(length):
            raw = pointers((x.ctypes.data + t * x.strides[0],), 0.0, 0)[0]
            target, weight = y[t], weights[t] if len(weights) else 1.0
            square, by_theta, by_vartheta = target * target, theta[0] * row[0], vartheta[0] * row[0]
            for j in range(dim):
                row[j + 1] = value = raw[j]
                square += value * value
                by_theta += theta[j + 1] * value
                by_vartheta += vartheta[j + 1] * value
            new[0] = by_theta
            out[t] = guesses[leader]
            if not (square < online.LARGEST**2 and abs(out[t]) < math.inf):
                done = t
                break
            silent = square == 0.0 and online.is_silence(head, last, spread, dim)
            if silent or weight == 0.0 or head[online.FROZEN]:
                continue
            error, lag = by_theta - target, by_vartheta - target
            head[STEPS] += 1.0
            head[AGE] += 1.0
            if head[STEPS] == 1.0 and calibrated:
                head[UNIT], head[TARGET] = weight, target
                if row[0]:  # the intercept takes all of the first row
                    theta[0] = vartheta[0] = theta[0] - error
                    diagonal[0] = zero() + 1.0
                    for j in range(dim):
                        last[j], upper[j * (j + 1) // 2] = raw[j], zero() - raw[j]
                    continue
            weight /= head[UNIT]

            surprise, gate = error * error * weight + TINY, zero() + math.inf
            if calibrated:
                _watch(raw, dim, head[STEPS], (last, spread), diagonal, values[PRIOR])
                expected, move = by_theta - head[TARGET], target - head[TARGET]
                floor = _LEAST_SCALE * weight * least(expected * expected, move * move)
                if head[STEPS] > online.WARM_UP:
                    gate = if_less(values[SCALE], 1e6 * TINY, gate, _GATE * (values[SCALE] + floor))
            counted = least(surprise, gate)
            noise = forgetting * (surprise / counted) * (1.0 / weight)
            energy = _innovate(row, size, upper, diagonal, new)
            if not first_lane(largest(noise + energy + surprise)) < 1.0 / TINY:
                continue  # too far from all other rows to be weighed against them
            _absorb(new, size, noise, upper, diagonal, gain)

            inverse = 1.0 / (noise + energy)
            leverage, limit, exact = energy * inverse, head[LEVERAGE], lag
            if head[CONSTANT_GAIN]:
                memory = least(head[AGE], 1.0 / (1.0 - forgetting))
                steady = head[CONSTANT_GAIN] * (noise + energy) / (noise / memory + energy)
                exact = lag * most(steady, leverage)
            # The rule is linear, so the error at the new θ follows from the errors at θ and ϑ.
            moved = move_theta(error, leverage * error, (lag, lag), gains)[0]
            moved = if_less(leverage, limit, moved, exact) * inverse
            scaled, reach = error * inverse, values[REACH] * head[AGE]
            for j in range(size):
                old = vartheta[j], vartheta[j]
                point = move_theta(theta[j], gain[j] * scaled, old, gains)[0]
                vartheta[j] = end = move_vartheta(point, gain[j] * moved, old, gains)[1][0]
                theta[j] = if_less(leverage, limit, point, end)
                variance = diagonal[j]
                grown = if_less(variance, reach * first_lane(variance), variance * growth, variance)
                if j:
                    relative = variance * spread[j - 1]
                    grown = if_less(relative, values[SLACK], variance * growth, grown)
                    diagonal[j] = if_less(relative, DIFFUSE, grown, variance)
                elif not head[online.STEADY]:
                    diagonal[j] = grown
            if head[LEAK]:
                for j in range(dim):  # the intercept makes up for it at the present row
                    pull = head[LEAK] * (vartheta[j + 1] - anchor[j])
                    shift = pull * (raw[j] * row[0])
                    theta[j + 1], vartheta[j + 1] = theta[j + 1] - pull, vartheta[j + 1] - pull
                    theta[0], vartheta[0] = theta[0] + shift, vartheta[0] + shift
            if bounded:
                _confine(state, dim)

            # All losses share one normaliser: each lane's own would favour the short memories.
            share, early = noise * inverse, 1.0 / head[STEPS]
            loss = least(surprise, largest(counted)) * first_lane(share)
            values[LOSS] = values[LOSS] * online.LOSS_MEMORY + loss + TINY
            values[SCALE] += most(values[SCALE_RATE], early) * (counted - values[SCALE])
            rate = max(1.0 - online.LOSS_MEMORY, early)
            values[NOISE] += rate * (counted * share - values[NOISE])
            if first_lane(surprise) <= first_lane(gate):
                head[TARGET] = target
            new[0], leader = values[LOSS] * values[HANDICAP], 0
            for lane in range(1, LANES):
                if guesses[lane] < guesses[leader]:
                    leader = lane
            due = leader and int(head[STEPS]) % _RENEWAL == 0
            if due and plain[LOSS * LANES] > _OUTDATED * plain[LOSS * LANES + leader]:
                for place in range(SCALE * LANES, kept * LANES, LANES):
                    plain[place] = plain[place + leader]
                plain[LOSS * LANES] *= _OUTDATED  # it has yet to earn the lead
                head[AGE] = min(head[AGE], 1.0 / (1.0 - plain[FORGETTING * LANES + leader]))

        for j in range(size):
            model[j - 1 if j else dim] = plain[(VALUES + j) * LANES + leader]
        head[LEADER] = leader
        head[SEEN] += done
        return done  # type: ignore[no-any-return]

    return online.compile_online(matrix_gain, str(bounded), allocates=bounded)
