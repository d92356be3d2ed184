"""The tuner's Lyapunov function."""

from twinstep.rules import TUNER
from twinstep.rules.method import Floats, Value


def lyapunov(theta: Value, vartheta: Value, truth: Value, lr: float) -> Value:
    """V of equation (17), over the last axis of arrays or tensors."""
    return ((vartheta - truth) ** 2 + (theta - vartheta) ** 2).sum(-1) / lr


def expected_lyapunov(
    theta: Value,
    vartheta: Value,
    theta0: Value,
    truth: Value,
    phi: Value,
    settings: Floats,
    mean: float,
    std: float,
) -> Value:
    """E[V⁺] after one step on `phi` with `settings` (γ, β, μ), for any noise with those moments.

    The step is affine in the noise and V is quadratic, so the values mean ± std give it exactly.
    """
    gains, total = TUNER.gains(settings, 1, 0.0), 0.0
    scaled = phi / (1 + (phi * phi).sum(-1)[..., None])
    for noise in mean - std, mean + std:
        point, state = theta, (vartheta, theta0)
        for rule in TUNER.rules:
            error = ((point - truth) * phi).sum(-1)[..., None] - noise
            point, moved = rule(point, scaled * error, state, gains)
            state = (*moved, *state[len(moved) :])
        total = total + lyapunov(point, state[0], truth, settings[0])
    return total / 2
