"""Online regressors with scikit-learn's interface. Importing them does not load torch."""

from twinstep.estimator.lagged import ARXRegressor, FIRRegressor
from twinstep.estimator.regressors import NLMSRegressor, RLSRegressor, TunerRegressor

__all__ = ["ARXRegressor", "FIRRegressor", "NLMSRegressor", "RLSRegressor", "TunerRegressor"]
