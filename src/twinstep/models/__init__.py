"""The LightningModules. They train in any `pl.Trainer`, without Hydra.

That of `data=file`, which loads the file readers, is `twinstep.models.file.FileRegression`.
"""

from twinstep.models.game import Game
from twinstep.models.gan import GAN
from twinstep.models.regression import Regression
from twinstep.models.ring import RingGAN
from twinstep.models.task import Task

__all__ = ["GAN", "Game", "Regression", "RingGAN", "Task"]
