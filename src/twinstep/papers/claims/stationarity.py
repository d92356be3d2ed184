"""ADAM³'s Theorem 1 and its corollaries."""

import math
from collections.abc import Iterator

import numpy as np

from twinstep.loops.chunk import Array
from twinstep.papers.claims.game import UNWRAPPED
from twinstep.report.groups import Curve, Group, NotRun, Runs, at_least
from twinstep.report.numbers import settles_at, show, slope, span
from twinstep.report.plots import BLACK, BLUE, GREEN, PALETTE, Plot
from twinstep.report.section import Finding, Section, Table
from twinstep.theory import StationarityBound

SECTION = Section(
    "ADAM³: Theorem 1",
    "The theorem bounds R, the mean of ‖∇F‖² over N steps with batches of m, by C₁/N + C₂σ²/m. The "
    "paper does not draw it, and neither of its experiments meets its conditions, so these runs "
    "and figures are ours.",
)


class _Study:
    """Runs of one game over batch sizes, and the theorem's constants for them."""

    def __init__(self, runs: Runs) -> None:
        conditions = {
            **UNWRAPPED, "experiment": "theorem1", "data.name": "game", "optimizer.name": "adam3",
            "steps": at_least(10**5), "optimizer.initial_max": at_least(1e-300),
            "optimizer.betas": lambda betas: betas and betas[0] == 0,
        }  # fmt: skip
        groups = runs.along(["data.batch_size"], conditions, least=3)
        self.groups: dict[int, Group] = dict(sorted((g["data.batch_size"], g) for g in groups))
        self.curves = {m: group.curve("mean_sq_grad") for m, group in self.groups.items()}
        self.seeds = min(curve.seeds for curve in self.curves.values())
        self.diverged = any(group.diverged_at for group in groups)
        c, k, a = (groups[0][f"data.{key}"] for key in ("c", "k", "curvature"))
        # The field is affine with Jacobian L times a rotation, so ‖∇F(z)‖ = L‖z − z*‖.
        smoothness = math.hypot(2 * a, k)
        self.first_norm = math.sqrt(2) * (c + 2) / 3
        farthest = max(float(group.curve("error").values.max(initial=1)) for group in groups)
        farthest = 1 if self.diverged or farthest > 2 else farthest  # a runaway gets no excuse
        self.variance = 4 / 9 * (c - 1) ** 2
        self.bound = StationarityBound(
            lr=groups[0]["optimizer.lr"],
            smoothness=smoothness,
            least_scale=math.sqrt(groups[0]["optimizer.initial_max"]),
            largest_gradient=farthest * self.first_norm + 2 / 3 * (c - 1),
            diameter=2 * (1 + farthest) * self.first_norm / smoothness,
            dim=2,
        )
        if self.bound.lr > self.bound.largest_lr:
            raise NotRun(f"η is above the theorem's limit, {show(self.bound.largest_lr)}")

    def floor(self, m: int) -> Array:
        """Each seed's mean of ‖∇F‖² over the last nine tenths of the steps."""
        steps, values = self.curves[m]
        i = np.searchsorted(steps, steps[-1] / 10)
        return np.asarray((steps[-1] * values[-1] - steps[i] * values[i]) / (steps[-1] - steps[i]))

    def evaluations(self, at_one_iterate: bool) -> tuple[Array, Array]:
        """Values of ε, and the fewest gradients N·m that bring R, or E‖∇F(z_N)‖², down to ε².

        Each ε² is twice one batch size's floor, so that the grid of batch sizes suits them all.
        """
        curves = self.curves
        if at_one_iterate:
            errors = {m: group.curve("error") for m, group in self.groups.items()}
            curves = {
                m: Curve(e.steps, (self.first_norm * e.values) ** 2) for m, e in errors.items()
            }
        squares = np.array([2 * self.floor(m).mean() for m in curves])
        best = {m: (curve.steps, np.minimum.accumulate(curve.mean)) for m, curve in curves.items()}
        costs = [
            min(m * settles_at(*so_far, level) for m, so_far in best.items())
            for level in np.maximum(squares, 1e-300)
        ]
        return np.sqrt(squares), np.array(costs)


def _diverged(study: _Study) -> Finding:
    return Finding(False, "A run diverged.", study.seeds)


@SECTION.claim(
    "ADAM³, Theorem 1",
    "R is at most C₁/N + C₂σ²/m, with the constants of the proof.",
    "the mean over seeds is under the bound at every logged N and every m",
)
def bound_holds(runs: Runs) -> Finding:
    if (study := _Study(runs)).diverged:
        return _diverged(study)
    ratios = np.concatenate(
        [study.bound(c.steps, m, study.variance) / c.mean for m, c in study.curves.items()]
    )
    c1, c2 = study.bound.constants
    measured = f"C₁ = {show(c1)} and C₂ = {show(c2)}. The bound is {span(ratios)} times R."
    return Finding((ratios >= 1).all(), measured, study.seeds, slack=ratios.min())


@SECTION.claim(
    "ADAM³, Theorem 1",
    "R falls as 1/N, to a floor that falls as 1/m.",
    "both exponents are within 0.2 of −1",
)
def shape_holds(runs: Runs) -> Finding:
    if (study := _Study(runs)).diverged:
        return _diverged(study)
    sizes, floors = list(study.curves), [study.floor(m).mean() for m in study.curves]
    steps, mean = study.curves[sizes[-1]].steps, study.curves[sizes[-1]].mean
    falling = (mean < study.first_norm**2 / 10) & (mean > 10 * floors[-1])
    in_steps, in_size = slope(steps[falling], mean[falling]), slope(sizes, floors)
    measured = (
        f"The exponent of N is {show(in_steps)} at m = {sizes[-1]}. The floor goes from "
        f"{show(floors[0])} at m = {sizes[0]} to {show(floors[-1])}, with exponent {show(in_size)}."
    )
    return Finding(abs(in_steps + 1) < 0.2 and abs(in_size + 1) < 0.2, measured, study.seeds)


@SECTION.claim(
    "ADAM³, Corollaries 1 and 2",
    "An ε-stationary iterate takes O(ε⁻⁴) gradient evaluations.",
    "the fewest evaluations to such an iterate grow no faster than ε⁻⁴",
)
def cost_holds(runs: Runs) -> Finding:
    if (study := _Study(runs)).diverged:
        return _diverged(study)
    if study.seeds < 8:
        raise NotRun("one iterate's E‖∇F‖² needs 8 seeds")
    (eps, single), (_, mean) = study.evaluations(True), study.evaluations(False)
    measured = (
        f"For ε from {show(eps[0], 2)} to {show(eps[-1], 2)}, it takes {show(single[0], 2)} to "
        f"{show(single[-1], 2)}: exponent {show(slope(eps, single))}. Bringing all of R down to "
        f"ε², as the proof does, has exponent {show(slope(eps, mean))}."
    )
    return Finding(-4 <= slope(eps, single) < 0, measured, study.seeds)


@SECTION.exhibit
def theorem1(runs: Runs) -> Iterator[Plot | Table]:
    if (study := _Study(runs)).diverged:
        raise NotRun
    plot = Plot(
        "theorem1",
        "Theorem 1's shape, and the cost of an ε-stationary point",
        "The grey lines show only the theorem's slopes, and not its bound. On the right, each "
        "point takes the batch size that needs the fewest gradients. This game is strongly "
        "monotone, which is easier than the theorem's worst case.",
        ["R against the steps", "Its floor against the batch size", "Gradients to reach ε"],
    )
    falls, floors, costs = plot.axes
    guide = {"color": BLACK, "alpha": 0.45, "ls": ":"}
    for (m, group), colour in zip(study.groups.items(), PALETTE * 10, strict=False):
        plot.metric(falls, f"m = {m}", group, "mean_sq_grad", color=colour)
    steps = np.array([5, 500])
    plot.line(falls, "1/N", steps, 3 * study.first_norm**2 / steps, **guide)
    sizes = np.array(list(study.curves), float)
    levels = Curve(sizes, np.array([study.floor(m)[: study.seeds] for m in study.curves]))
    plot.band(floors, "Measured", levels, color=BLUE, marker="o")
    plot.line(floors, "1/m", sizes, 3 * levels.mean[0] * sizes[0] / sizes, **guide)
    eps, whole = study.evaluations(False)
    plot.line(costs, "The mean, R ≤ ε²", eps, whole, color=BLUE, marker="o")
    plot.line(costs, "One iterate", *study.evaluations(True), color=GREEN, marker="s")
    plot.line(costs, "ε⁻⁴", eps, 3 * whole[0] * (eps[0] / eps) ** 4, **guide)
    labels = ("Steps N", "R"), ("Batch size m", "Late mean of ‖∇F‖²"), ("ε", "Evaluations N·m")
    for axes, (x, y) in zip(plot.axes, labels, strict=True):
        axes.set(xscale="log", yscale="log", xlabel=x, ylabel=y)
        axes.minorticks_off()
        axes.margins(y=0.15)
        axes.legend(loc="lower left" if axes is falls else "upper right")
    costs.set_xticks(eps, [show(value, 2) for value in eps])
    yield plot

    bound = study.bound
    yield Table(
        "theorem1-assumptions",
        "Which of the theorem's conditions these runs meet",
        ["Condition", "Met", "How"],
        [
            ("A1: unbiased gradients", "yes", "by construction"),
            (
                "A2: gradients bounded everywhere",
                "only where the runs go",
                f"the field is linear, so unbounded; G∞ = {show(bound.largest_gradient)} within "
                "the farthest logged iterate",
            ),
            ("A3: bounded variance", "yes", f"σ² = {show(study.variance)}"),
            ("B: Lipschitz field", "yes", f"L = {show(bound.smoothness)}"),
            ("C: Minty condition", "yes", "the field is monotone"),
            ("D: bounded iterates", "observed", f"D = {show(bound.diameter)}"),
            ("E: ṽ₀ ≥ G₀² > 0", "yes", f"G₀ = {show(bound.least_scale)}; the paper's runs have 0"),
            ("Step size", "yes", f"η = {show(bound.lr)} ≤ {show(bound.largest_lr)}"),
            ("Momentum", "yes", "β₁ = 0"),
        ],
    )
