"""Update rules as elementwise arithmetic that runs on scalars, arrays and tensors alike."""

from twinstep.rules.adam import ADAM, AMSGRAD, EXTRA_ADAM, OPTIMISTIC_ADAM
from twinstep.rules.adam3 import ADAM3
from twinstep.rules.descent import NESTEROV, NLMS, SGD
from twinstep.rules.method import Method
from twinstep.rules.oadagrad import OPTIMISTIC_ADAGRAD
from twinstep.rules.tuner import TUNER

__all__ = [
    "ADAM",
    "ADAM3",
    "AMSGRAD",
    "EXTRA_ADAM",
    "NESTEROV",
    "NLMS",
    "OPTIMISTIC_ADAGRAD",
    "OPTIMISTIC_ADAM",
    "SGD",
    "TUNER",
    "Method",
]
