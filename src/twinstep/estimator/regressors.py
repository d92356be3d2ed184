"""The tuner and its baselines, as regressors."""

from collections.abc import Iterable
from typing import Any, Self

from twinstep.checks import in_range
from twinstep.estimator.online import OnlineRegressor
from twinstep.loops.rls import RLS, rls_settings
from twinstep.rules import NLMS, TUNER
from twinstep.rules.method import Floats
from twinstep.streams import record
from twinstep.streams.learner import Learner
from twinstep.theory import check_gains


class TunerRegressor(OnlineRegressor):
    """Online linear regression by the high-order tuner, in any units and with no tuning.

    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal([20.0, 1e5], [0.01, 300.0], size=(1000, 2))
    >>> model = TunerRegressor().fit(X, X @ [50.0, -0.002] + 7.0)
    >>> model.coef_.round(4).tolist(), round(model.intercept_, 4)
    ([50.0, -0.002], 7.0)

    Args:
        lr: How fast the model can follow a change. With a matrix gain it scales how fast the
            memories forget, and otherwise it is γ. 0 freezes the model.
        beta: β.
        mu: μ, the pull toward `initial_coef`, or toward the result of `fit`. It bounds drift under
            any noise, at the price of a bias.
        certified: Whether to refuse an `lr` above `certified_gain_limit(beta, mu)`.
        fit_intercept: Whether the model has a constant term.
        calibrate: Whether to step in a metric that is learned from the rows. With neither this nor
            the intercept, the model is the paper's algorithm on the rows as they are.
        whiten: Whether that metric is a full matrix, at O(N²) a row, or a scale for each column.
            By default it is a matrix for up to 200 columns.
        initial_coef: The coefficients to start from; by default 0, or the nearest bound.
        bounds: The coefficients' `(lower, upper)` limits. Each is a number, one for each
            coefficient, or `None`.
    """

    _method = TUNER
    _gains = ("lr", "beta", "mu", "certified")

    def __init__(
        self,
        lr: float = 0.6,
        beta: float = 0.5,
        mu: float = 0.0,
        *,
        certified: bool = True,
        fit_intercept: bool = True,
        calibrate: bool = True,
        whiten: bool | None = None,
        initial_coef: Any = None,
        bounds: Any = None,
    ) -> None:
        self.lr, self.beta, self.mu, self.certified = lr, beta, mu, certified
        self.fit_intercept, self.calibrate, self.whiten = fit_intercept, calibrate, whiten
        self.initial_coef, self.bounds = initial_coef, bounds

    def _settings(self) -> Floats:
        check_gains(self.lr, self.beta, self.mu, self.certified)
        return self.lr, self.beta, self.mu

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Start afresh from the model of all these rows: least squares, within the bounds."""
        return self._fit_rows(X, y, sample_weight)

    def _fit(self, learner: Learner, blocks: Iterable[record.Block], count: int) -> None:
        whole_record = self.calibrate and self.lr
        (record.fit if whole_record else super()._fit)(learner, blocks, count)


class NLMSRegressor(OnlineRegressor):
    """Normalised least mean squares with step `lr`. The rest is as in `TunerRegressor`."""

    _method = NLMS
    _gains = ("lr",)

    def __init__(
        self,
        lr: float = 0.5,
        *,
        fit_intercept: bool = True,
        calibrate: bool = True,
        whiten: bool | None = None,
        initial_coef: Any = None,
        bounds: Any = None,
    ) -> None:
        self.lr = lr
        self.fit_intercept, self.calibrate, self.whiten = fit_intercept, calibrate, whiten
        self.initial_coef, self.bounds = initial_coef, bounds

    def _settings(self) -> Floats:
        return (in_range("lr", self.lr, 0, 2),)


class RLSRegressor(OnlineRegressor):
    """Recursive least squares, at O(N²) a row. The rest is as in `TunerRegressor`.

    Args:
        forgetting: The weight of a row, relative to the next.
        prior: The first variance of each weight. With calibration, it is that of the weight on a
            column scaled so that its first move is about 300.
    """

    _method = RLS
    _gains = ("forgetting", "prior")

    def __init__(
        self,
        forgetting: float = 0.999,
        prior: float = 1000.0,
        *,
        fit_intercept: bool = True,
        calibrate: bool = True,
        whiten: bool | None = None,
        initial_coef: Any = None,
        bounds: Any = None,
    ) -> None:
        self.forgetting, self.prior = forgetting, prior
        self.fit_intercept, self.calibrate, self.whiten = fit_intercept, calibrate, whiten
        self.initial_coef, self.bounds = initial_coef, bounds

    def _settings(self) -> Floats:
        return rls_settings(self.forgetting, self.prior)
