"""The tuner's gain limits and Lyapunov function, and both papers' bounds."""

from twinstep.theory.contraction import CertifiedBound, contraction_rate
from twinstep.theory.drift import PaperBound, Problem
from twinstep.theory.gain_limits import (
    certified_gain_limit,
    check_gains,
    leverage_limit,
    paper_gain_limit,
)
from twinstep.theory.lyapunov import expected_lyapunov, lyapunov
from twinstep.theory.stationarity import StationarityBound

__all__ = [
    "CertifiedBound",
    "PaperBound",
    "Problem",
    "StationarityBound",
    "certified_gain_limit",
    "check_gains",
    "contraction_rate",
    "expected_lyapunov",
    "leverage_limit",
    "lyapunov",
    "paper_gain_limit",
]
