"""The high-order tuner: Algorithm 1 of "A High-order Tuner for Accelerated Learning and Control".

Each half takes ∇L/N, the loss's gradient over the normaliser, and adds the leak μ(θ − θ₀) itself.
"""

from twinstep.rules.arithmetic import jitable
from twinstep.rules.method import Floats, Method, Update, Value, Values


@jitable
def move_theta(theta: Value, g: Value, state: Values, gains: Values) -> Update:
    """Equations (13) and (14), from the gradient at θ."""
    vartheta, theta0 = state
    _, gamma_beta, beta, mu = gains
    theta_bar = theta - gamma_beta * (g + mu * (theta - theta0))
    return theta_bar - beta * (theta_bar - vartheta), ()


@jitable
def move_vartheta(theta: Value, g: Value, state: Values, gains: Values) -> Update:
    """Equation (12), from the gradient at the new θ."""
    vartheta, theta0 = state
    gamma, _, _, mu = gains
    return theta, (vartheta - gamma * (g + mu * (theta - theta0)),)


@jitable
def tuner_gains(settings: Floats, step: int, last_lr: float) -> Floats:
    gamma, beta, mu = settings
    return gamma, gamma * beta, beta, mu


TUNER = Method(
    "ht", (move_theta, move_vartheta), tuner_gains, ("vartheta", "theta0"), normalized=True
)
