"""Learners from the state that the first release stored.

It kept weights on z = ((x − centre) · gain) @ mix, with the intercept's weight after them.
"""

from typing import Any

import numpy as np

from twinstep.loops import diagonal_gain, online
from twinstep.loops.chunk import Array
from twinstep.rules import Method
from twinstep.rules.method import Floats
from twinstep.streams.kinds import MatrixLearner, make_learner
from twinstep.streams.learner import Learner, Shape, Summary

_CENTRE, _GAIN, _MIX = 0, 1, 4  # rows of its frame
_STEPS, _SEEN = 9, 10  # entries of its tally
_ROWS_PER_COLUMN = 4  # what its weights are worth: a constant gain forgets the rest


def from_first_release(
    method: Method, settings: Floats, shape: Shape, state: dict[str, Any]
) -> Learner:
    learner = make_learner(method, settings, shape)
    take_over(learner, state)
    return learner


def _calibration(state: dict[str, Any], dim: int) -> tuple[Array, Array, Array | None]:
    frame = state["frame"][:, :dim]
    return frame[_CENTRE], frame[_GAIN], frame[_MIX:-1] if len(frame) > _MIX else None


def model_of(state: dict[str, Any], dim: int) -> Array:
    """Each output's coefficients and intercept."""
    (centre, gain, mix), weights = _calibration(state, dim), state["arrays"][0]
    slopes = (weights[:, :dim] if mix is None else weights[:, :dim] @ mix.T) * gain
    return np.column_stack([slopes, weights[:, dim] - slopes @ centre])


def take_over(learner: Learner, state: dict[str, Any]) -> None:
    """Give a new learner that model. Without calibration, it also takes the same next steps."""
    dim, intercept, fields = learner.dim, learner.shape.intercept, state["arrays"][1:]
    (centre, gain, mix), model = _calibration(state, dim), model_of(state, dim)
    steps = int(state["tally"][_STEPS])
    learner.seen = int(state["tally"][_SEEN])
    if not learner.shape.calibrate:
        learner.assign(model)
        learner.state[:, online.STEPS] = learner.state[:, online.AGE] = steps
        if isinstance(learner, MatrixLearner) and fields:
            learner.set_metric(_metric_root(fields[0][0], dim))
            learner.diagonal[:, 0] *= intercept
        elif not isinstance(learner, MatrixLearner):
            for k, field in enumerate(fields[: len(learner.method.state)]):
                learner.rows[:, diagonal_gain.FIELDS + k, : dim + 1] = field[:, : dim + 1]
    elif steps:
        scales = 1 / np.where(gain > 0, gain, np.inf)
        root = scales if mix is None else np.linalg.inv(mix) * scales
        rows = min(steps, _ROWS_PER_COLUMN * (dim + 1))
        learner.origin = Summary(model, centre, root, rows)
        learner.settle(learner.origin)


def _metric_root(covariance: Array, dim: int) -> Array:
    order, width = [dim, *range(dim)], int(len(covariance) ** 0.5)
    values, axes = np.linalg.eigh(covariance.reshape(width, width)[np.ix_(order, order)])
    values = np.maximum(values, 1e-16 * values[-1])
    return np.asarray(np.linalg.qr(axes.T / values[:, None] ** 0.5, mode="r"))
