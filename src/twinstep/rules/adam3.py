"""ADAM³: Algorithm 1 of "Solving a Class of Non-Convex Min-Max Games using Adaptive Momentum
Methods"."""

from twinstep.rules.arithmetic import guard, jitable, maximum, power, sqrt
from twinstep.rules.method import Floats, Method, Update, Value, Values


@jitable
def adam3(z: Value, g: Value, state: Values, gains: Values) -> Update:
    """Move z. As z = x − η′d′ and z⁺ = x − 2ηd, the sequence x needs no storage."""
    m, v, v_max = state
    twice_lr, last_lr, beta1, rest1, beta2, rest2, rest3, eps, kept = gains
    x = z + last_lr * (m / (sqrt(v_max) + eps))
    m = beta1 * m + rest1 * g
    v = beta2 * v + rest2 * (g * g)
    v_max = kept * v_max
    # β₃ṽ + (1−β₃) max(ṽ, v), arranged so that rounding cannot move ṽ while v is below it.
    v_max = v_max + rest3 * (maximum(v_max, v) - v_max)
    return x - twice_lr * (m / (sqrt(v_max) + eps)), (m, v, v_max)


@jitable
def adam3_gains(settings: Floats, step: int, last_lr: float) -> Floats:
    lr, beta1, beta2, beta3, eps, decay, kept = settings
    beta1 *= power(decay, step - 1)
    return 2 * lr, last_lr, beta1, 1 - beta1, beta2, 1 - beta2, 1 - beta3, guard(eps), kept


ADAM3 = Method("adam3", (adam3,), adam3_gains, ("exp_avg", "exp_avg_sq", "max_exp_avg_sq"))
