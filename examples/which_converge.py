"""Which methods solve matrix games and Lagrangians. It prints the table of docs/constraints.md."""

from itertools import product

import torch

from twinstep import optim

COUNT, STEPS, SETTLED = 20, 3000, 100  # as many problems again choose the settings
RATES, MOMENTA = (0.01, 0.03, 0.1, 0.3), (0.0, 0.5)
METHODS = {
    "adam3": lambda groups, lr, b: optim.Adam3(groups, lr, (b, 0.9, 0.5)),
    # It has no momentum, so those points of the grid try larger rates.
    "oadagrad": lambda groups, lr, b: optim.OptimisticAdagrad(groups, lr * (30 if b else 1)),
    "oadam": lambda groups, lr, b: optim.OptimisticAdam(groups, lr, (b, 0.9)),
    "extra_adam": lambda groups, lr, b: optim.ExtraAdam(groups, lr, (b, 0.9)),
    "sadam": lambda groups, lr, b: optim.SimultaneousAdam(groups, lr, (b, 0.9)),
    "amsgrad": lambda groups, lr, b: optim.AMSGrad(groups, lr, (b, 0.9)),
    "alt_adam": lambda groups, lr, b: optim.AlternatingAdam(groups, lr, (b, 0.9)),
    "Lookahead": lambda groups, lr, b: optim.Lookahead(METHODS["alt_adam"](groups, lr, b), 5),
}


def uniform(*shape):
    return 2 * torch.rand(2 * COUNT, *shape, dtype=torch.float64) - 1


def matrix_games(size):
    """Returns the groups, and a function that sets the gradients and gives each game's error."""
    a = uniform(size, size)
    p, q = (a.new_full((len(a), size), 1 / size) for _ in range(2))

    def duality_gap():
        p.grad, q.grad = (a @ q[..., None])[..., 0], (p[:, None] @ a)[:, 0]
        return q.grad.amax(1) - p.grad.amin(1)

    return [{"params": [p], "simplex": True}, {"params": [q], "simplex": True}], duality_gap


def lagrangians():
    """The nearest point to c with Ax ≤ b."""
    a, b, c = uniform(6, 10), uniform(6).abs(), 3 * uniform(10)
    x, y = torch.zeros_like(c), torch.zeros_like(b)

    def kkt_residual():
        x.grad, y.grad = x - c + (y[:, None] @ a)[:, 0], (a @ x[..., None])[..., 0] - b
        return torch.cat([x.grad, torch.minimum(y, -y.grad)], 1).abs().amax(1)

    return [{"params": [x]}, {"params": [y], "bounds": (0, None)}], kkt_residual


def errors(method, problems, lr, momentum):
    """The largest of each problem's last steps."""
    torch.manual_seed(0)
    groups, closure = problems()
    groups[1]["maximize"] = True
    optimizer = METHODS[method](groups, lr, momentum)
    return torch.stack([optimizer.step(closure) for _ in range(STEPS)][-SETTLED:]).amax(0)


if __name__ == "__main__":
    kinds = (lambda: matrix_games(3), 0.02), (lambda: matrix_games(10), 0.02), (lagrangians, 1e-4)
    for method in METHODS:
        cells = []
        for problems, enough in kinds:
            found = {point: errors(method, problems, *point) for point in product(RATES, MOMENTA)}
            best = min(found, key=lambda point: found[point][COUNT:].mean())
            cells.append(f"{(found[best][:COUNT] < enough).sum()} at {best}")
        print(f"| {method} | {' | '.join(cells)} |", flush=True)
