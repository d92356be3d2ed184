"""The tuner's Lyapunov function."""

from twinstep.rules.method import Value


def lyapunov(theta: Value, vartheta: Value, truth: Value, lr: float) -> Value:
    """V of equation (17), over the last axis of arrays or tensors."""
    return ((vartheta - truth) ** 2 + (theta - vartheta) ** 2).sum(-1) / lr
