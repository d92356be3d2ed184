"""Each method as its paper prints it, in plain NumPy, sharing no code with the package.

`grad(w, k)` is the gradient of step k (from 0) at w. Each function yields the point after a step.
`project(u, denominator)` is the nearest feasible point in that metric.
"""

import itertools

import numpy as np


def free(u, denominator):
    return u


def box(low, high):
    return lambda u, denominator: np.clip(u, low, high)


def simplex(u, denominator):
    """By bisection on τ, in each row."""
    low, high = (
        ((u - 1) * denominator).max(-1, keepdims=True),
        (u * denominator).max(-1, keepdims=True),
    )
    for _ in range(100):
        tau = (low + high) / 2
        point = np.maximum(0, u - tau / denominator)
        over = point.sum(-1, keepdims=True) > 1
        low, high = np.where(over, tau, low), np.where(over, high, tau)
    return point


def adam3(
    w, grad, lr, betas, eps=1e-8, beta1_decay=1.0, initial_max=0.0, max_decay=1.0, project=free
):
    rate = lr if callable(lr) else lambda k: lr
    x, z = w, w
    m, v, v_tilde = 0 * w, 0 * w, 0 * w + initial_max
    for k in itertools.count():
        g = grad(z, k)
        beta1 = betas[0] * beta1_decay**k
        m = beta1 * m + (1 - beta1) * g
        v = betas[1] * v + (1 - betas[1]) * g * g
        v_tilde = max_decay * v_tilde
        v_tilde = betas[2] * v_tilde + (1 - betas[2]) * np.maximum(v_tilde, v)
        d = m / (below := np.sqrt(v_tilde) + eps)
        x = project(x - rate(k) * d, below)
        z = project(x - rate(k) * d, below)
        yield z


def oadagrad(w, grad, lr, eps=1e-8, project=free):
    x, z, total = w, w, 0 * w
    for k in itertools.count():
        g = grad(z, k)
        total = total + g * g
        d = g / (below := np.sqrt(total) + eps)
        x = project(x - lr * d, below)
        z = project(x - lr * d, below)
        yield z


class AdamDirection:
    def __init__(self, betas, eps, amsgrad=False):
        self.betas, self.eps, self.amsgrad = betas, eps, amsgrad
        self.m = self.v = self.peak = self.t = 0

    def __call__(self, g):
        beta1, beta2 = self.betas
        self.t += 1
        self.m = beta1 * self.m + (1 - beta1) * g
        self.v = beta2 * self.v + (1 - beta2) * g * g
        self.peak = np.maximum(self.peak, self.v) if self.amsgrad else self.v
        self.below = np.sqrt(self.peak / (1 - beta2**self.t)) + self.eps
        return self.m / (1 - beta1**self.t) / self.below


def sadam(w, grad, lr, betas, eps=1e-8, amsgrad=False, project=free):
    direction = AdamDirection(betas, eps, amsgrad)
    for k in itertools.count():
        w = project(w - lr * direction(grad(w, k)), direction.below)
        yield w


def amsgrad(w, grad, **settings):
    return sadam(w, grad, amsgrad=True, **settings)


def oadam(w, grad, lr, betas, eps=1e-8, project=free):
    direction, before = AdamDirection(betas, eps), 0
    for k in itertools.count():
        now = direction(grad(w, k))
        w, before = project(w - 2 * lr * now + lr * before, direction.below), now
        yield w


def extra_adam(w, grad, lr, betas, eps=1e-8, project=free):
    direction = AdamDirection(betas, eps)
    for k in itertools.count():
        half = project(w - lr * direction(grad(w, k)), direction.below)
        w = project(w - lr * direction(grad(half, k)), direction.below)
        yield w


def ht(w, grad, lr, beta, mu):
    """`grad` is ∇L/N."""
    theta, vartheta, theta0 = w, w, w
    for k in itertools.count():
        theta_bar = theta - lr * beta * (grad(theta, k) + mu * (theta - theta0))
        theta = theta_bar - beta * (theta_bar - vartheta)
        vartheta = vartheta - lr * (grad(theta, k) + mu * (theta - theta0))
        yield theta


def sgd(w, grad, lr):
    for k in itertools.count():
        w = w - lr * grad(w, k)
        yield w


nlms = sgd


def nesterov(w, grad, lr, momentum):
    ahead, behind = w, w
    for k in itertools.count():
        point = ahead - lr * grad(ahead, k)
        ahead, behind = point + momentum * (point - behind), point
        yield ahead


def after(steps, trajectory):
    return next(itertools.islice(trajectory, steps - 1, None))
