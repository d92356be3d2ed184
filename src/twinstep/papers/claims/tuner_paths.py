"""What the tuner's theorems say of single runs, rather than of their mean."""

from collections.abc import Iterator

import numpy as np

from twinstep.papers.claims.tuner_theorems import TUNER, covered, diverged, settled
from twinstep.report.groups import Curve, Group, Runs, at_least
from twinstep.report.numbers import show, slope
from twinstep.report.plots import BLACK, BLUE, RED, Plot
from twinstep.report.section import Finding, Section
from twinstep.theory import PaperBound

SECTION = Section(
    "High-order tuner: “with probability one”",
    "Both theorems speak of every single run. Their proofs swap an expectation with a maximum, and "
    "support only a bound on the mean. This stream meets their assumptions, (1) to (4), with "
    "Student's t noise of three degrees of freedom.",
)


def _outliers(runs: Runs) -> tuple[Group, PaperBound, float]:
    """The runs, their constants, and the least of Theorem 4.2's levels."""
    group = runs.one({**TUNER, "experiment": "outliers", "steps": at_least(10**6)})
    bound = covered([group])[group]
    return group, bound, float(bound.envelope(0, 0))


def _record(group: Group) -> Curve:
    steps, peaks = group.curve("peak_lyapunov")
    return Curve(steps, np.maximum.accumulate(peaks))


@SECTION.claim(
    "Tuner, Theorem 4.1, as stated",
    "Each run stays bounded for all time, with probability one.",
    "the largest V so far levels off: its exponent in the step is below 0.2",
)
def paths_stay_bounded(runs: Runs) -> Finding:
    group, bound, _ = _outliers(runs)
    if failure := diverged([group]):
        return failure
    steps, values = record = _record(group)
    growth = slope(steps[steps >= 1000], np.median(values[steps >= 1000], 1))
    measured = (
        f"The largest V so far grows with exponent {show(growth, 2)} from step 1,000 to "
        f"{show(steps[-1])}. The mean of V stays at "
        f"{show(settled(group.curve('lyapunov')).mean() / bound.K, 2)} times K."
    )
    return Finding(growth < 0.2, measured, record.seeds)


@SECTION.claim(
    "Tuner, Theorem 4.2, as stated",
    "Each run's V converges to the set {V ≤ K}.",
    "no seed is outside the set in the second half of a long run",
)
def paths_stay_inside(runs: Runs) -> Finding:
    group, _, level = _outliers(runs)
    if failure := diverged([group]):
        return failure
    curve = group.curve("peak_lyapunov")
    late = curve.values[1:][curve.steps[:-1] >= curve.steps[-1] / 2].max(0)
    measured = (
        f"{(late > level).sum()} of {curve.seeds} seeds are outside it after step "
        f"{show(curve.steps[-1] / 2)}; V reaches at least {show(late.max() / level, 2)} times K."
    )
    return Finding((late <= level).all(), measured, curve.seeds)


@SECTION.exhibit
def outliers(runs: Runs) -> Iterator[Plot]:
    group, bound, level = _outliers(runs)
    plot = Plot(
        "outliers",
        "Single runs and their mean, beside the theorems' levels",
        "The largest V so far is a lower estimate, taken from each step's prediction.",
    )
    (axes,), mean = plot.axes, group.curve("lyapunov")
    plot.groups.add(group)
    plot.band(axes, "Largest V so far, at least", _record(group), color=RED)
    plot.line(axes, "Mean of V", mean.steps, mean.mean, color=BLUE)
    plot.line(axes, "K", [1, group["steps"]], level, color=BLACK, ls="--")
    plot.line(axes, "T", [1, group["steps"]], bound.T, color=BLACK, ls=":")
    axes.set(xscale="log", yscale="log", xlabel="Step", ylabel="V")
    axes.set_xlim(left=10)
    axes.set_ylim(bottom=level / 1e3)
    plot.legend()
    yield plot
