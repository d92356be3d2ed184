"""`torch.optim` optimizers. Importing them loads neither Lightning, Hydra nor wandb."""

from twinstep.optim.adam import (
    AlternatingAdam,
    AMSGrad,
    ExtraAdam,
    OptimisticAdam,
    SimultaneousAdam,
)
from twinstep.optim.adam3 import Adam3
from twinstep.optim.base import RuleOptimizer
from twinstep.optim.descent import NLMS, GradientDescent, Nesterov
from twinstep.optim.lookahead import Lookahead
from twinstep.optim.oadagrad import OptimisticAdagrad
from twinstep.optim.rls import RLS
from twinstep.optim.tuner import HighOrderTuner

__all__ = [
    "NLMS",
    "RLS",
    "AMSGrad",
    "Adam3",
    "AlternatingAdam",
    "ExtraAdam",
    "GradientDescent",
    "HighOrderTuner",
    "Lookahead",
    "Nesterov",
    "OptimisticAdagrad",
    "OptimisticAdam",
    "RuleOptimizer",
    "SimultaneousAdam",
]
