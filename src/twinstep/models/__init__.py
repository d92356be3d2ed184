"""The LightningModules. They train in any `pl.Trainer`, without Hydra."""

from twinstep.models.file import FileRegression
from twinstep.models.game import Game
from twinstep.models.gan import GAN
from twinstep.models.regression import Regression
from twinstep.models.ring import RingGAN
from twinstep.models.task import Task

__all__ = ["GAN", "FileRegression", "Game", "Regression", "RingGAN", "Task"]
