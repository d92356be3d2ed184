"""An online linear model in the user's units, over a method that sees calibrated columns."""

from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from twinstep.loops import calibrated as loop
from twinstep.loops.calibrated import CENTRE, GAIN, MIX, STOP
from twinstep.loops.chunk import Array
from twinstep.loops.lanes import aligned_zeros, padded
from twinstep.rules import Method
from twinstep.rules.method import Floats
from twinstep.streams.calibration import Calibration, recalibrate

MOST_COLUMNS = 2**16
MOST_MATRIX_COLUMNS = 2**11  # for RLS and for whitening, which keep an N × N matrix
_WINDOW = 256  # sampled rows behind a calibration
_FIRST_SLOPES = 4  # rows before which only the intercept is learned
_AFTER_JUMP = 16  # rows behind the first calibration after a jump
_AFTER_WAKING = 64  # and after a column's first move
_LONGEST_STRIDE = 1024


class Diverged(ValueError):
    def __init__(self, row: int) -> None:
        super().__init__(f"the weights overflowed at row {row}: lower the learning rate")
        self.row = row


class Learner:
    """Predicts each row, then learns from it.

    The calibration is reviewed on a sample of the rows after 1, 4, 8, 16, ... of them, and at once
    when rows become far larger or a column first moves. Mostly it stands. If not, the model keeps
    its coefficients, and the method starts afresh from them with one pass over the sample. All of
    this depends on the rows alone, never on how they are cut into calls.

    Args:
        method: `None` is for a subclass that takes the steps itself.
        calibrate: Otherwise the method sees every row just as it is.
        whiten: `None` whitens few columns, if they are collinear.
    """

    def __init__(
        self,
        method: Method | None,
        settings: Floats,
        dim: int,
        outputs: int = 1,
        intercept: bool = True,
        calibrate: bool = True,
        whiten: bool | None = None,
    ) -> None:
        check_width(dim, matrix=bool(whiten) or bool(method and method.has_matrix))
        self.method, self.dim, self.outputs, self.width = method, dim, outputs, padded(dim + 1)
        self._intercept, self._whiten = intercept, whiten
        self.arrays = tuple(
            aligned_zeros(outputs, self.width ** (2 if field == "covariance" else 1))
            for field in ("weights", *(method.state if method else ()))
        )
        self._tally = np.zeros(loop.TALLY, np.int64)
        self._tally[[loop.GOAL, loop.STRIDE, loop.SKIP]] = calibrate
        rows = max(_WINDOW, 1 << (4 * dim).bit_length() if whiten else 0)
        self._window = np.empty((rows * calibrate, dim + outputs))
        self._longest = 0  # rows that the longest sample so far has spanned
        self._frame = self._framed(Calibration(np.zeros(dim), np.full(dim, 1.0 - calibrate)))
        target, out = np.empty((1, outputs)), np.empty((1, outputs))
        # For `step`. A memoryview reaches single numbers faster than an array does.
        self._one: Any = target, out, target[0].data, out[0].data, self._tally.data
        self.use(settings)
        self._restart_method()

    def use(self, settings: Floats) -> None:
        """Take the next steps with these settings of the method."""
        self.settings = tuple(map(float, settings))
        self._loop = loop.calibrated_loop(self.method, self.settings, self.width, self.outputs)

    def borrow(self, arrays: tuple[Array, ...]) -> None:
        """Work in place on another's weights, and on as many fields of its state as follow."""
        for lent, own in zip(arrays, self.arrays, strict=False):
            if (lent.size, lent.dtype) != (own.size, own.dtype) or not lent.flags.c_contiguous:
                raise ValueError("the optimizer's state does not fit this model")
        self.arrays = (*(a.reshape(self.outputs, -1) for a in arrays), *self.arrays[len(arrays) :])

    @property
    def seen(self) -> int:
        return int(self._tally[loop.SEEN])

    @property
    def calibration(self) -> Calibration:
        frame = self._frame[:, : self.dim]
        return Calibration(frame[CENTRE], frame[GAIN], frame[MIX:-1] if len(frame) > MIX else None)

    def coefficients(self) -> Array:
        """One row for each output."""
        return self.calibration.coefficients(self.arrays[0][:, : self.dim])

    def intercepts(self) -> Array:
        return self.predict(np.zeros(self.dim))

    def predict(self, x: Array) -> Array:
        centred = x - self._frame[CENTRE, : self.dim]
        return centred @ self.coefficients().T + self.arrays[0][:, self.dim]

    def step(self, x: Array, y: Array | float) -> memoryview:
        """`filter` for one float64 row of the right shape. The next call overwrites the result."""
        target, out, targets, predictions, tally = self._one
        row = (x if x.strides == (8,) else x.copy())[None]
        if isinstance(y, float):
            targets[0] = y
        else:
            target[0] = y
        self._loop(
            row, target, out, 0, self.arrays, self.settings, self._frame, self._window, self._tally
        )
        if tally[STOP]:
            self._attend(row, target, 0)
        return predictions  # type: ignore[no-any-return]

    def filter(self, x: Array, y: Array) -> Array:
        """The prediction made for each row before learning from it. An error changes nothing."""
        if x.shape != (len(x), self.dim) or y.shape != (len(x), self.outputs):
            raise ValueError(f"rows must have {self.dim} regressors and {self.outputs} targets")
        if x.dtype != np.float64 or x.strides[1] != x.itemsize:
            x = np.ascontiguousarray(x, np.float64)
        y = np.ascontiguousarray(y, np.float64)
        out, done, saved = np.empty_like(y), 0, self.snapshot()
        try:
            while done < len(x):
                done = self._run(x, y, out, done, self._tally)
                self._attend(x, y, done)
        except BaseException:
            self.restore(saved)
            raise
        return out

    def snapshot(self) -> dict[str, Any]:
        """The state as arrays. The sample is not copied, as its filled rows never change."""
        return {
            "tally": self._tally.copy(),
            "frame": self._frame.copy(),
            "sample": self._window[: self._tally[loop.FILLED]],
            "longest": self._longest,
            "arrays": [array.copy() for array in self.arrays],
        }

    def restore(self, state: dict[str, Any]) -> None:
        tally, frame, sample = state["tally"], state["frame"], state["sample"]
        # The loop trusts these, and they may come from a file.
        if not (
            len(sample) == tally[loop.FILLED]
            and tally[loop.GOAL] <= len(self._window)
            and len(frame) in (MIX, MIX + self.dim + 1)
        ):
            raise ValueError("the saved calibration does not fit this model")
        self._tally[:], self._longest = tally, int(state["longest"])
        self._frame = aligned_zeros(len(frame), self.width)
        self._frame[:] = frame
        self._window = np.empty_like(self._window)
        self._window[: len(sample)] = sample
        for array, values in zip(self.arrays, state.get("arrays", ()), strict=False):
            array[:] = values

    def __reduce__(self) -> tuple[Any, ...]:
        shape = self.dim, self.outputs, self._intercept, len(self._window) > 0, self._whiten
        return _unpickle, (self.method, self.settings, shape, self.snapshot())

    def _run(self, x: Array, y: Array, out: Array, start: int, tally: NDArray[np.int64]) -> int:
        reached: int = self._loop(
            x, y, out, start, self.arrays, self.settings, self._frame, self._window, tally
        )
        return reached

    def _restart_method(self) -> None:
        """Give the method the state that it would have, had it started from the present weights."""
        weights, *state = self.arrays
        for field, array in zip(self.method.state if self.method else (), state, strict=True):
            if field == "covariance":
                array[:] = np.eye(self.width).ravel() * self.settings[1]
            else:
                array[:] = weights if field in ("vartheta", "theta0") else 0.0

    def _attend(self, x: Array, y: Array, row: int) -> None:
        """Deal with whatever made the loop return at `row`."""
        stop = self._tally[STOP]
        if stop == loop.FULL:
            self._review()
        elif stop == loop.LOUD:
            self._sample_anew(_AFTER_JUMP, stride=1)
            self._tally[[loop.WAIT, loop.ALARM, loop.ALERT]] = 0
        elif stop == loop.WOKE:  # one move gave the column its scale, which may have to shrink
            self._sample_anew(_AFTER_WAKING, stride=1)
            self._tally[[loop.WAIT, loop.ALARM, loop.ALERT]] = self._longest = 0
        elif stop == loop.REFUSED:
            refuse(row, x[row], y[row], self.seen)
        elif stop == loop.DIVERGED:
            raise Diverged(row)

    def _sample_anew(self, goal: int, stride: int) -> None:
        self._window = np.empty_like(self._window)  # a snapshot may hold the old one
        self._tally[loop.FILLED], self._tally[loop.GOAL], self._tally[loop.STRIDE] = 0, goal, stride

    def _review(self) -> None:
        tally = self._tally
        count, stride = int(tally[loop.FILLED]), int(tally[loop.STRIDE])
        sample, span = self._window[:count], count * stride
        new, stuck = recalibrate(
            self.calibration, sample, self._intercept, self._whiten, span >= self._longest
        )
        if new is not None:
            self._adopt(new, sample[:, : self.dim], sample[:, self.dim :].copy())
        self._longest = max(self._longest, span)
        # Beside a column stuck at another value, zeros are what tells it from the intercept.
        tally[loop.SKIP] = not stuck or count < _AFTER_JUMP
        tally[loop.ALERT] = self._longest >= _WINDOW
        tally[loop.ASLEEP] = count >= _FIRST_SLOPES  # the loop clears it if no column is
        if count < len(self._window):
            tally[loop.GOAL] = max(2 * count, _FIRST_SLOPES)
        else:
            self._sample_anew(count, min(2 * stride, tally[loop.STEPS] // count, _LONGEST_STRIDE))

    @np.errstate(over="ignore", invalid="ignore")
    def _adopt(self, new: Calibration, x: Array, y: Array) -> None:
        coefficients, level = self.coefficients(), self.predict(new.centre)
        errors = self.predict(x) - y
        bias, mean = (values.mean(0) * self._intercept for values in (errors, y))
        scatter, spread = ((errors - bias) ** 2).mean(0), ((y - mean) ** 2).mean(0)
        level -= np.where(bias**2 > scatter, bias, 0.0)
        # Coefficients that were fitted to noise at a much smaller scale do far worse than none.
        useless = ~(scatter <= 2 * spread + (1e-9 * bias) ** 2 + (1e-12 * mean) ** 2)
        coefficients[useless], level[useless] = 0.0, mean[useless]
        self._frame = self._framed(new)
        self.arrays[0][:, : self.dim] = new.weights(coefficients)
        self.arrays[0][:, self.dim] = level
        self._restart_method()
        out, idle, done = np.empty_like(y), np.zeros_like(self._tally), 0
        while done < len(x) and not idle[STOP]:
            done = self._run(x, y, out, done, idle)

    def _framed(self, calibration: Calibration) -> Array:
        centre, gain, mix = calibration
        dim = self.dim
        frame = aligned_zeros(MIX if mix is None else MIX + dim + 1, self.width)
        frame[CENTRE, :dim], frame[CENTRE, dim] = centre, -1.0
        frame[GAIN, :dim], frame[GAIN, dim] = gain, self._intercept
        if mix is not None:
            frame[MIX:-1, :dim], frame[-1, dim] = mix, 1.0
        return frame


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
    learner = Learner(method, settings, *shape)
    learner.restore(state)
    return learner
