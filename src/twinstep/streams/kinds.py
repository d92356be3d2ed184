"""The two kinds of learner, and the choice between them."""

import math

import numpy as np
from scipy.linalg import solve_triangular

from twinstep.loops import diagonal_gain as diagonal
from twinstep.loops import matrix_gain as matrix
from twinstep.loops import online
from twinstep.loops.chunk import Array
from twinstep.loops.lanes import LANES
from twinstep.loops.rls import CEILING, RLS
from twinstep.rules import NLMS, TUNER, Method
from twinstep.rules.method import Floats
from twinstep.streams.learner import Learner, Shape, Summary, check_width
from twinstep.theory import certified_gain_limit, leverage_limit

FEW_COLUMNS = 200  # up to which the gain is a matrix by default
FEW_TAPS = 64  # likewise, for a filter on its inputs alone

# The tuner's four memories. Lane k forgets the share lr · _RATES[k] / N of its metric at each row.
_RATES = np.array([0.0, 0.05, 0.42, 1.35])
_PRIORS = 1e8, 1e6, 1e2, 1.0  # the cautious lanes carry the first few rows
_HANDICAPS = 1.0, 1.05, 1.1, 1.2  # a shorter memory must be clearly better
_SCALE_RATES = 0.01, 0.03, 0.1, 0.3  # and is the first to believe a run of large errors
# A direction is not forgotten while rows excite it this many times less than they have on average.
_WIND_UP = 5.0
_SLACK = 2.0  # but the shortest memory can always forget down to the columns' present moves
_MOST_LEVERAGE = 0.25  # below the certified limit: beyond it, the tuner's lag costs accuracy

_PAUSE = 1 / 3  # a filter's steps shrink when its input falls below this share of its usual power
_NLMS_RATE = 1 / 64
_NOVELTY = 1e5  # what is new in a column may be far smaller than its first move


def make_learner(method: Method, settings: Floats, shape: Shape) -> Learner:
    kind = MatrixLearner if has_matrix_gain(method, shape) else DiagonalLearner
    return kind(method, settings, shape)


def has_matrix_gain(method: Method, shape: Shape) -> bool:
    if method == RLS or not (shape.calibrate and method in (TUNER, NLMS)):
        return method == RLS
    long_filter = not shape.orders[0] and shape.orders[1] > FEW_TAPS
    few = shape.dim <= FEW_COLUMNS and not long_filter
    return few if shape.whiten is None else bool(shape.whiten)


class MatrixLearner(Learner):
    """The tuner with four memories, or NLMS or RLS with one, in a metric that the rows teach."""

    def __init__(self, method: Method, settings: Floats, shape: Shape) -> None:
        check_width(shape.dim, matrix=True)
        size, (_, first, kept) = shape.dim + 1, matrix.lengths(shape.dim)
        super().__init__(method, shape, matrix.ROWS, (kept + 2 * size) * LANES)
        self._loop = matrix.matrix_loop(shape.bounded)
        self.lanes = self.state[:, first:].reshape(self.outputs, -1, LANES)[:, :kept]
        ends = [matrix.VALUES + k * size for k in range(4)]
        _, self.theta, self.vartheta, self.diagonal, self.upper = np.split(self.lanes, ends, axis=1)
        self.state[:, online.UNIT] = 1.0
        self.use(settings)
        if not shape.calibrate:
            self.diagonal[:, not shape.intercept :] = self.settings[1]

    def use(self, settings: Floats) -> None:
        super().use(settings)
        lr, size = self.settings[0], self.dim + self.shape.intercept
        head, lanes = self.state, self.lanes
        lanes[:, matrix.PRIOR], lanes[:, matrix.REACH] = _PRIORS[0], np.inf
        lanes[:, matrix.HANDICAP], lanes[:, matrix.SCALE_RATE] = _HANDICAPS, _SCALE_RATES[0]
        if self.method == TUNER:
            _, beta, mu = self.settings
            forgetting = np.exp(-np.minimum(lr * _RATES / size, 5.0))
            lanes[:, matrix.FORGETTING], lanes[:, matrix.SCALE_RATE] = forgetting, _SCALE_RATES
            lanes[:, matrix.PRIOR] = _PRIORS
            lanes[:, matrix.REACH, 1:] = _WIND_UP * (1 - forgetting[1:])
            lanes[:, matrix.SLACK, -1] = _SLACK * (1 - forgetting[-1])
            head[:, matrix.BETA], head[:, matrix.LEAK] = beta, min(lr * mu, 1.0)
            head[:, matrix.LEVERAGE] = min(leverage_limit(beta), _MOST_LEVERAGE)
        elif self.method == NLMS:
            lanes[:, matrix.FORGETTING] = math.exp(-_NLMS_RATE / size)
            head[:, matrix.CONSTANT_GAIN] = lr
        else:
            lanes[:, matrix.FORGETTING], prior = self.settings
            lanes[:, matrix.PRIOR] = prior * _NOVELTY
            if not self.shape.calibrate:
                self.rows[:, online.SPREAD] = matrix.DIFFUSE / (CEILING * prior)

    def assign(self, model: Array) -> None:
        super().assign(model)
        self.theta[:] = self.vartheta[:] = np.roll(self.model, 1, axis=1)[:, :, None]
        self.rows[:, matrix.ANCHOR, : self.dim] = self.model[:, :-1]

    def settle(self, summary: Summary) -> None:
        super().settle(summary)
        scales, rows, intercept = summary.scales, summary.rows, self.shape.intercept
        root = np.diag(scales) if summary.root.ndim == 1 else summary.root
        prior = np.diag(np.where(scales, scales, 1.0) / (matrix.DIFFUSE * rows) ** 0.5)
        information = np.zeros((self.dim + 1,) * 2)
        information[0] = 1.0, *summary.centre
        information[1:, 1:] = np.linalg.qr(np.vstack([root, prior]), mode="r")
        self.set_metric(information * rows**0.5)
        self.diagonal[:, ~np.append(intercept, scales > 0)] = 0.0
        forgotten = np.maximum(rows * (1 - self.lanes[:, matrix.FORGETTING]), 1.0)
        self.diagonal[:, self.shape.steady :] *= forgotten[:, None]
        if summary.noise is not None:
            self.lanes[:, [matrix.SCALE, matrix.NOISE]] = summary.noise[:, None, None]
            self.lanes[:, matrix.LOSS] = summary.noise[:, None] / (1 - online.LOSS_MEMORY)
        self.state[:, matrix.TARGET] = self.predict(summary.centre)

    def set_metric(self, root: Array) -> None:
        """Give every lane the metric rootᵀroot. `root` is upper triangular, the intercept first."""
        pivots = np.diag(root)
        upper = solve_triangular(root / pivots[:, None], np.eye(len(root)), unit_diagonal=True)
        self.diagonal[:] = pivots[:, None] ** -2.0
        self.upper[:] = upper.T[np.tril_indices(len(root), -1)][:, None]

    def metric_root(self, output: int, lane: int) -> Array:
        """A root of the metric's inverse, P = root · rootᵀ, with the intercept first."""
        root = np.eye(self.dim + 1)
        root.T[np.tril_indices(len(root), -1)] = self.upper[output, :, lane]
        return np.asarray(root * self.diagonal[output, :, lane] ** 0.5)

    def standard_errors(self) -> Array | None:
        if self.method == NLMS:
            return None
        errors = np.empty((self.outputs, self.dim))
        for k, lane in enumerate(self.state[:, matrix.LEADER].astype(int)):
            forgetting, noise = self.lanes[k, [matrix.FORGETTING, matrix.NOISE], lane]
            # Rows that fade count twice in the estimate's variance, and once in the metric.
            fading = forgetting**self.steps
            variances = np.square(self.metric_root(k, lane)).sum(1)[1:]
            variances *= noise * (1 + fading) / (1 + forgetting)
            errors[k] = np.where(self.diagonal[k, 1:, lane] > 0, variances**0.5, np.inf)
        return errors

    def restore(self, state: Array) -> None:
        super().restore(state)
        self.state[:, matrix.LEADER] = self.state[:, matrix.LEADER].clip(0, LANES - 1)


class DiagonalLearner(Learner):
    """Any rule, on columns that are centred and scaled as they come; or on the rows as they are."""

    takes_steps = True

    def __init__(self, method: Method, settings: Floats, shape: Shape) -> None:
        check_width(shape.dim, matrix=False)
        super().__init__(method, shape, diagonal.FIELDS + max(len(method.state), 1))
        dim = self.dim
        self._loop = diagonal.diagonal_loop(method, len(settings), dim, self.takes_steps)
        self.centre, self.gain = self.rows[:, diagonal.CENTRE], self.rows[:, diagonal.GAIN]
        self.points = self.rows[:, diagonal.KEPT : diagonal.KEPT + diagonal.points(method)]
        self.gain[:, :dim] = 1 / online.SMALLEST if shape.calibrate else 1.0
        self.centre[:, dim], self.gain[:, dim] = -1.0, shape.intercept
        self.use(settings)

    def use(self, settings: Floats) -> None:
        super().use(settings)
        head, guarded = self.state, self.shape.calibrate and self.method.normalized
        if guarded and self.method == TUNER:  # the kept weights would hide a divergence
            lr, beta, mu = self.settings
            guarded = beta < 1 and mu < 1 and lr <= certified_gain_limit(beta, mu)
        head[:, diagonal.GUARDED], head[:, diagonal.BOUNDED] = guarded, self.shape.bounded
        head[:, [diagonal.FIRST_SPAN, diagonal.SPAN]] = np.maximum(self.shape.orders, (0, 1))
        lags = max(self.shape.orders) if self.shape.calibrate and self.takes_steps else 0
        head[:, diagonal.CONSTANT] = max(_PAUSE * lags, 1.0)
        head[:, [diagonal.LOSS, diagonal.KEPT_LOSS]] *= guarded

    def assign(self, model: Array) -> None:
        super().assign(model)
        dim, slopes = self.dim, self.model[:, :-1]
        self.points[:, :, :dim] = (slopes / self.gain[:, :dim])[:, None]
        if self.shape.intercept:
            level = self.model[:, -1] + (slopes * self.centre[:, :dim]).sum(1)
            self.points[:, :, dim] = (level / self.gain[:, dim])[:, None]

    def settle(self, summary: Summary) -> None:
        first, span = self.shape.orders
        signals = np.maximum((np.arange(self.dim) - first) // max(span, 1) + 1, 0)
        centre, spread = (
            np.bincount(signals, values)[signals] / np.bincount(signals)[signals]
            for values in (summary.centre, summary.scales**2)
        )
        summary = summary._replace(centre=centre, root=spread**0.5)
        self.centre[:, : self.dim] = centre
        self.gain[:, : self.dim] = 1 / np.maximum(summary.root, online.SMALLEST)
        self.state[:, diagonal.REVIEWS] = summary.rows
        super().settle(summary)

    def learning_model(self) -> Array:
        """As `model`, but always of the weights that learn, and never of the kept ones."""
        model = (self.rows[:, diagonal.THETA] * self.gain)[:, : self.dim + 1]
        model[:, -1] = -(model * self.centre[:, : self.dim + 1]).sum(1)
        return np.asarray(model)
