"""`twinstep-train`, which a checkout has as `python train.py`."""

from twinstep.training.command import main

__all__ = ["main"]
