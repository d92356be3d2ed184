"""Online regression at O(N) a row: a rule steps on columns whose centres and scales run along.

A change of a centre or a scale leaves every prediction as it was, so nothing restarts. Beside the
weights that learn, a second set keeps the last ones that did well, and the better set predicts.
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
    WIDE,
    as_lanes,
    first_lane,
    if_less,
    leading,
    least,
    most,
    nought,
    padded,
    prefetch,
    root,
    total,
    zero,
)
from twinstep.loops.memory import data_of, pointers, read_tuple, rows_from, shifted
from twinstep.loops.online import AGE, HEADER, LOSS_MEMORY, SEEN, STEPS, TINY, UNIT
from twinstep.loops.stream import learn_row
from twinstep.rules import TUNER, Method
from twinstep.rules.arithmetic import jitable
from twinstep.rules.method import Floats, Value, Values
from twinstep.rules.tuner import move_theta, move_vartheta

# The header's own entries.
GUARDED = online.OWN  # whether the kept weights are in use
LOSS, KEPT_LOSS = GUARDED + 1, GUARDED + 2
WAIT = GUARDED + 3  # rows until the next review of the centres and scales
REVIEWS = GUARDED + 4
FIRST_SPAN, SPAN = GUARDED + 5, GUARDED + 6  # the lags of one signal share a centre and a scale
BOUNDED = GUARDED + 7
CONSTANT = GUARDED + 8  # in the normaliser, beside ‖z‖²

# The loop's own rows. A step takes z = (x − centre) · gain. The rule's other fields come last.
CENTRE, GAIN, NEXT_CENTRE, KEPT, THETA, FIELDS = range(online.SHARED_ROWS, online.SHARED_ROWS + 6)

REVIEW_MEMORY = 16
_SPACING, _LONGEST_WAIT = 256, 128  # reviews lie a 256th of the metric's age apart
_CLIP = 8.0  # scales: no move counts for more, so that one spike cannot spoil a scale
_UPHEAVAL = 100.0  # a row this many times too loud makes the reviews frequent again
_BETTER, _WORSE = 1.5, 4.0  # ratios of the losses at which one set is copied to the other
_LEVEL_ROWS = 32  # over which the kept intercept averages, so that no slopes is a fair rival
_LEVEL_GAIN = 4.0  # a steady intercept's step at row n is about this over n
_SHORT = 24  # fewer columns get a loop of their own, unrolled

_LEARN, _AGAIN, _PASS, _STOP = range(4)  # what becomes of a row


def points(method: Method) -> int:
    """How many rows, from KEPT on, hold weights."""
    return 4 if method.state == TUNER.state else 2


@jitable
def _sweep(x: Values, rest: int, last: int, apart: int, rows: Values, owed: Values) -> Values:
    """Finish the tuner's step on the row before, and measure this row, in one pass over memory.

    Returns the last lanes of z, ‖z‖², and the predictions of the kept weights, θ and ϑ.

    Args:
        x: This row, and one to prefetch.
        apart: 0 if all columns share a centre and a gain, which then take no room in the cache.
        owed: The row before, the last lanes of its z, and its `_responses`.
    """
    (values, ahead), (centre, gain, _, kept, _, _) = x, rows
    # The zero after the row becomes the intercept's 1.
    z = tail = (leading(values, last, rest) - centre[last]) * gain[last]
    theta, vartheta = _tune(rows, last, owed[1], owed[2])
    energy, by_kept, by_theta, by_vartheta = z * z, z * kept[last], z * theta, z * vartheta
    for i in range(last):
        offset, scale = centre[i * apart], gain[i * apart]
        theta, vartheta = _tune(rows, i, (owed[0][i] - offset) * scale, owed[2])
        z = (values[i] - offset) * scale
        energy += z * z
        by_kept += z * kept[i]
        by_theta += z * theta
        by_vartheta += z * vartheta
        prefetch(ahead, i * apart)
    backup = first_lane(total(by_kept))
    return tail, first_lane(total(energy)), backup, total(by_theta), total(by_vartheta)


@jitable
def _tune(rows: Values, i: int, z: Value, step: Values) -> Values:
    """Run the rule without its gradient on some lanes, and add that gradient's part."""
    (theta, vartheta), (beta, first, second) = rows[-2:], step
    gains, old = (0.0, 0.0, beta, nought()), (vartheta[i], vartheta[i])
    theta[i] = point = move_theta(theta[i], nought(), old, gains)[0] + first * z
    vartheta[i] = end = move_vartheta(point, nought(), old, gains)[1][0] + second * z
    return point, end


@register_jitable(error_model="numpy", fastmath={"reassoc"})
def _pool(head: Value, row: int, dim: int) -> None:
    """Give the lags of each signal their mean."""
    values = shifted((head,), HEADER + row * padded(dim + 1))[0]
    first, span, start = int(head[FIRST_SPAN]), int(head[SPAN]), 0
    while start < dim and max(first, span) > 1:
        stop, mean = min(start + (span if start or not first else first), dim), 0.0
        base = values[start]
        for j in range(start, stop):
            mean += values[j] - base
        mean = base + mean / (stop - start)
        for j in range(start, stop):
            values[j] = mean
        start = stop


@register_jitable(error_model="numpy")
def _review(head: Value, x: Value, dim: int, count: int) -> None:
    """Let a row move the centres and the scales, and restate `count` rows of weights for them."""
    plain, width = shifted((head,), HEADER)[0], padded(dim + 1)
    blocks, (rows, values) = width // LANES, as_lanes((plain, x), LANES)
    head[REVIEWS] += 1.0
    rate = 1.0 / min(head[REVIEWS], REVIEW_MEMORY)
    known = 1.0 if head[STEPS] > online.WARM_UP else 0.0  # whether the scales can be trusted
    drift = head[online.INTERCEPT] * (1.0 / head[REVIEWS] if head[online.STEADY] else rate)
    for i in range(blocks):
        value = leading(values, i, dim - i * LANES)
        centre, spread = rows[CENTRE * blocks + i], rows[online.SPREAD * blocks + i]
        change, move = value - rows[online.LAST * blocks + i], value - centre
        reach = if_less(0.0, spread * known, _CLIP * root(spread), math.inf)
        move = most(least(move, reach), 0.0 - reach)
        rows[NEXT_CENTRE * blocks + i] = centre + drift * move
        # A column that stands still says nothing about its scale.
        grown = if_less(0.0, spread, spread + rate * (move * move - spread), move * move)
        still = most(online.ROUNDING**2 * value * value, online.SMALLEST**2)
        rows[online.SPREAD * blocks + i] = if_less(still, change * change, grown, spread)
        rows[online.LAST * blocks + i] = value
    for which in NEXT_CENTRE, online.SPREAD:
        _pool(head, which, dim)

    # The intercept's 1 is a column too. A steady one fades, so that its steps make an average.
    fading = 1.0
    if head[online.STEADY]:
        fading = max(head[STEPS] * head[online.SETTINGS] / (_LEVEL_GAIN * (dim + 1)), 1.0)
    for j in range(dim, width):
        plain[NEXT_CENTRE * width + j] = plain[CENTRE * width + j]
        plain[online.SPREAD * width + j] = fading
    for i in range(blocks):
        old, spread = rows[GAIN * blocks + i], rows[online.SPREAD * blocks + i]
        scale = if_less(0.0, spread, root(spread), online.SMALLEST)
        rows[GAIN * blocks + i] = if_less(0.0, old, 1.0 / scale, old)
        shift = (rows[NEXT_CENTRE * blocks + i] - rows[CENTRE * blocks + i]) * old
        rows[CENTRE * blocks + i] = rows[NEXT_CENTRE * blocks + i]
        rows[NEXT_CENTRE * blocks + i], rows[online.ROW * blocks + i] = shift, old * scale
    for k in range(KEPT, KEPT + count):
        rise = zero()
        for i in range(blocks):
            rise += rows[k * blocks + i] * rows[NEXT_CENTRE * blocks + i]
            rows[k * blocks + i] = rows[k * blocks + i] * rows[online.ROW * blocks + i]
        if head[online.INTERCEPT]:
            plain[k * width + dim] += first_lane(total(rise)) / plain[GAIN * width + dim]
    if count > 3:  # the leak pulls the slopes alone
        plain[(KEPT + 3) * width + dim] = plain[THETA * width + dim]
    # Irregular gaps keep a periodic signal from looking constant.
    least_stride = head[SPAN] // REVIEW_MEMORY  # a row of lags holds the rows before it
    stride = int(max(min(head[AGE] / _SPACING, _LONGEST_WAIT), least_stride))
    stride = 0 if head[STEPS] < _LEVEL_ROWS else stride
    turn = int(head[REVIEWS]) % 65536
    head[WAIT] = 1 + (turn * (turn + 6) * 2654435761 >> 9) % (2 * stride + 1)


@register_jitable(error_model="numpy")
def _attend(head: Value, x: Value, dim: int, count: int, row: Floats, reviewed: bool) -> Values:
    """All that a row may need before its step. Returns what to do next, and the row's weight.

    Args:
        row: Its target and its sample weight, ‖z‖², and the predictions of θ and the kept weights.
    """
    target, weight, energy, guess, backup = row
    plain, width = shifted((head,), HEADER)[0], padded(dim + 1)
    centre, last = shifted((plain,), CENTRE * width)[0], shifted((plain,), online.LAST * width)[0]
    square, spread = target * target, shifted((plain,), online.SPREAD * width)[0]
    for j in range(dim):
        square += x[j] * x[j]
    if not (square < online.LARGEST**2 and abs(guess) < math.inf):
        return _STOP, 0.0
    if weight == 0.0 or head[online.FROZEN]:
        return _PASS, 0.0
    if square == 0.0 and online.is_silence(head, last, spread, dim):
        return _PASS, 0.0
    head[UNIT] = max(head[UNIT], weight)
    if not head[online.CALIBRATED]:
        head[WAIT] = _LONGEST_WAIT**2
    elif not head[STEPS] and head[online.INTERCEPT]:  # the intercept takes all of the first row
        for j in range(dim):
            centre[j] = last[j] = x[j]
        _pool(head, CENTRE, dim)
        for j in range(dim):
            target -= plain[online.MODEL * width + j] * (x[j] - centre[j])
        for k in range(KEPT, KEPT + count):
            plain[k * width + dim] = target
        head[STEPS] = head[REVIEWS] = 1.0
        return _PASS, 0.0
    elif not reviewed and (head[WAIT] <= 0.0 or not energy < _loudness(dim)):
        if not energy < _UPHEAVAL * _loudness(dim):
            head[AGE] = 0.0
        _review(head, x, dim, count)
        return _AGAIN, 0.0
    elif head[STEPS] < _LEVEL_ROWS:
        if head[GUARDED] and head[online.INTERCEPT]:
            rise = (target - backup) / (head[STEPS] + 1.0)
            plain[KEPT * width + dim] += rise / plain[GAIN * width + dim]
        if head[STEPS] < online.WARM_UP:
            return _LEARN, 0.0
    return _LEARN, weight / head[UNIT]


@register_jitable
def _count(head: Value, rows: int) -> None:
    head[STEPS], head[AGE], head[WAIT] = head[STEPS] + rows, head[AGE] + rows, head[WAIT] - rows


@register_jitable
def _loudness(dim: int) -> float:
    """A row whose ‖z‖² passes this brings the next review forward."""
    return 4.0 * dim + 32.0


@register_jitable(error_model="numpy")
def _tempered(first: float, second: float, loss: float) -> tuple[float, float]:
    """Two squared errors, scaled down alike so that the smaller at most doubles the loss."""
    share = loss / min(first, second) if min(first, second) > loss > 1e6 * TINY else 1.0
    return first * share, second * share


@register_jitable
def _copy(plain: Value, width: int, source: int, start: int, stop: int) -> None:
    for k in range(start, stop):
        for j in range(width):
            plain[k * width + j] = plain[source * width + j]


@register_jitable(error_model="numpy")
def _confine(plain: Value, dim: int, width: int, moving: int) -> None:
    """The metric is diagonal, so projecting is clipping. If θ or ϑ is outside, both go to ϑ's."""
    end = (THETA + moving - 1) * width
    for j in range(dim):
        gain = plain[GAIN * width + j]
        low, high = plain[online.LOW * width + j] / gain, plain[online.HIGH * width + j] / gain
        if not (low <= plain[THETA * width + j] <= high and low <= plain[end + j] <= high):
            plain[THETA * width + j] = plain[end + j] = min(max(plain[end + j], low), high)


@jitable
def _responses(errors: Values, energy: float, scale: float, gains: Floats) -> Values:
    """β, and the multiples of z that the tuner at μ = 0 adds to θ and to ϑ, given their errors.

    The rule is linear. So the second gradient follows from those two errors, and the weights of the
    terms are the rule's own responses to unit inputs.
    """
    error, lag = errors
    pull = move_theta(0.0, 0.0, (1.0, 0.0), gains)[0]
    first = move_theta(0.0, 1.0, (0.0, 0.0), gains)[0] * scale
    second = move_vartheta(0.0, 1.0, (0.0, 0.0), gains)[1][0] * scale
    moved = second * pull * lag + second * (1.0 - pull + first * energy) * error
    return pull, first * error, moved


def diagonal_loop(method: Method, settings: int, dim: int, steps: bool = True) -> Kernel:
    """The loop for `method`. Unless it `steps`, it only leaves z in the state, for another to."""
    short = method == TUNER and steps and dim < _SHORT
    return _compile(method, settings, steps, dim // LANES if short else -1)


@cache
def _compile(method: Method, settings: int, steps: bool, unrolled: int) -> Kernel:
    lanes = WIDE if unrolled < 0 else LANES
    rules: Values = (*method.rules, None, None)
    first, second = rules[:2]
    gains_at, normalized, version = method.gains, method.normalized, fingerprint(method)
    is_tuner, count, places = method == TUNER and steps, points(method), 1 + len(method.state)
    moving = min(count - 1, 2)  # θ, and ϑ if there is one

    def diagonal_gain(x: Array, y: Array, weights: Array, out: Array, state: Array) -> int:
        _ = version
        length, dim = x.shape
        end = dim // lanes if unrolled < 0 else unrolled
        width = padded(end * lanes + 1)
        head, plain = data_of((state,), 0)[0], data_of((state,), HEADER)[0]
        z = shifted((plain,), online.ROW * width)[0]
        fields = rows_from(plain, THETA * width, width, places)
        rows = as_lanes(rows_from(plain, CENTRE * width, width, 6), lanes)
        centre, gain, _, kept, theta, _ = rows
        row, model = as_lanes((z, plain), lanes)
        apart = 1 if unrolled >= 0 or (head[FIRST_SPAN] or head[SPAN]) < dim else 0
        gains = gains_at(read_tuple(state, online.SETTINGS, settings), 1, state[online.SETTINGS])
        guarded, bounded, constant = head[GUARDED] > 0.0, head[BOUNDED] > 0.0, head[CONSTANT]
        loss, kept_loss = abs(head[LOSS]), abs(head[KEPT_LOSS])
        loud = _loudness(dim) if head[online.CALIBRATED] else online.LARGEST
        learned = free = 0  # rows since `_attend` last ran, and how many may do without it
        nothing = centre[0] - centre[0]
        owed = paid = centre, nothing, (0.0, nothing, nothing)
        t, reviewed = 0, -1
        while True:
            # Past the last row, any memory serves: that pass only finishes the step.
            address = np.intp(x.ctypes.data) + t * x.strides[0]
            address = address if t < length else np.intp(state.ctypes.data)
            raw = pointers((address, address + 2 * x.strides[0]), 0.0, 0)
            values = as_lanes(raw, lanes)
            sums = _sweep(values, dim % lanes, end, apart, rows, owed)
            (tail, energy, backup, by_theta, by_vartheta), owed = sums, paid
            if t == length and not steps:  # another has yet to take it
                break
            if kept_loss > _BETTER * loss:
                _copy(plain, width, THETA, KEPT, THETA)
                kept_loss = loss
                continue
            if loss > _WORSE * kept_loss:
                _copy(plain, width, KEPT, THETA, THETA + moving)
                loss = kept_loss
                continue
            if t == length:
                break
            target, weight, guess = y[t], 1.0, first_lane(by_theta)
            out[t] = backup if kept_loss < loss else guess
            usual = energy < loud and target * target + guess * guess < online.LARGEST
            if learned >= free or target == 0.0 or not usual:
                _count(head, learned)
                numbers = target, weights[t] if len(weights) else 1.0, energy, guess, backup
                verdict, weight = _attend(head, raw[0], dim, count, numbers, reviewed == t)
                learned = 0
                free = int(head[WAIT]) if weight == 1.0 and not len(weights) else 0
                if verdict == _STOP:
                    break
                if verdict == _AGAIN:  # with the new centres and scales
                    reviewed = t
                    continue
                if verdict == _PASS:
                    t += 1
                    continue

            if is_tuner and gains[-1] == 0.0 and not bounded:
                errors = by_theta - target, by_vartheta - target
                owed = (
                    values[0],
                    tail,
                    _responses(errors, energy, weight / (constant + energy), gains),
                )
            else:
                for i in range(end):
                    row[i] = (values[0][i] - centre[i]) * gain[i]
                row[end] = tail
                if steps:
                    scale = weight / (constant + energy) if normalized else weight
                    learn_row(first, second, False, fields, z, width, target, gains, scale)
                if bounded:
                    _confine(plain, dim, width, moving)
            if guarded:
                mine, other = weight * (guess - target) ** 2, weight * (backup - target) ** 2
                if mine > loss or other > kept_loss:
                    mine, other = _tempered(mine, other, min(loss, kept_loss))
                loss = LOSS_MEMORY * loss + (mine + TINY)
                kept_loss = LOSS_MEMORY * kept_loss + (other + TINY)
            t, learned = t + 1, learned + 1

        head[LOSS], head[KEPT_LOSS] = loss, kept_loss
        _count(head, learned)
        head[SEEN] += t
        if not head[online.FROZEN]:
            best = kept if kept_loss < loss else theta
            model[end] = best[end] * gain[end]
            level = model[end] * centre[end]
            for i in range(end):
                model[i] = best[i] * gain[i]
                level += model[i] * centre[i]
            plain[dim] = 0.0 - first_lane(total(level))
            for j in range(dim if bounded else 0):  # against the product's rounding
                low, high = plain[online.LOW * width + j], plain[online.HIGH * width + j]
                plain[j] = min(max(plain[j], low), high)
        return t

    return online.compile_online(diagonal_gain, f"{method.name}_{steps}_{unrolled + 1}")
