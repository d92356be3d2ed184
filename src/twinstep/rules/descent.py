"""The tuner's baselines: gradient descent, plain and normalised, and Nesterov's method."""

from twinstep.rules.arithmetic import jitable
from twinstep.rules.method import Floats, Method, Update, Value, Values


@jitable
def descend(w: Value, g: Value, state: Values, gains: Values) -> Update:
    """Equation (10) of the tuner's paper."""
    return w - gains[0] * g, ()


@jitable
def nesterov(w: Value, g: Value, state: Values, gains: Values) -> Update:
    """Nesterov's method with a fixed step; w is the look-ahead point."""
    lr, momentum = gains
    velocity = momentum * state[0] + g
    return w - lr * (g + momentum * velocity), (velocity,)


@jitable
def fixed_gains(settings: Floats, step: int, last_lr: float) -> Floats:
    return settings


SGD = Method("sgd", (descend,), fixed_gains, ())
NLMS = Method("nlms", (descend,), fixed_gains, (), normalized=True)
NESTEROV = Method("nesterov", (nesterov,), fixed_gains, ("velocity",))
