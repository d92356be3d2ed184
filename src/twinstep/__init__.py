"""The high-order tuner and ADAM³, with their baselines."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from twinstep.estimator import (
        ARXRegressor,
        FIRRegressor,
        NLMSRegressor,
        RLSRegressor,
        TunerRegressor,
    )

__version__ = "0.1.0"
__all__ = ["ARXRegressor", "FIRRegressor", "NLMSRegressor", "RLSRegressor", "TunerRegressor"]


def __getattr__(name: str) -> object:
    """Import the regressors on first use, so that the optimizers do not load scikit-learn."""
    if name not in __all__:
        raise AttributeError(f"module 'twinstep' has no attribute {name!r}")
    from twinstep import estimator

    return getattr(estimator, name)
