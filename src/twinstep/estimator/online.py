"""scikit-learn's face of a `Learner`."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from twinstep.estimator.inputs import as_floats, check_finite, check_names, column_names
from twinstep.loops.chunk import Array
from twinstep.rules import Method
from twinstep.rules.method import Floats
from twinstep.streams.learner import Learner

_FLOAT64 = np.dtype(np.float64)


class OnlineRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A linear model that predicts each row, then learns from it.

    A call that raises leaves the model as it was. A change of the gains takes effect at the next
    row; the other parameters, at the next `fit`.

    Attributes:
        coef_: In the units of the data: (features,), or (outputs, features) if y is 2-D.
        intercept_: A number, or one for each output.
        whitened_: Whether the columns are whitened at present.
    """

    _method: ClassVar[Method]
    _gains: ClassVar[tuple[str, ...]]
    fit_intercept: bool
    calibrate: bool
    whiten: bool | None

    _learner: Learner | None = None
    _retuned = False  # whether a gain was set since the learner took them
    _target_shape: tuple[int, ...]
    _row_shape: tuple[int, ...] | None = None  # set if a sample is a vector and one number

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name in self._gains and self._learner is not None:
            self._retuned = True

    def _settings(self) -> Floats:
        """Check the gains, and order them as the method takes them."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any) -> Self:
        """Start afresh, and learn from the rows once, in order."""
        self._filter(X, y, None)
        return self

    def partial_fit(self, X: Any, y: Any) -> Self:
        """Go on learning from more rows."""
        self._filter(X, y, self._learner)
        return self

    def filter(self, X: Any, y: Any) -> Array:
        """`partial_fit`, returning the prediction made for each row before learning from it."""
        return self._filter(X, y, self._learner)

    def update(self, phi: Any, y: Any) -> Any:
        """Learn from one sample, and return the prediction made before learning."""
        learner = self._learner
        if (
            type(phi) is np.ndarray
            and phi.shape == self._row_shape
            and phi.dtype is _FLOAT64
            and isinstance(y, float)
            and not self._retuned
        ):
            return learner.step(phi, y)[0]  # type: ignore[union-attr]
        row, target = np.atleast_1d(as_floats("phi", phi)), as_floats("y", y)
        if row.ndim != 1 or (learner and row.shape != (learner.dim,)):
            expected = learner.dim if learner else "features"
            raise ValueError(f"phi must have shape ({expected},), got {row.shape}")
        if target.ndim > 1 or (learner and target.size != learner.outputs):
            expected_shape = self._target_shape if learner else "() or (outputs,)"
            raise ValueError(f"y must have shape {expected_shape}, got {target.shape}")
        if learner and not self._retuned:
            check_names(phi, getattr(self, "feature_names_in_", None))
            out = np.array(learner.step(row, target)).reshape(target.shape)
        else:
            out = self._filter(row[None], target[None], learner, named=phi)[0]
        return out if target.ndim else out.item()

    def predict(self, X: Any) -> Array:
        check_is_fitted(self)
        x = self._features(X, self._learner, named=X)
        check_finite(x)
        return self._fitted.predict(x).reshape(len(x), *self._target_shape)

    @property
    def coef_(self) -> Array:
        return self._fitted.coefficients().reshape(*self._target_shape, -1)

    @property
    def intercept_(self) -> Any:
        level = self._fitted.intercepts()
        return level if self._target_shape else level.item()

    @property
    def whitened_(self) -> bool:
        return self._fitted.calibration.mix is not None

    @property
    def n_samples_seen_(self) -> int:
        return self._fitted.seen

    def __sklearn_is_fitted__(self) -> bool:
        return self._learner is not None

    @property
    def _fitted(self) -> Learner:
        if self._learner is None:
            check_is_fitted(self)
        return self._learner  # type: ignore[return-value]

    def _features(self, X: Any, learner: Learner | None, named: Any) -> Array:
        x, expected = as_floats("X", X), f"(samples, {learner.dim if learner else 'features'})"
        if x.ndim != 2:
            raise ValueError(
                f"X must have shape {expected}, got {x.shape}. Reshape your data, or pass one "
                "sample to update()."
            )
        if learner:
            check_names(named, getattr(self, "feature_names_in_", None))
            if x.shape[1] != learner.dim:
                raise ValueError(
                    f"X has {x.shape[1]} features, but {type(self).__name__} is expecting "
                    f"{learner.dim} features as input: shape {expected}"
                )
        elif not x.shape[1]:
            raise ValueError(
                f"X has 0 feature(s) (shape={x.shape}) while a minimum of 1 is required."
            )
        return x

    def _filter(self, X: Any, y: Any, learner: Learner | None, named: Any = None) -> Array:
        named = X if named is None else named
        x = self._features(X, learner, named)
        if y is None:
            raise ValueError("learning requires y to be passed, but the target y is None")
        target, rows = as_floats("y", y), len(x)
        outputs = target.shape[1] if target.ndim == 2 else 1
        wanted = learner.outputs if learner else max(outputs, 1)
        if target.ndim not in (1, 2) or (len(target), outputs) != (rows, wanted):
            expected = (rows,) if wanted == 1 else (rows, wanted)
            raise ValueError(f"y must have shape {expected}, got {target.shape}")
        if learner is None:
            return self._start(x, target, outputs, column_names(named))
        if self._retuned:
            learner.use(self._settings())
            self._retuned = False
        return learner.filter(x, target.reshape(rows, outputs)).reshape(target.shape)

    def _start(self, x: Array, y: Array, outputs: int, names: list[str] | None) -> Array:
        for name in "fit_intercept", "calibrate", "whiten":
            value = getattr(self, name)
            if not (isinstance(value, bool | np.bool_) or (name == "whiten" and value is None)):
                raise ValueError(f"{name} must be True or False, got {value!r}")
        if not len(x):
            raise ValueError(f"X has 0 samples (shape={x.shape}) while a minimum of 1 is required.")
        options = bool(self.fit_intercept), bool(self.calibrate), self.whiten
        learner = Learner(self._method, self._settings(), x.shape[1], outputs, *options)
        out = learner.filter(x, y.reshape(len(x), outputs))
        self._learner, self._retuned, self._target_shape = learner, False, y.shape[1:]
        self._row_shape = x.shape[1:] if outputs == 1 else None
        self.n_features_in_ = x.shape[1]
        self.__dict__.pop("feature_names_in_", None)
        if names is not None:
            self.feature_names_in_ = np.array(names, dtype=object)
        return out.reshape(y.shape)
