"""scikit-learn's face of a `Learner`."""

from collections.abc import Iterable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from twinstep.estimator.inputs import (
    as_floats,
    as_start,
    as_weights,
    check_finite,
    check_names,
    column_names,
)
from twinstep.loops.chunk import Array
from twinstep.rules import Method
from twinstep.rules.method import Floats
from twinstep.streams.kinds import MatrixLearner, make_learner
from twinstep.streams.learner import Learner, Shape
from twinstep.streams.record import Block

_FLOAT64 = np.dtype(np.float64)


class OnlineRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A linear model that predicts each row, then learns from it.

    A call that raises leaves the model as it was. A change of the gains takes effect at the next
    row; the other parameters, at the next `fit`.

    Attributes:
        coef_: In the units of the data: (features,), or (outputs, features) if y is 2-D.
        intercept_: A number, or one for each output.
        standard_errors_: Those of `coef_`, if the model keeps its covariance.
        whitened_: Whether the gain is a matrix, at O(N²) a row.
    """

    _method: ClassVar[Method]
    _gains: ClassVar[tuple[str, ...]]
    fit_intercept: bool
    calibrate: bool
    whiten: bool | None
    initial_coef: Any = None
    bounds: Any = None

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

    def _fit(self, learner: Learner, blocks: Iterable[Block], count: int) -> None:
        """What `fit` does to a new learner, given `count` finite rows."""
        for block in blocks:
            learner.filter(*block)

    def fit(self, X: Any, y: Any) -> Self:
        """Start afresh, and learn from the rows once, in order."""
        return self._fit_rows(X, y, None)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Go on learning from more rows, in order. The model follows the present."""
        self._filter(X, y, sample_weight, named=X)
        return self

    def filter(self, X: Any, y: Any, sample_weight: Any = None) -> Array:
        """`partial_fit`, returning the prediction made for each row before learning from it."""
        return self._filter(X, y, sample_weight, named=X)

    def update(self, phi: Any, y: Any, sample_weight: float | None = None) -> Any:
        """Learn from one sample, and return the prediction made before learning."""
        learner = self._learner
        if (
            type(phi) is np.ndarray
            and phi.shape == self._row_shape
            and phi.dtype is _FLOAT64
            and isinstance(y, float)
            and sample_weight is None
            and not self._retuned
        ):
            return learner.step(phi, y)  # type: ignore[union-attr]
        row, target = np.atleast_1d(as_floats("phi", phi)), as_floats("y", y)
        if row.ndim != 1 or (learner and row.shape != (learner.dim,)):
            expected = learner.dim if learner else "features"
            raise ValueError(f"phi must have shape ({expected},), got {row.shape}")
        if target.ndim > 1 or (learner and target.size != learner.outputs):
            expected_shape = self._target_shape if learner else "() or (outputs,)"
            raise ValueError(f"y must have shape {expected_shape}, got {target.shape}")
        if learner and not (target.ndim or self._retuned) and sample_weight is None:
            check_names(phi, getattr(self, "feature_names_in_", None))
            return learner.step(row, target.item())
        out = self._filter(row[None], target[None], sample_weight, named=phi)[0]
        return out if target.ndim else out.item()

    def predict(self, X: Any) -> Array:
        check_is_fitted(self)
        x = self._features(X, self._learner, named=X)
        check_finite(x)
        return self._fitted.predict(x).reshape(len(x), *self._target_shape)

    @property
    def coef_(self) -> Array:
        """Before the first sample, `initial_coef`, so that a controller can begin with it."""
        if self._learner is None and self.initial_coef is not None:
            return as_floats("initial_coef", self.initial_coef).copy()
        model = (self._learner or self._fitted).model
        return (model[:, :-1] if self._target_shape else model[0, :-1]).copy()

    @property
    def intercept_(self) -> Any:
        if self._learner is None and self.initial_coef is not None:
            return np.zeros(len(self.coef_)) if self.coef_.ndim > 1 else 0.0
        model = (self._learner or self._fitted).model
        return model[:, -1].copy() if self._target_shape else model.item(0, -1)

    @property
    def standard_errors_(self) -> Array:
        errors = self._fitted.standard_errors()
        if errors is None:
            raise AttributeError(
                "standard errors need a covariance: use RLSRegressor, or TunerRegressor with "
                "calibrate=True and whiten=True"
            )
        return errors.reshape(*self._target_shape, -1)

    @property
    def whitened_(self) -> bool:
        return isinstance(self._fitted, MatrixLearner) and self._fitted.shape.calibrate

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

    def _rows(self, X: Any, y: Any, learner: Learner | None, named: Any) -> tuple[Array, Array]:
        x = self._features(X, learner, named)
        if y is None:
            raise ValueError("learning requires y to be passed, but the target y is None")
        target, rows = as_floats("y", y), len(x)
        outputs = target.shape[1] if target.ndim == 2 else 1
        wanted = learner.outputs if learner else max(outputs, 1)
        if target.ndim not in (1, 2) or (len(target), outputs) != (rows, wanted):
            expected = (rows,) if wanted == 1 else (rows, wanted)
            raise ValueError(f"y must have shape {expected}, got {target.shape}")
        if not (learner or rows):
            raise ValueError(f"X has 0 samples (shape={x.shape}) while a minimum of 1 is required.")
        return x, target

    def _filter(self, X: Any, y: Any, sample_weight: Any, named: Any) -> Array:
        x, target = self._rows(X, y, self._learner, named)
        weights = as_weights(sample_weight, len(x))
        learner = self._learner or self._new_learner(x.shape[1], target[0].size)
        self._retune()
        out = learner.filter(x, target.reshape(len(x), learner.outputs), weights)
        if self._learner is None:
            self._adopt(learner, target.shape[1:], column_names(named))
        return out.reshape(target.shape)

    def _fit_rows(self, X: Any, y: Any, sample_weight: Any) -> Self:
        x, target = self._rows(X, y, None, X)
        block = x, target.reshape(len(x), -1), as_weights(sample_weight, len(x), fresh=True)
        learner = self._new_learner(x.shape[1], target[0].size)
        check_finite(*block[:2])
        self._fit(learner, [block], len(x))
        self._adopt(learner, target.shape[1:], column_names(X))
        return self

    def _retune(self) -> None:
        if self._retuned:
            self._fitted.use(self._settings())
            self._retuned = False

    def _new_learner(self, dim: int, outputs: int, **layout: Any) -> Learner:
        for name in "fit_intercept", "calibrate", "whiten":
            value = getattr(self, name)
            if not (isinstance(value, bool | np.bool_) or (name == "whiten" and value is None)):
                raise ValueError(f"{name} must be True or False, got {value!r}")
        options = bool(self.fit_intercept), bool(self.calibrate), self.whiten
        shape = Shape(dim, outputs, *options, bounded=self.bounds is not None, **layout)
        start, low, high = as_start(self.initial_coef, self.bounds, outputs, dim)
        learner = make_learner(self._method, self._settings(), shape)
        learner.low[:], learner.high[:] = low, high
        learner.assign(np.column_stack([start, np.zeros(outputs)]))
        return learner

    def _adopt(
        self, learner: Learner, target_shape: tuple[int, ...] = (), names: list[str] | None = None
    ) -> None:
        self._learner, self._retuned, self._target_shape = learner, False, target_shape
        self._row_shape = (learner.dim,) if learner.outputs == 1 else None
        self.n_features_in_ = learner.dim
        self.__dict__.pop("feature_names_in_", None)
        if names is not None:
            self.feature_names_in_ = np.array(names, dtype=object)
