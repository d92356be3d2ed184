"""An online linear model in the user's units: what its two kinds, O(N²) and O(N) a row, share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, NoReturn

import numpy as np

from twinstep.loops import online
from twinstep.loops.chunk import Array
from twinstep.loops.lanes import aligned_zeros, padded
from twinstep.rules import Method
from twinstep.rules.method import Floats

MOST_COLUMNS = 2**16
MOST_MATRIX_COLUMNS = 2**11

_UNWEIGHTED = np.empty(0)


class Diverged(ValueError):
    def __init__(self, row: int) -> None:
        super().__init__(f"the weights overflowed at row {row}: lower the learning rate")
        self.row = row


class Shape(NamedTuple):
    """What cannot change while a model learns."""

    dim: int
    outputs: int = 1
    intercept: bool = True
    calibrate: bool = True  # otherwise the method sees every row just as it is
    whiten: bool | None = None  # whether the gain is a matrix; by default, if the columns are few
    orders: tuple[int, int] = (0, 1)  # how many columns the first signal has, and each other one
    steady: bool = False  # whether the intercept averages over all rows, and never tracks
    bounded: bool = False


class Summary(NamedTuple):
    """A model, and what it has seen of the columns: enough for any learner to go on from."""

    model: Array  # for each output, the coefficients and then the intercept
    centre: Array
    root: Array  # of the columns' covariance, rootᵀroot; or just their scales
    rows: float
    noise: Array | None = None  # each output's variance
    unit: float = 1.0  # the mean sample weight

    @property
    def scales(self) -> Array:
        return self.root if self.root.ndim == 1 else np.linalg.norm(self.root, axis=0)


class Learner:
    """Predicts each row, then learns from it. How rows are cut into calls changes no bit.

    Each output has a model of its own, in a row of `state` that `loops.online` describes.
    """

    _loop: Callable[..., int]
    origin: Summary | None = None  # what a migration made it from

    def __init__(self, method: Method, shape: Shape, rows: int, rest: int = 0) -> None:
        self.method, self.shape, self.dim, self.outputs = method, shape, shape.dim, shape.outputs
        width = padded(self.dim + 1)
        end = online.HEADER + rows * width
        self.state = aligned_zeros(self.outputs, end + rest)
        self.rows = self.state[:, online.HEADER : end].reshape(self.outputs, rows, width)
        self.model = self.rows[:, online.MODEL, : self.dim + 1]
        self.low, self.high = (self.rows[:, k, : self.dim] for k in (online.LOW, online.HIGH))
        self.low[:], self.high[:] = -np.inf, np.inf
        flags = shape.intercept, shape.calibrate, shape.steady and shape.calibrate
        self.state[:, [online.INTERCEPT, online.CALIBRATED, online.STEADY]] = flags
        target, out = np.empty(1), np.empty(1)
        # For `step`. A memoryview reaches single numbers faster than an array does.
        self._one: Any = target, out, target.data, out.data, self.state[0]

    # What each kind says.

    def use(self, settings: Floats) -> None:
        """Take the next steps with these settings of the method."""
        self.settings = tuple(map(float, settings))
        self.state[:, online.SETTINGS : online.SETTINGS + len(settings)] = settings
        self.state[:, online.FROZEN] = self.shape.calibrate and not settings[0]

    def assign(self, model: Array) -> None:
        """Take these coefficients and intercepts as the present ones, and as those μ pulls to."""
        self.model[:] = model

    def settle(self, summary: Summary) -> None:
        """Go on as if from the rows that `summary` tells of."""
        self.rows[:, online.LAST, : self.dim] = summary.centre
        self.rows[:, online.SPREAD, : self.dim] = summary.scales**2
        self.state[:, [online.STEPS, online.AGE, online.UNIT]] = *[summary.rows] * 2, summary.unit
        self.assign(summary.model)

    def standard_errors(self) -> Array | None:
        """Those of the coefficients, if the learner keeps their covariance."""
        return None

    # What they share.

    @property
    def seen(self) -> int:
        return int(self.state.item(0, online.SEEN))

    @seen.setter
    def seen(self, rows: int) -> None:
        self.state[:, online.SEEN] = rows

    @property
    def steps(self) -> int:
        """How many rows it has learned from."""
        return int(self.state[0, online.STEPS])

    def summary(self) -> Summary:
        """A rough one, which counts for few rows."""
        last, spread = (self.rows[0, k, : self.dim] for k in (online.LAST, online.SPREAD))
        rows = min(self.steps, self.dim + 1)
        return Summary(self.model.copy(), last * self.shape.intercept, spread**0.5, rows)

    def predict(self, x: Array) -> Array:
        return x @ self.model[:, :-1].T + self.model[:, -1]

    def step(self, x: Array, y: float) -> float:
        """`filter` for one output and one float64 row of the right shape."""
        target, out, targets, predictions, state = self._one
        targets[0] = y
        if not self._loop(
            (x if x.strides == (8,) else x.copy())[None], target, _UNWEIGHTED, out, state
        ):
            self._fail(0, x, target, self.seen)
        return predictions[0]  # type: ignore[no-any-return]

    def filter(self, x: Array, y: Array, weights: Array | None = None) -> Array:
        """The prediction made for each row before learning from it. An error changes nothing."""
        if x.shape != (len(x), self.dim) or y.shape != (len(x), self.outputs):
            raise ValueError(f"rows must have {self.dim} regressors and {self.outputs} targets")
        if x.dtype != np.float64 or x.strides[1] != x.itemsize:
            x = np.ascontiguousarray(x, np.float64)
        weights = _UNWEIGHTED if weights is None else np.ascontiguousarray(weights, np.float64)
        targets = np.ascontiguousarray(y.T, np.float64)
        out, seen = np.empty_like(targets), self.seen
        with self.atomically():
            done = min(self._run(x, targets[k], weights, out[k], k) for k in range(self.outputs))
            if done < len(x):
                self._fail(done, x[done], y[done], seen + done)
        return out.T

    @contextmanager
    def atomically(self) -> Iterator[None]:
        """An error in the block leaves the state as it was."""
        saved = self.state.copy()
        try:
            yield
        except BaseException:
            self.state[:] = saved
            raise

    def restore(self, state: Array) -> None:
        """Take the state of a learner of the same kind and shape. It may come from a file."""
        if state.shape != self.state.shape or not np.isfinite(state[:, : online.HEADER]).all():
            raise ValueError("the saved state does not fit this model")
        self.state[:] = state
        self.use(self.settings)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.method, self.settings, self.shape), np.array(self.state)

    def __setstate__(self, state: Array) -> None:
        self.restore(state)

    def _run(self, x: Array, y: Array, weights: Array, out: Array, output: int) -> int:
        return self._loop(x, y, weights, out, self.state[output])

    def _fail(self, row: int, x: Array, y: Array, sample: int) -> NoReturn:
        with np.errstate(over="ignore", invalid="ignore"):
            usable = x @ x + y @ y < online.LARGEST**2
        if usable:
            raise Diverged(row)
        refuse(row, x, y, sample)


def check_width(dim: int, matrix: bool) -> None:
    if dim > (most := MOST_MATRIX_COLUMNS if matrix else MOST_COLUMNS):
        raise ValueError(f"there are {dim:,} regressors, and the limit is {most:,}")


def refuse(row: int, x: Array, y: Array, sample: int | None = None) -> NoReturn:
    """Name the worst value of a row that cannot be used, and its place in the whole stream."""
    values = np.concatenate([x, y])
    worst = int(np.argmax(np.abs(values)))  # the first NaN, if there is one
    value = values[worst]
    what = "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else f"{value:g}"
    where = f"column {worst}" if worst < len(x) else "the target"
    place = "" if sample in (None, row) else f" (row {sample} of the stream)"
    why = ", which would overflow" if np.isfinite(value) else ""
    raise ValueError(f"row {row}{place} has {what} in {where}{why}. The model is unchanged.")


def _unpickle(method: Method, settings: Floats, shape: Any, state: dict[str, Any]) -> Learner:
    """The first release's pickles name this function."""
    from twinstep.streams.migration import from_first_release

    return from_first_release(method, settings, Shape(*shape), state)
