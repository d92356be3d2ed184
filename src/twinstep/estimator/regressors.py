"""The tuner and its baselines, as regressors."""

from twinstep.checks import in_range
from twinstep.estimator.online import OnlineRegressor
from twinstep.loops.rls import RLS, rls_settings
from twinstep.rules import NLMS, TUNER
from twinstep.rules.method import Floats
from twinstep.theory import check_gains


class TunerRegressor(OnlineRegressor):
    """Online linear regression by the high-order tuner, in any units and with no tuning.

    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal([20.0, 1e5], [0.01, 300.0], size=(1000, 2))
    >>> model = TunerRegressor().fit(X, X @ [50.0, -0.002] + 7.0)
    >>> model.coef_.round(4).tolist(), round(model.intercept_, 4)
    ([50.0, -0.002], 7.0)

    Args:
        lr: γ. A lower one averages more noise, and a higher one tracks faster.
        beta: β.
        mu: μ, the pull toward the weights at the last calibration. It bounds drift under any
            noise, at the price of a bias.
        certified: Whether to refuse a γ above `certified_gain_limit(beta, mu)`.
        fit_intercept: Whether the model has a constant term.
        calibrate: Whether to centre and scale the columns. With neither this nor the intercept,
            the model is the paper's algorithm on the rows as they are.
        whiten: Whether calibration also decorrelates the columns, at O(N²) a row. By default it
            does for up to 32 columns, if they are collinear.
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
    ) -> None:
        self.lr, self.beta, self.mu, self.certified = lr, beta, mu, certified
        self.fit_intercept, self.calibrate, self.whiten = fit_intercept, calibrate, whiten

    def _settings(self) -> Floats:
        check_gains(self.lr, self.beta, self.mu, self.certified)
        return self.lr, self.beta, self.mu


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
    ) -> None:
        self.lr = lr
        self.fit_intercept, self.calibrate, self.whiten = fit_intercept, calibrate, whiten

    def _settings(self) -> Floats:
        return (in_range("lr", self.lr, 0, 2),)


class RLSRegressor(OnlineRegressor):
    """Recursive least squares, at O(N²) a row. The rest is as in `TunerRegressor`.

    Args:
        forgetting: The weight of a row, relative to the next.
        prior: The first variance of each calibrated weight. No variance grows past 100 times this,
            however long the data leave a direction unexcited.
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
    ) -> None:
        self.forgetting, self.prior = forgetting, prior
        self.fit_intercept, self.calibrate, self.whiten = fit_intercept, calibrate, whiten

    def _settings(self) -> Floats:
        return rls_settings(self.forgetting, self.prior)
