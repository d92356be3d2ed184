"""Regressors on the past values of signals, which keep their history between calls."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import signal
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from twinstep.checks import positive, whole
from twinstep.estimator.inputs import as_floats, as_weights, check_finite, check_names, column_names
from twinstep.estimator.online import OnlineRegressor
from twinstep.estimator.regressors import TunerRegressor
from twinstep.loops.chunk import Array
from twinstep.loops.online import LARGEST
from twinstep.streams import dynamics
from twinstep.streams.kinds import make_learner
from twinstep.streams.lags import Lags, Rows
from twinstep.streams.record import Block


class _LaggedRegressor(BaseEstimator):  # type: ignore[misc]
    """`u` is one signal, a column for each of several, or `None`; `y` is one signal.

    Learning starts at the first sample that has its whole history. Until then the prediction is
    the target before it. A call that raises leaves the model as it was.

    Attributes:
        coefficients_: The coefficients by name, such as `u[t-2]`.
        standard_errors_: Those of `coef_`, if the errors of the equation are white noise.
        poles_: The roots of zⁿ − a₁zⁿ⁻¹ − … − aₙ, the largest first.
        estimator_: The fitted copy of `estimator`.
    """

    estimator: OnlineRegressor | None
    skip_missing: bool
    _steady: ClassVar[bool] = False  # whether the intercept never tracks

    estimator_: OnlineRegressor
    _lags: Lags
    _history: Array  # the latest samples; NaN before the first
    _signals: list[str]
    _columns: list[str] | None
    _given_gains: Any = None  # those of `estimator` that `estimator_` has taken

    def _orders(self) -> tuple[int, int, int]:
        raise NotImplementedError

    def fit(self, u: Any, y: Any, sample_weight: Any = None) -> Self:
        """Start afresh, as the estimator's `fit` does: by default, from the record's model."""
        self._learn(u, y, sample_weight, whole_record=True)
        return self

    def partial_fit(self, u: Any, y: Any, sample_weight: Any = None) -> Self:
        """Go on learning from the samples that follow."""
        self._learn(u, y, sample_weight)
        return self

    def filter(self, u: Any, y: Any, sample_weight: Any = None) -> Array:
        """`partial_fit`, returning the prediction made for each sample before learning from it."""
        return self._learn(u, y, sample_weight)

    def update(self, u: Any, y: float, sample_weight: float | None = None) -> float:
        """Learn from one sample, and return the prediction made before learning."""
        model = self.__dict__.get("estimator_")
        if model is not None and isinstance(y, float) and sample_weight is None:
            history, lags = self._history, self._lags
            series = np.empty((len(history) + 1, lags.inputs + 1))
            series[:-1] = history
            cells: Any = series.data  # reaches single numbers faster than the array does
            cells[-1, -1] = y
            if isinstance(u, float) and lags.inputs == 1:
                cells[-1, 0], size = u, abs(u)
            else:
                series[-1, :-1] = inputs = self._one(u)
                size = abs(inputs).sum()
            if size < LARGEST and model._learner.seen:
                if self.estimator is not None or self._given_gains or model._retuned:
                    self._pass_gains()
                try:
                    prediction: float = model._learner.step(lags.last(series), y)
                except ValueError:
                    pass  # `filter` skips the sample, or says why not
                else:
                    self._history = series[1:]
                    return prediction
        rows = u.to_frame().T if hasattr(u, "to_frame") else None if u is None else [np.ravel(u)]
        return float(self.filter(rows, [y], sample_weight)[0])

    def predict_next(self, u: Any = None) -> float:
        """The prediction for the next sample, without learning. `u` matters if the delay is 0."""
        check_is_fitted(self, "estimator_")
        unknown = np.full(self._lags.inputs, np.nan)
        if u is None and self._lags.inputs and not self._lags.delay:
            raise ValueError("with a delay of 0, the prediction needs the next sample's input u")
        latest = np.append(unknown if u is None else self._one(u), np.nan)
        row = self._lags.last(np.vstack([self._history, latest]))
        return float(self.estimator_.predict(row[None])[0])

    def forecast(self, steps: int, u: Any = None) -> Array:
        """The next `steps` outputs, each predicted from the forecasts before it, without learning.

        Args:
            u: The inputs at those steps. The last `delay` of them may be left out.
        """
        check_is_fitted(self, "estimator_")
        lags, steps = self._lags, whole("steps", steps)
        inputs = np.empty((0, lags.inputs)) if u is None else self._inputs(u)
        needed = max(steps - lags.delay, 0) if lags.inputs and lags.nb else 0
        if not needed <= len(inputs) <= steps:
            raise ValueError(
                f"a forecast of {steps} steps needs u at the next {needed} to {steps} samples, got "
                f"{len(inputs)}"
            )
        series = np.full((lags.depth + steps, lags.inputs + 1), np.nan)
        series[: lags.depth] = self._history[len(self._history) - lags.depth :]
        series[lags.depth :][: len(inputs), :-1] = inputs
        dynamics.free_run(lags, self._model, series)
        return series[lags.depth :, -1]

    def simulate(self, u: Any, y_start: Any = None) -> Array:
        """The free run: the output for the inputs `u`, fed by its own past and no measurement.

        Args:
            y_start: The first outputs, such as `y[:2]`; they must span the model's lags. By default
                the system has been at rest, with inputs of 0.
        """
        check_is_fitted(self, "estimator_")
        if u is None:
            raise ValueError("simulate needs the inputs u. Without inputs, use forecast(steps).")
        lags, model, inputs = self._lags, self._model, self._inputs(u)
        series = np.zeros((lags.depth + len(inputs), lags.inputs + 1))
        series[lags.depth :, :-1], known = inputs, np.empty(0)
        if y_start is None:
            series[:, -1] = dynamics.rest_level(lags, model)
        else:
            known = _signal("y_start", y_start)
            if not lags.depth <= len(known) <= len(inputs):
                raise ValueError(
                    f"y_start must hold the first {lags.depth} to {len(inputs)} outputs, got "
                    f"{len(known)}"
                )
            check_finite(inputs[: len(known)], known[:, None], allow_nan=self.skip_missing)
            series[lags.depth :][: len(known), -1] = known
        dynamics.free_run(lags, model, series[len(known) :])
        return series[lags.depth :, -1]

    def to_dlti(self, dt: float = 1.0, input: int | str | None = None) -> signal.dlti:
        """The transfer function from an input to the output, without the intercept.

        Args:
            dt: The time between samples.
            input: Which of several, by position or by name.
        """
        check_is_fitted(self, "estimator_")
        names = self._signals[:-1] if self._lags.nb else []
        which: Any = 0 if input is None and len(names) == 1 else input
        which = names.index(which) if which in names else which
        if not names:
            raise ValueError("a model without inputs has no transfer function")
        if which not in range(len(names)):
            raise ValueError(f"input must be one of {names}, or its position, got {input!r}")
        return dynamics.transfer_function(self._lags, self._model, int(which), positive("dt", dt))

    @property
    def poles_(self) -> NDArray[np.complex128]:
        return dynamics.poles(self._lags, self._model)

    @property
    def standard_errors_(self) -> Array:
        return self.estimator_.standard_errors_

    @property
    def _model(self) -> Array:
        return np.append(self.coef_, self.intercept_)

    @property
    def coef_(self) -> Array:
        return (self.__dict__.get("estimator_") or self._unstarted()).coef_

    @property
    def intercept_(self) -> float:
        return (self.__dict__.get("estimator_") or self._unstarted()).intercept_  # type: ignore[no-any-return]

    def _unstarted(self) -> OnlineRegressor:
        """Before the first sample, `estimator` answers with its `initial_coef`."""
        if not hasattr(self.estimator, "coef_"):
            check_is_fitted(self, "estimator_")
        return clone(self.estimator)  # type: ignore[no-any-return]

    @property
    def coefficients_(self) -> dict[str, float]:
        values = self.coef_.tolist()
        return dict(zip(self._lags.names(self._signals), values, strict=True))

    def _one(self, u: Any) -> Array:
        check_names(u, self._columns)
        inputs = np.empty(0) if u is None else np.atleast_1d(as_floats("u", u))
        if inputs.shape != (self._lags.inputs,):
            raise ValueError(f"u must have shape ({self._lags.inputs},), got {inputs.shape}")
        return inputs

    def _inputs(self, u: Any) -> Array:
        check_names(u, self._columns)
        inputs = _columns(u, self._lags.inputs)
        check_finite(inputs, allow_nan=self.skip_missing)
        return inputs

    def _gains(self) -> Any:
        given = self.estimator
        return given and [type(given), *[getattr(given, name) for name in given._gains]]

    def _pass_gains(self) -> None:
        """A change of `estimator`'s gains reaches the running copy."""
        if (gains := self._gains()) != self._given_gains:
            given = self.estimator or TunerRegressor()
            if type(given) is type(self.estimator_):
                self.estimator_.set_params(**{name: getattr(given, name) for name in given._gains})
            self._given_gains = gains
        self.estimator_._retune()

    def _layout(self, lags: Lags) -> dict[str, Any]:
        return {"orders": (lags.na, lags.nb), "steady": self._steady}

    def _learn(self, u: Any, y: Any, sample_weight: Any, whole_record: bool = False) -> Array:
        fresh, target = whole_record or not hasattr(self, "estimator_"), _signal("y", y)
        count = None if fresh else self._lags.inputs
        inputs = _columns(np.empty((len(target), 0)) if u is None else u, count, len(target))
        check_finite(inputs, target[:, None], allow_nan=self.skip_missing)
        weights = as_weights(sample_weight, len(target))
        if fresh:
            signals = _signal_names(u, y, inputs.shape[1])
            lags = Lags(inputs.shape[1], *self._orders())
            history = np.full((max(lags.depth, 1), lags.inputs + 1), np.nan)
            model = TunerRegressor() if self.estimator is None else clone(self.estimator)
            model._adopt(model._new_learner(lags.dim, 1, **self._layout(lags)))
        else:
            check_names(u, self._columns)
            self._pass_gains()
            lags, history, model = self._lags, self._history, self.estimator_

        series = np.vstack([history, np.column_stack([inputs, target])])
        needed, learner = series[len(history) - lags.depth :], model._fitted
        out = np.full(len(target), np.nan)

        def blocks() -> Iterator[tuple[Rows, Block]]:
            for rows, x in lags.blocks(needed):
                yield rows, (x, target[rows, None], None if weights is None else weights[rows])

        if whole_record:
            if (complete := lags.complete(needed)).any():
                as_weights(None if weights is None else weights[complete], complete.sum(), True)
                model._fit(learner, (block for _, block in blocks()), int(complete.sum()))
        else:
            warming = 0 if learner.seen else len(out)
            with learner.atomically():
                for rows, block in blocks():
                    out[rows], warming = learner.filter(*block)[:, 0], min(warming, rows[0] + 1)
            out[:warming] = series[len(history) - 1 :, -1][:warming]
            if np.isnan(history).all() and warming:
                out[0] = 0.0

        if fresh:
            self._lags, self._columns = lags, None if np.ndim(u) < 2 else column_names(u)
            self._signals, self._given_gains = signals, self._gains()
        self.estimator_, self._history = model, series[-len(history) :].copy()
        return out

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "estimator_" in state and "_given_gains" not in state:  # from the first release
            model, layout = self.estimator_, self._layout(self._lags)
            old, self._given_gains = model._learner, self._gains()
            if old is None:
                model._adopt(model._new_learner(self._lags.dim, 1, **layout))
            elif old.origin is not None:
                model._learner = make_learner(
                    old.method, old.settings, old.shape._replace(**layout)
                )
                model._learner.settle(old.origin)
                model._learner.seen = old.seen


def _signal(name: str, values: Any) -> Array:
    array = as_floats(name, values)
    if array.shape[1:] not in ((), (1,)) or not array.ndim:
        raise ValueError(f"{name} must have shape (samples,), got {array.shape}")
    return array.reshape(-1)


def _columns(u: Any, count: int | None, samples: int | None = None) -> Array:
    """The inputs, one a column. Their number and length are checked, where they are known."""
    given = as_floats("u", u)
    inputs = given[:, None] if given.ndim == 1 else given
    rows, columns = inputs.shape if inputs.ndim == 2 else ("samples", 1)
    wanted = rows if samples is None else samples, columns if count is None else count
    if inputs.shape != wanted:
        raise ValueError(f"u must have shape {wanted}, got {given.shape}")
    return inputs


def _signal_names(u: Any, y: Any, count: int) -> list[str]:
    def name(values: Any, default: str) -> str:
        columns = column_names(values) if np.ndim(values) == 2 else None
        given = columns[0] if columns else getattr(values, "name", None)
        return given if isinstance(given, str) else default

    numbered = [name(u, "u")] if count == 1 else [f"u{j}" for j in range(count)]
    names = [*((np.ndim(u) == 2 and column_names(u)) or numbered), name(y, "y")]
    if len(set(names)) < len(names):
        raise ValueError(f"the signals need different names, got {names}")
    return names


class FIRRegressor(_LaggedRegressor):
    """y[t] = b₀ u[t−delay] + … + b[taps−1] u[t−delay−taps+1] + intercept.

    The intercept is an average over all samples. One that tracked would cancel the slow part of the
    signal that the filter is meant to leave.

    >>> u = np.random.default_rng(0).normal(size=500)
    >>> fir = FIRRegressor(taps=2).fit(u, np.convolve(u, [0.5, -0.2])[:500])
    >>> {name: round(value, 6) for name, value in fir.coefficients_.items()}
    {'u[t]': 0.5, 'u[t-1]': -0.2}

    Args:
        estimator: What learns the coefficients; by default `TunerRegressor()`.
        skip_missing: Take NaN for a gap, not an error. The samples that need it are predicted as
            NaN and not learned from; the others keep their lags.
    """

    _steady = True

    def __init__(
        self,
        taps: int,
        delay: int = 0,
        *,
        estimator: OnlineRegressor | None = None,
        skip_missing: bool = False,
    ) -> None:
        self.taps, self.delay = taps, delay
        self.estimator, self.skip_missing = estimator, skip_missing

    def _orders(self) -> tuple[int, int, int]:
        return 0, whole("taps", self.taps), self.delay


class ARXRegressor(_LaggedRegressor):
    """y[t] = a₁ y[t−1] + … + a[na] y[t−na] + b₁ u[t−delay] + … (`nb` terms) + intercept.

    The other arguments are those of `FIRRegressor`.
    """

    def __init__(
        self,
        na: int,
        nb: int = 1,
        delay: int = 1,
        *,
        estimator: OnlineRegressor | None = None,
        skip_missing: bool = False,
    ) -> None:
        self.na, self.nb, self.delay = na, nb, delay
        self.estimator, self.skip_missing = estimator, skip_missing

    def _orders(self) -> tuple[int, int, int]:
        return self.na, self.nb, self.delay
