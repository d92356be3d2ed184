"""Optimistic Adagrad (Liu et al. 2020), read as ADAM³'s two sequences with Adagrad's direction."""

from twinstep.rules.arithmetic import guard, jitable, sqrt
from twinstep.rules.method import Floats, Method, Update, Value, Values


@jitable
def oadagrad(z: Value, g: Value, state: Values, gains: Values) -> Update:
    sum_sq, last_direction = state
    twice_lr, last_lr, eps = gains
    sum_sq = sum_sq + g * g
    direction = g / (sqrt(sum_sq) + eps)
    return z + last_lr * last_direction - twice_lr * direction, (sum_sq, direction)


@jitable
def oadagrad_gains(settings: Floats, step: int, last_lr: float) -> Floats:
    lr, eps = settings
    return 2 * lr, last_lr, guard(eps)


OPTIMISTIC_ADAGRAD = Method("oadagrad", (oadagrad,), oadagrad_gains, ("sum_sq", "direction"))
