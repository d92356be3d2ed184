"""The high-order tuner's gain limits, Lyapunov function and bounds."""

from twinstep.theory.gain_limits import certified_gain_limit, check_gains, paper_gain_limit
from twinstep.theory.lyapunov import lyapunov

__all__ = ["certified_gain_limit", "check_gains", "lyapunov", "paper_gain_limit"]
