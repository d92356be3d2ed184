"""A Lagrangian against Cooper, in time to come within 10⁻³ of the solution, relative to its norm.

Each side runs at the best point of one grid. `python scripts/benchmark/constrained.py` searches it,
for two of ours and for six of Cooper's optimizers, and prints each one's best.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import NamedTuple

import cooper
import numpy as np
import torch
from scipy.optimize import minimize
from sklearn.datasets import load_digits
from timing import Row, race, versus
from torch.nn.functional import cross_entropy

from twinstep import optim

RATES = 10.0, 3.0, 1.0, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001
# Each player's rate, and the first one's momentum.
GRID = list(product(RATES[:6], RATES[1:], (0.9, 0.7, 0.5, 0.0)))
MOST_STEPS = 300


class Problem(NamedTuple):
    """Minimise the first of `terms(x)` while each of the second is at most 0."""

    name: str
    terms: Callable[[torch.Tensor], tuple[torch.Tensor, torch.Tensor]]
    size: int
    constraints: int

    def solution(self) -> torch.Tensor:
        def value(x, part):
            return self.terms(torch.as_tensor(x))[part]

        def slope(x, part):
            return torch.func.jacrev(value)(torch.tensor(x), part).numpy()

        within = dict(type="ineq", fun=lambda x: -value(x, 1).numpy(), jac=lambda x: -slope(x, 1))
        start, jac = np.zeros(self.size), partial(slope, part=0)
        found = minimize(
            lambda x: value(x, 0).item(), start, jac=jac, constraints=within, tol=1e-13,
            options={"maxiter": 1000},
        )  # fmt: skip
        assert found.success, found.message
        return torch.tensor(found.x)


def classifier() -> Problem:
    """Softmax regression on 500 digits, with a limit on each class's squared weights."""
    pixels, digits = (torch.tensor(part[:500]) for part in load_digits(return_X_y=True))
    pixels = pixels / 16

    def terms(x):
        weights = x.view(10, 64)
        return cross_entropy(pixels @ weights.T, digits), weights.square().sum(1) / 10 - 1

    return Problem("A classifier with 10 limits on its norms", terms, 640, 10)


def nearest_point() -> Problem:
    """Its Hessian is the identity, which is the best case for plain gradient steps."""
    rng = np.random.default_rng(0)
    a, b = torch.tensor(rng.normal(size=(20, 100)) / 10), torch.tensor(rng.uniform(0, 0.5, 20))
    c = torch.tensor(rng.normal(size=100))

    def terms(x):
        return (x - c).square().sum() / 2, a @ x - b

    return Problem("The nearest point within 20 half-spaces", terms, 100, 20)


def ours(kind, problem: Problem, x: torch.Tensor, lr: float, dual_lr: float, momentum: float):
    multipliers = x.new_zeros(problem.constraints, requires_grad=True)
    others = (0.9, 0.5) if kind is optim.Adam3 else (0.9,)
    dual = dict(lr=dual_lr, betas=(0.0, *others), maximize=True, bounds=(0, None))
    optimizer = kind([{"params": [x]}, {"params": [multipliers], **dual}], lr, (momentum, *others))

    def step() -> None:
        optimizer.zero_grad()
        loss, violations = problem.terms(x)
        (loss + multipliers @ violations).backward()
        optimizer.step()

    return step


class Posed(cooper.ConstrainedMinimizationProblem):
    def __init__(self, problem: Problem, x: torch.Tensor) -> None:
        super().__init__()
        self.terms = partial(problem.terms, x)
        multipliers = cooper.multipliers.DenseMultiplier(problem.constraints, dtype=x.dtype)
        self.limits = cooper.Constraint(cooper.ConstraintType.INEQUALITY, multiplier=multipliers)

    def compute_cmp_state(self) -> cooper.CMPState:
        loss, violations = self.terms()
        return cooper.CMPState(loss, {self.limits: cooper.ConstraintState(violations)})


def coopers(order, kind, problem: Problem, x, lr: float, dual_lr: float, momentum: float):
    def made(params, lr, momentum, **options):
        plain = kind in (torch.optim.SGD, cooper.optim.ExtraSGD)
        memory = {"momentum": momentum} if plain else {"betas": (momentum, 0.9)}
        return kind(list(params), lr=lr, **memory, **options)

    posed = Posed(problem, x)
    dual = made(posed.dual_parameters(), dual_lr, 0.0, maximize=True)
    return order(posed, made([x], lr, momentum), dual).roll


_AT_ONCE, _IN_TURN = cooper.optim.SimultaneousOptimizer, cooper.optim.AlternatingDualPrimalOptimizer
_AHEAD = cooper.optim.ExtrapolationConstrainedOptimizer
_AMSGRAD = partial(torch.optim.Adam, amsgrad=True)
OURS = {f"`{kind.__name__}`": partial(ours, kind) for kind in (optim.Adam3, optim.AMSGrad)}
COOPERS = {
    "alternating AMSGrad": partial(coopers, _IN_TURN, _AMSGRAD),
    "alternating SGD": partial(coopers, _IN_TURN, torch.optim.SGD),
    "simultaneous AMSGrad": partial(coopers, _AT_ONCE, _AMSGRAD),
    "simultaneous SGD": partial(coopers, _AT_ONCE, torch.optim.SGD),
    "`ExtraSGD`": partial(coopers, _AHEAD, cooper.optim.ExtraSGD),
    "`ExtraAdam`": partial(coopers, _AHEAD, cooper.optim.ExtraAdam),
}
SOLVERS = OURS | COOPERS
BEST = {  # ours, and those of Cooper's that may be its fastest
    classifier: {
        "`Adam3`": (0.3, 0.01, 0.7),
        "`AMSGrad`": (0.3, 0.003, 0.7),
        "alternating AMSGrad": (0.3, 0.003, 0.7),
        "alternating SGD": (3.0, 0.003, 0.7),
        "`ExtraSGD`": (3.0, 0.003, 0.9),
    },
    nearest_point: {
        "`Adam3`": (0.3, 0.3, 0.5),
        "`AMSGrad`": (1.0, 0.1, 0.5),
        "alternating SGD": (1.0, 1.0, 0.0),
    },
}


def steps_needed(problem: Problem, solution, solver: str, point, most: int = MOST_STEPS) -> int:
    """`most` if it has not arrived by then."""
    x, near = torch.zeros_like(solution, requires_grad=True), 1e-3 * solution.norm()
    step = SOLVERS[solver](problem, x, *point)
    for taken in range(1, most):
        step()
        if (away := torch.dist(x.detach(), solution)) < near:
            return taken
        if not away < 1e6:
            break
    return most


def rows() -> Iterator[Row]:
    for make, best in BEST.items():
        problem = make()
        solution = problem.solution()
        steps = {name: steps_needed(problem, solution, name, point) for name, point in best.items()}
        assert max(steps.values()) < MOST_STEPS

        def solve(name, problem=problem, best=best, steps=steps):
            x = torch.zeros(problem.size, dtype=torch.float64, requires_grad=True)
            step = SOLVERS[name](problem, x, *best[name])
            for _ in range(steps[name]):
                step()

        times = dict(zip(best, race(*(partial(solve, n) for n in best), rounds=10), strict=True))
        fastest = min(times.keys() - OURS, key=times.__getitem__)
        rival = f"Cooper's {fastest}, {steps[fastest]} steps"
        for name in OURS:
            work = f"{problem.name}: {name}, {steps[name]} steps"
            yield versus(work, times[name], rival, times[fastest], 2)._replace(first=None)


if __name__ == "__main__":
    for make in BEST:
        problem = make()
        solution = problem.solution()
        for solver in SOLVERS:
            fewest, best = MOST_STEPS, None
            for point in GRID:
                if (taken := steps_needed(problem, solution, solver, point, fewest)) < fewest:
                    fewest, best = taken, point
            print(f"{make.__name__}, {solver}: {fewest} steps at {best}", flush=True)
