"""The high-order tuner and ADAM³, with their baselines."""

__version__ = "0.1.0"
