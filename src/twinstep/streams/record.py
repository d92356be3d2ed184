"""The model of a whole record, which gives every row its weight whatever its place."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
from scipy.linalg import lapack

from twinstep.loops.chunk import Array
from twinstep.loops.online import ROUNDING, SMALLEST
from twinstep.loops.projection import project
from twinstep.streams.kinds import DiagonalLearner
from twinstep.streams.learner import Learner, Summary

Block = tuple[Array, Array, Array | None]  # regressors, targets, and any weights

MOST_SOLVED = 2**10  # columns, by default: least squares costs O(N²) a row
_VALUES = 2**15  # in a piece that is factorised, which then stays in the cache
_BLOCKED = 100  # columns from which a blocked factorisation is the faster
_SNAPSHOTS = 64  # in an average


def fit(learner: Learner, blocks: Iterable[Block], count: int) -> None:
    """Give a new learner the model of `count` finite rows, ready to go on from there.

    It is least squares; or, at O(N) a row, the average of the weights over one pass's second half.
    """
    shape = learner.shape
    solves = shape.whiten is None and shape.dim <= MOST_SOLVED
    if solves or not isinstance(learner, DiagonalLearner):
        bounds = (learner.low, learner.high) if shape.bounded else None
        learner.settle(least_squares(blocks, learner.model[:, :-1], shape.intercept, bounds))
        learner.seen = count
        return
    models = []
    for block in _pieces(blocks, -(-count // (2 * _SNAPSHOTS))):
        learner.filter(*block)
        if 2 * learner.seen > count:
            models.append(learner.learning_model())
    average = np.mean(models, axis=0)
    average[:, :-1] = average[:, :-1].clip(learner.low, learner.high)
    learner.assign(average)


def least_squares(
    blocks: Iterable[Block],
    start: Array,
    intercept: bool,
    bounds: tuple[Array, Array] | None = None,
) -> Summary:
    """What the rows leave open stays as in `start`, which has the coefficients of each output."""
    outputs, dim = start.shape
    triangle, origin, count, mass = _factorise(blocks, dim + outputs, intercept)
    mean = origin + triangle[0, 1:] / triangle[0, 0] if intercept else origin
    root, targets = np.hsplit(triangle[intercept:, intercept:] / mass**0.5, [dim])
    centre, scales = mean[:dim], np.linalg.norm(root, axis=0)
    moves = scales > np.maximum(ROUNDING * np.abs(centre), SMALLEST)
    root[:, ~moves], scales = 0.0, scales[moves]
    slopes, rank = start.copy(), 0
    if moves.any():
        left, values, right = np.linalg.svd(root[:, moves] / scales, full_matrices=False)
        # The columns' own rounding, which grows with their offsets, is no signal.
        floor = min(ROUNDING * np.linalg.norm(np.hypot(centre[moves], scales) / scales), 1e-7)
        known = values > floor * values[0]
        rank, inverse = known.sum(), right.T / np.maximum(values, 1e-6 * ~known) / scales[:, None]
        rest = targets - root @ slopes.T
        slopes[:, moves] += (inverse[:, known] @ (left[:, known].T @ rest)).T
        for row, low, high in zip(slopes, *bounds, strict=True) if bounds else ():
            row[moves] = project(row[moves], np.ascontiguousarray(inverse), low[moves], high[moves])
    squares = np.square(targets - root @ slopes.T).sum(0)
    noise = squares * count / max(count - rank - intercept, 1)
    model = np.column_stack([slopes, mean[dim:] - slopes @ centre])
    return Summary(model, centre, root[:dim], count, noise, mass / count)


def _factorise(
    blocks: Iterable[Block], width: int, intercept: bool
) -> tuple[Array, Array, int, float]:
    """R of the weighted rows [1, x, y] less an origin; that origin; the rows' count and weight."""
    size = width + intercept
    triangle, origin, count, mass = np.zeros((size, size)), np.zeros(width), 0, 0.0
    for x, y, weights in _pieces(blocks, max(_VALUES // size, 4 * size)):
        if weights is not None:
            x, y, weights = x[weights > 0], y[weights > 0], weights[weights > 0]
        if not len(x):
            continue
        stack = np.empty((size + len(x), size), order="F")
        stack[:size], rows = triangle, stack[size:]
        rows[:, 0], rows[:, intercept : -y.shape[1]], rows[:, -y.shape[1] :] = 1.0, x, y
        if intercept:  # less one of its own values, a constant column is exactly 0
            origin = origin if count else np.sort(rows[:9, 1:], axis=0)[min(len(x), 9) // 2]
            rows[:, 1:] -= origin
        if weights is not None:
            rows *= weights[:, None] ** 0.5
        factorise = lapack.dgeqrf if size < _BLOCKED else partial(lapack.dgeqrt, 32)
        triangle = np.triu(factorise(stack, overwrite_a=True)[0][:size])
        count, mass = count + len(x), mass + (len(x) if weights is None else weights.sum())
    return triangle, origin, count, mass


def _pieces(blocks: Iterable[Block], rows: int) -> Iterator[Block]:
    for x, y, weights in blocks:
        for start in range(0, len(x), rows):
            part = slice(start, start + rows)
            yield x[part], y[part], None if weights is None else weights[part]
