"""Regressors on the past values of signals, which keep their history between calls."""

import copy
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from twinstep.checks import whole
from twinstep.estimator.inputs import as_floats, check_finite, check_names, column_names
from twinstep.estimator.online import OnlineRegressor
from twinstep.estimator.regressors import TunerRegressor
from twinstep.loops.chunk import Array
from twinstep.streams.lags import Lags


class _LaggedRegressor(BaseEstimator):  # type: ignore[misc]
    """`u` is one signal, a column for each of several, or `None`; `y` is one signal.

    Learning starts at the first sample that has its whole history. Until then the prediction is
    the target before it. A call that raises leaves the model as it was.

    Attributes:
        coefficients_: The coefficients by name, such as `u[t-2]`.
        estimator_: The fitted copy of `estimator`.
    """

    estimator: OnlineRegressor | None
    skip_missing: bool

    estimator_: OnlineRegressor
    _lags: Lags
    _history: Array  # the latest samples; NaN before the first
    _signals: list[str]
    _columns: list[str] | None

    def _orders(self) -> tuple[int, int, int]:
        raise NotImplementedError

    def fit(self, u: Any, y: Any) -> Self:
        """Start afresh, and learn from the samples once, in order."""
        self._filter(u, y, fresh=True)
        return self

    def partial_fit(self, u: Any, y: Any) -> Self:
        """Go on learning from the samples that follow."""
        self.filter(u, y)
        return self

    def filter(self, u: Any, y: Any) -> Array:
        """`partial_fit`, returning the prediction made for each sample before learning from it."""
        return self._filter(u, y, fresh=not hasattr(self, "estimator_"))

    def update(self, u: Any, y: float) -> float:
        """Learn from one sample, and return the prediction made before learning."""
        if hasattr(self, "estimator_") and self.estimator_.__sklearn_is_fitted__():
            inputs, target = self._one(u), as_floats("y", y)
            if not target.ndim:
                series = np.vstack([self._history, np.append(inputs, target)])
                if np.abs(series).max() < 1e90:  # otherwise `filter` skips it, or says why not
                    prediction = self.estimator_.update(self._lags.last(series), target.item())
                    self._history = series[1:]
                    return float(prediction)
        rows = u.to_frame().T if hasattr(u, "to_frame") else None if u is None else [u]
        return float(self.filter(rows, [y])[0])

    def predict_next(self, u: Any = None) -> float:
        """The prediction for the next sample, without learning. `u` matters if the delay is 0."""
        check_is_fitted(self, "estimator_")
        unknown = np.full(self._lags.inputs, np.nan)
        if u is None and self._lags.inputs and not self._lags.delay:
            raise ValueError("with a delay of 0, the prediction needs the next sample's input u")
        latest = np.append(unknown if u is None else self._one(u), np.nan)
        row = self._lags.last(np.vstack([self._history, latest]))
        return float(self.estimator_.predict(row[None])[0])

    @property
    def coef_(self) -> Array:
        return self.estimator_.coef_

    @property
    def intercept_(self) -> float:
        return float(self.estimator_.intercept_)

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

    def _filter(self, u: Any, y: Any, fresh: bool) -> Array:
        target = as_floats("y", y)
        if target.ndim != 1:
            raise ValueError(f"y must have shape (samples,), got {target.shape}")
        inputs = np.empty((len(target), 0)) if u is None else as_floats("u", u)
        given, inputs = inputs.shape, inputs[:, None] if inputs.ndim == 1 else inputs
        count = (inputs.shape[1] if inputs.ndim == 2 else 1) if fresh else self._lags.inputs
        if inputs.shape != (len(target), count):
            raise ValueError(f"u must have shape {(len(target), count)}, got {given}")
        check_finite(inputs, target[:, None], allow_nan=self.skip_missing)
        if fresh:
            signals = _signal_names(u, y, count)
            lags = Lags(count, *self._orders())
            history = np.full((max(lags.depth, 1), count + 1), np.nan)
            model = TunerRegressor() if self.estimator is None else clone(self.estimator)
        else:
            check_names(u, self._columns)
            lags, history, model = self._lags, self._history, self.estimator_

        series = np.vstack([history, np.column_stack([inputs, target])])
        out = np.full(len(target), np.nan)
        warming = 0 if model.__sklearn_is_fitted__() else len(out)
        for i, (rows, x) in enumerate(lags.blocks(series[len(history) - lags.depth :])):
            if not (fresh or i) and rows[-1] < len(out) - 1:
                model = copy.deepcopy(model)  # a later block may yet raise
            out[rows], warming = model.filter(x, target[rows]), min(warming, rows[0] + 1)
        out[:warming] = series[len(history) - 1 :, -1][:warming]
        if np.isnan(history).all() and warming:
            out[0] = 0.0

        if fresh:
            self._lags, self._columns = lags, None if np.ndim(u) < 2 else column_names(u)
            self._signals = signals
        self.estimator_, self._history = model, series[-len(history) :].copy()
        return out


def _signal_names(u: Any, y: Any, count: int) -> list[str]:
    def name(signal: Any, default: str) -> str:
        return signal.name if isinstance(getattr(signal, "name", None), str) else default

    numbered = [name(u, "u")] if count == 1 else [f"u{j}" for j in range(count)]
    names = [*((np.ndim(u) == 2 and column_names(u)) or numbered), name(y, "y")]
    if len(set(names)) < len(names):
        raise ValueError(f"the signals need different names, got {names}")
    return names


class FIRRegressor(_LaggedRegressor):
    """y[t] = b₀ u[t−delay] + … + b[taps−1] u[t−delay−taps+1] + intercept.

    >>> u = np.random.default_rng(0).normal(size=500)
    >>> fir = FIRRegressor(taps=2).fit(u, np.convolve(u, [0.5, -0.2])[:500])
    >>> {name: round(value, 6) for name, value in fir.coefficients_.items()}
    {'u[t]': 0.5, 'u[t-1]': -0.2}

    Args:
        estimator: What learns the coefficients; by default `TunerRegressor()`.
        skip_missing: Take NaN for a gap, not an error. The samples that need it are predicted as
            NaN and not learned from; the others keep their lags.
    """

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
