"""Regression on calibrated columns: check a row, calibrate it, sample it, predict, then learn.

The loop applies a calibration and gathers the rows for the next; `twinstep.streams` chooses it.
"""

import math
from functools import cache

import numba
from numba import types
from numba.extending import register_jitable

from twinstep.loops.chunk import Array
from twinstep.loops.compiler import Kernel, compile_loop, fingerprint
from twinstep.loops.lanes import (
    LANES,
    as_lanes,
    first_lane,
    leading,
    local,
    nought,
    prefetch,
    total,
    zero,
)
from twinstep.loops.memory import data_of, load, pointers, store
from twinstep.loops.rls import RLS, rls_row
from twinstep.loops.stream import learn_row
from twinstep.rules import TUNER, Method
from twinstep.rules.method import Floats, Value, Values
from twinstep.rules.tuner import move_theta, move_vartheta

# Rows of the frame. A whitening matrix, if there is one, fills the rows from MIX on.
CENTRE, GAIN, SCALED, ROW, MIX = range(5)

# Entries of the tally.
STOP = 0  # why the loop returned: one of the reasons below
FILLED = 1  # rows in the window
GOAL = 2  # rows that the window is to hold
STRIDE = 3  # mean distance between sampled rows
WAIT = 4  # rows to pass before the next sample
ALARM = 5  # rises on rows that are far too large, and falls on the others
ALERT = 6  # whether to look out for such rows
ASLEEP = 7  # whether to look out for the first move of a column that has no gain yet
SKIP = 8  # whether to pass over rows in which every number is zero
STEPS = 9  # rows learned from
SEEN = 10  # rows predicted
TALLY = 11

FINISHED, FULL, LOUD, WOKE, REFUSED, DIVERGED = range(6)

LARGEST = 1e100  # of a row's length: squares, and their sums, stay finite
ROUNDING = 1e-14  # a column that moves by less than this share of its size is constant
SMALLEST = 1e-100  # and so is one that moves by less than this
_LOUDNESS = 100.0  # a row is far too large when its mean square, calibrated, passes this
_RISE, _LIMIT = 4, 32  # the alarm goes off after 8 such rows in close succession
_SHORT = 36  # rows up to this width get a loop of their own, unrolled


def _inline(function: Kernel) -> Kernel:
    """Inline before LLVM looks: it does not unroll a loop that it has already optimised apart."""
    return register_jitable(inline="always")(function)


@_inline
def _scale(x: Value, dim: int, blocks: int, centre: Value, gain: Value, out: Value) -> Floats:
    """Centre and scale a row into `out`; returns its squared length before and after."""
    before, after, last = zero(), zero(), blocks - 1
    for i in range(last):
        value = x[i]
        out[i] = scaled = (value - centre[i]) * gain[i]
        before += value * value
        after += scaled * scaled
    value = leading(x, last, dim % LANES)  # the zero after the row becomes the intercept's 1
    out[last] = scaled = (value - centre[last]) * gain[last]
    return first_lane(total(before + value * value)), first_lane(total(after + scaled * scaled))


@_inline
def _mix(scaled: Value, dim: int, blocks: int, matrix: Value, out: Value) -> Value:
    """Multiply a row and its intercept by a matrix; returns the product's squared length."""
    energy = zero()
    for i in range(blocks):
        product = zero()
        for j in range(dim + 1):
            product += scaled[j] * matrix[j * blocks + i]
        out[i] = product
        energy += product * product
    return first_lane(total(energy))


@register_jitable(error_model="numpy")
def _wake(x: Value, dim: int, centre: Value, gain: Value) -> tuple[bool, bool]:
    """Scale columns by their first move; returns whether any moved, and whether any has yet to."""
    woke = left = False
    for j in range(dim):
        if gain[j] == 0.0:
            move = abs(x[j] - centre[j])
            if move > max(ROUNDING * abs(centre[j]), SMALLEST):
                gain[j], woke = 1.0 / move, True
            else:
                left = True
    return woke, left


@_inline
def _predict(weights: Value, row: Value, blocks: int) -> Value:
    product = zero()
    for i in range(blocks):
        product += weights[i] * row[i]
    return first_lane(total(product))


@_inline
def _tune(
    fields: Values, row: Value, blocks: int, y: float, energy: float, gains: Floats, ahead: Value
) -> Value:
    """`learn_row` for the tuner at μ = 0, in two short passes.

    The rule is linear. So it can run without its gradient while the errors are being summed, and
    the second error follows from the predictions of θ and ϑ. The weights of those terms are the
    rule's own responses to unit inputs.
    """
    theta, state = fields[0], fields[1:]
    vartheta, leakless = state[0], (gains[0], gains[1], gains[2], nought())
    pull = move_theta(0.0, 0.0, (1.0, 0.0), gains)[0]
    first = move_theta(0.0, 1.0, (0.0, 0.0), gains)[0]
    second = move_vartheta(0.0, 1.0, (0.0, 0.0), gains)[1][0]
    scale = 1.0 / (1.0 + energy)
    first, second = first * scale, second * scale

    by_theta, by_vartheta = zero(), zero()
    for i in range(blocks):
        by_theta += theta[i] * row[i]
        by_vartheta += vartheta[i] * row[i]
    prediction = total(by_theta)
    error = prediction - y
    moved = pull * (total(by_vartheta) - y) + (1.0 - pull + first * energy) * error
    for i in range(blocks):
        x, old = row[i], load(state, i)
        theta[i] = new = move_theta(theta[i], nought(), old, leakless)[0] + error * (first * x)
        vartheta[i] = move_vartheta(new, nought(), old, leakless)[1][0] + moved * (second * x)
        prefetch(ahead, i)
    return first_lane(prediction)


def calibrated_loop(method: Method | None, settings: Floats, width: int, outputs: int) -> Kernel:
    """The loop for `method`. Without one it only predicts, and leaves its last row in the frame.

    The loop starts at row `start`, and returns the first row that it has not dealt with. It is
    called past numba's dispatcher, so the caller answers for types and shapes: all arrays are
    C-contiguous, but for `x`, whose rows may lie at any distance from one another.
    """
    leakless = method == TUNER and settings[2] == 0.0
    unrolled = width // LANES if leakless and width <= _SHORT and outputs == 1 else 0
    return _compile(method, len(settings), leakless, unrolled)


@cache
def _compile(method: Method | None, settings: int, leakless: bool, unrolled: int) -> Kernel:
    known = method or RLS
    rules: Values = (*known.rules, None, None)
    first, second = rules[:2]
    gains_at, normalized, version = known.gains, known.normalized, fingerprint(known)
    has_matrix, is_rule = bool(method and method.has_matrix), bool(known.rules) and not leakless

    def calibrated(
        x: Array,
        y: Array,
        out: Array,
        start: int,
        arrays: tuple[Array, ...],
        settings: Floats,
        frame: Array,
        window: Array,
        tally: Value,
    ) -> int:
        _ = version
        length, dim = x.shape
        blocks, outputs = (unrolled, 1) if unrolled else (dim // LANES + 1, y.shape[1])
        width, mixes, loud = blocks * LANES, len(frame) > MIX, _LOUDNESS * (dim + 1)
        gains = gains_at(settings, 1, settings[0])
        plain: Values = (
            data_of((frame,), CENTRE * width)
            + data_of((frame,), GAIN * width)
            + data_of((frame,), SCALED * width)
            + data_of((frame,), ROW * width)
            + data_of((frame,), MIX * width)
        )
        centre, gain, scaled, row, matrix = as_lanes(plain)
        targets, guesses = data_of((y, out), 0)
        wait, alarm, steps = tally[WAIT], tally[ALARM], tally[STEPS]
        alert, asleep, skip = tally[ALERT] > 0, tally[ASLEEP] > 0, tally[SKIP] > 0
        if unrolled:  # a trip through memory would add a quarter to each row's latency
            held = local(unrolled), local(unrolled), as_lanes(data_of(arrays, 0))[2]
            for i in range(unrolled):
                store(held, i, load(as_lanes(data_of(arrays, 0))[:2], i))
        stop, t = FINISHED, start
        while t < length:
            address = x.ctypes.data + t * x.strides[0]
            raw = pointers((address, address + 2 * x.strides[0]), 0.0, 0)
            values, ahead = as_lanes(raw)
            size, energy = _scale(values, dim, blocks, centre, gain, scaled if mixes else row)
            if mixes:
                energy = _mix(plain[SCALED], dim, blocks, matrix, row)
            for k in range(t * outputs, (t + 1) * outputs):
                size += targets[k] * targets[k]
            if not (size < LARGEST * LARGEST and energy < math.inf):
                stop = REFUSED
                break
            live = size > 0.0 or not skip
            if asleep and live:
                woke, asleep = _wake(raw[0], dim, plain[CENTRE], plain[GAIN])
                if woke:
                    if tally[STRIDE] > 2:  # the next review is far off
                        stop = WOKE
                    continue
            finite = True
            for k in range(outputs):
                fields, target = data_of(arrays, k * width), targets[t * outputs + k]
                lanes = held if unrolled else as_lanes(fields)
                if leakless and live:
                    guess = _tune(lanes, row, blocks, target, energy, gains, ahead)
                elif is_rule and live:
                    phi = plain[ROW]
                    guess = learn_row(first, second, normalized, fields, phi, width, target, gains)
                elif has_matrix and live:
                    guess = rls_row(arrays, k, plain[ROW], width, target, gains)
                else:
                    guess = _predict(lanes[0], row, blocks)
                guesses[t * outputs + k] = guess
                finite &= abs(guess) < math.inf
            if not finite:
                stop = DIVERGED
                break
            t += 1
            if not live:
                continue
            steps += 1
            if stop == WOKE:
                break
            if energy > loud and alert:
                alarm += _RISE
                if alarm >= _LIMIT:
                    stop = LOUD
                    break
                continue  # a spike says nothing about the columns' scale
            alarm = max(alarm - 1, 0)
            wait -= 1
            if wait < 0 and tally[FILLED] < tally[GOAL]:
                filled = tally[FILLED]
                for j in range(dim):
                    window[filled, j] = raw[0][j]
                for k in range(outputs):
                    window[filled, dim + k] = y[t - 1, k]
                tally[FILLED] = filled + 1
                # Irregular gaps keep a periodic signal from looking constant.
                wait = ((filled + 1) * (filled + 7) * 2654435761 >> 9) % (2 * tally[STRIDE] - 1)
                if filled + 1 == tally[GOAL]:
                    stop = FULL
                    break
        if unrolled:
            for i in range(unrolled):
                store(as_lanes(data_of(arrays, 0)), i, load(held[:2], i))
        tally[STOP], tally[WAIT], tally[ALARM], tally[STEPS] = stop, wait, alarm, steps
        tally[ASLEEP] = asleep
        tally[SEEN] += t - start
        return t

    matrix, fields = numba.float64[:, ::1], 1 + len(method.state if method else ())
    signature = numba.intp(
        numba.float64[:, :], matrix, matrix, numba.intp, types.UniTuple(matrix, fields),
        types.UniTuple(numba.float64, settings), matrix, matrix, numba.int64[::1],
    )  # fmt: skip
    name = f"{method.name if method else 'none'}_{leakless}_{unrolled}"
    loop = compile_loop(calibrated, name, _nrt=False)  # no allocation, so no reference counts
    return loop.compile(signature)  # type: ignore[attr-defined, no-any-return]
