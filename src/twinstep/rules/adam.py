"""The baselines built on Adam's bias-corrected direction."""

from twinstep.rules.arithmetic import guard, jitable, maximum, power, sqrt
from twinstep.rules.method import Floats, Method, Update, Value, Values


@jitable
def _moments(g: Value, m: Value, v: Value, gains: Values) -> Values:
    beta1, rest1, beta2, rest2 = gains[:4]
    return beta1 * m + rest1 * g, beta2 * v + rest2 * (g * g)


@jitable
def _move(m: Value, v: Value, correction: Values) -> Value:
    """η times Adam's direction."""
    rate, eps = correction
    return rate * m / (sqrt(v) + eps)


@jitable
def _decays(settings: Floats) -> Floats:
    _, beta1, beta2, _ = settings
    return beta1, 1 - beta1, beta2, 1 - beta2


@jitable
def _correction(settings: Floats, updates: int) -> Floats:
    """Both bias corrections after `updates` gradients, folded into the rate and ε."""
    lr, beta1, beta2, eps = settings
    root = sqrt(1 - power(beta2, updates))
    return lr * root / (1 - power(beta1, updates)), guard(eps * root)


@jitable
def adam(w: Value, g: Value, state: Values, gains: Values) -> Update:
    m, v = _moments(g, state[0], state[1], gains)
    return w - _move(m, v, gains[4:6]), (m, v)


@jitable
def amsgrad(w: Value, g: Value, state: Values, gains: Values) -> Update:
    m, v = _moments(g, state[0], state[1], gains)
    v_max = maximum(state[2], v)
    return w - _move(m, v_max, gains[4:6]), (m, v, v_max)


@jitable
def oadam(w: Value, g: Value, state: Values, gains: Values) -> Update:
    """w − 2ηAₖ + ηAₖ₋₁ with A₀ = 0 (Daskalakis et al. 2018)."""
    m, v = _moments(g, state[0], state[1], gains)
    move = _move(m, v, gains[4:6])
    return w + state[2] - (move + move), (m, v, move)


@jitable
def extrapolate(w: Value, g: Value, state: Values, gains: Values) -> Update:
    """The look-ahead half of ExtraAdam (Gidel et al. 2019), which remembers where it started."""
    ahead, moments = adam(w, g, state, gains)
    return ahead, (moments[0], moments[1], w)


@jitable
def update_from_start(w: Value, g: Value, state: Values, gains: Values) -> Update:
    m, v = _moments(g, state[0], state[1], gains)
    return state[2] - _move(m, v, gains[6:8]), (m, v)


@jitable
def adam_gains(settings: Floats, step: int, last_lr: float) -> Floats:
    return _decays(settings) + _correction(settings, step)


@jitable
def extra_adam_gains(settings: Floats, step: int, last_lr: float) -> Floats:
    return _decays(settings) + _correction(settings, 2 * step - 1) + _correction(settings, 2 * step)


_MOMENTS = ("exp_avg", "exp_avg_sq")
ADAM = Method("sadam", (adam,), adam_gains, _MOMENTS)
AMSGRAD = Method("amsgrad", (amsgrad,), adam_gains, (*_MOMENTS, "max_exp_avg_sq"))
OPTIMISTIC_ADAM = Method("oadam", (oadam,), adam_gains, (*_MOMENTS, "last_move"))
EXTRA_ADAM = Method(
    "extra_adam", (extrapolate, update_from_start), extra_adam_gains, (*_MOMENTS, "start")
)
