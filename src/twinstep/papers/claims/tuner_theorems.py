"""The tuner's Theorems 4.1 and 4.2."""

import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from twinstep.loops.chunk import Array
from twinstep.report.groups import Curve, Group, NotRun, Runs, at_least
from twinstep.report.numbers import show, slope, span
from twinstep.report.plots import BLUE, GREEN, RED, Plot
from twinstep.report.section import Finding, Section, Table
from twinstep.theory import CertifiedBound, PaperBound, Problem

SECTION = Section(
    "High-order tuner: the theorems",
    "This paper has no experiments and no figures; these are ours. V is its Lyapunov function, "
    "(‖ϑ − θ*‖² + ‖θ − ϑ‖²)/γ.",
)

TUNER = {"data.name": "regression", "optimizer.name": "ht"}
_NOISY = {"data.noise_std": at_least(1e-300)}
NOISES = {"gaussian": "Zero-mean", "biased": "Biased", "heavy_tailed": "Heavy-tailed"}


def gains(group: Group) -> tuple[float, float, float]:
    return group["optimizer.lr"], group["optimizer.beta"], group["optimizer.mu"]


def problem(group: Group) -> Problem:
    """A synthetic stream has θ₀ = 0, and a θ* whose entries have a root mean square of 1."""
    size = math.sqrt(group["data.dim"])
    bias = abs(group["data.bias"]) * (group["data.noise"] == "biased")
    return Problem(size, size, bias=bias, noise=math.hypot(bias, group["data.noise_std"]))


def envelope_of(bound: PaperBound | CertifiedBound, curve: Curve) -> Array:
    """The bound at the curve's steps, from its first row."""
    return np.asarray(bound.envelope(curve.mean[0], curve.steps - curve.steps[0]))


def settled(curve: Curve) -> Array:
    """Each seed's mean over the rows in the second half of the run."""
    return np.asarray(curve.values[curve.steps >= curve.steps[-1] / 2].mean(0))


def covered(groups: list[Group]) -> dict[Group, PaperBound]:
    """Those whose gains the theorems allow."""
    bounds = {}
    for group in groups:
        with suppress(ValueError):
            bounds[group] = PaperBound(*gains(group), problem(group))
    if not bounds:
        raise NotRun("the gains are outside the theorems")
    return bounds


def diverged(groups: list[Group]) -> Finding | None:
    for group in groups:
        if group.diverged_at:
            seeds = group.curve("param_error").seeds
            return Finding(False, f"A run diverged at step {group.diverged_at:,}.", seeds)
    return None


def _probed(runs: Runs) -> dict[Group, PaperBound]:
    return covered(runs.where({**TUNER, "model.vartheta0": at_least(-math.inf), **_NOISY}))


def _far(runs: Runs) -> dict[Group, PaperBound]:
    found = runs.where({**TUNER, "experiment": "envelope", "steps": at_least(1000)})
    return covered(sorted(found, key=lambda group: list(NOISES).index(group["data.noise"])))


def _changes(group: Group, bound: PaperBound) -> tuple[Array, Array, Array]:
    """At every logged state: V, its exact expected change, and the most that (18) allows."""
    now, then = (
        np.concatenate([run.table[name].to_numpy().ravel() for run in group.runs])
        for name in ("lyapunov", "expected_lyapunov")
    )
    return now, then - now, bound.drift(now)


@SECTION.claim(
    "Tuner, inequality (18)",
    "One step changes V, in expectation, by at most −c₁V + c₂√V + c₃ + c₄ + c₅.",
    "the exact expectation obeys it at every logged state of every seed",
)
def drift_inequality(runs: Runs) -> Finding:
    bounds = _probed(runs)
    if failure := diverged(list(bounds)):
        return failure
    _, actual, allowed = np.hstack([_changes(*item) for item in bounds.items()])
    broken, falls = int((~(actual <= allowed)).sum()), allowed < 0
    measured = f"Broken at {broken:,} of {len(actual):,} states, from {len(bounds)} settings."
    if falls.any():
        least = (actual[falls] / allowed[falls]).min()
        measured += f" Where it promises a fall, V falls at least {show(least, 2)} times as much."
    return Finding(not broken, measured, min(g.curve("lyapunov").seeds for g in bounds))


@SECTION.claim(
    "Tuner, Theorem 4.2, in the mean",
    "E[V] comes down to K at a rate no slower than 1 − α.",
    "the mean over seeds is under the envelope at every logged step",
)
def mean_under_envelope(runs: Runs) -> Finding:
    bounds = _far(runs)
    if failure := diverged(list(bounds)):
        return failure
    holds, parts, seeds, slacks = True, [], [], []
    for group, bound in bounds.items():
        curve = group.curve("lyapunov")
        envelope = envelope_of(bound, curve)
        holds &= bool((curve.mean <= envelope * (1 + 1e-9)).all())
        slacks.append(envelope[-1] / settled(curve).mean())
        parts.append(f"{show(slacks[-1], 2)} times ({NOISES[group['data.noise']].lower()} noise)")
        seeds.append(curve.seeds)
    measured = f"The envelope ends above the mean by {', '.join(parts)}."
    return Finding(holds, measured, min(seeds), slack=min(slacks))


def _by_noise(runs: Runs) -> tuple[dict[Group, PaperBound], Array]:
    conditions = {**TUNER, "experiment": "noise_size", "steps": at_least(10**4)}
    groups = runs.along(["data.noise_std"], {**conditions, **_NOISY}, 3)
    bounds = covered(sorted(groups, key=lambda group: group["data.noise_std"]))
    return bounds, np.array([group["data.noise_std"] for group in bounds])


@SECTION.claim(
    "Tuner, abstract",
    "The size of the set that the estimates settle in depends on the noise.",
    "the settled mean of V is below K at every σ, and at least doubles over the range",
)
def size_follows_noise(runs: Runs) -> Finding:
    bounds, sizes = _by_noise(runs)
    if failure := diverged(list(bounds)):
        return failure
    curves = [group.curve("lyapunov") for group in bounds]
    means = np.array([settled(curve).mean() for curve in curves])
    ratios = np.array([bound.K for bound in bounds.values()]) / means
    measured = (
        f"V settles at {show(means[0])} for σ = {show(sizes[0])}, and at "
        f"{show(means[-1])} for σ = {show(sizes[-1])}, with exponent "
        f"{show(slope(sizes[-2:], means[-2:]))} there. K is {span(ratios)} times as large."
    )
    holds = (ratios >= 1).all() and means[-1] > 2 * means[0]
    return Finding(holds, measured, min(curve.seeds for curve in curves))


@SECTION.exhibit
def envelopes(runs: Runs) -> Iterator[Plot]:
    if not (bounds := {g: bound for g, bound in _far(runs).items() if not g.diverged_at}):
        raise NotRun
    panels = [f"{NOISES[group['data.noise']]} noise" for group in bounds]
    plot = Plot(
        "envelope",
        "V and Theorem 4.2's envelope",
        "ϑ starts far away: from ϑ₀ = θ₀, V would begin below K and the theorem would promise no "
        "fall at all. The envelope is the lowest over α of K + (1−α)ᵏ(V − K). Only the noise's "
        "mean and variance enter E[V], so heavy tails do not change it.",
        panels,
    )
    for axes, (group, bound) in zip(plot.axes, bounds.items(), strict=True):
        curve, ours = group.curve("lyapunov"), CertifiedBound(*gains(group), problem(group))
        plot.metric(axes, "V", group, "lyapunov", color=BLUE)
        plot.line(axes, "Theorem 4.2", curve.steps, envelope_of(bound, curve), color=RED, ls="--")
        plot.line(axes, "Our bound", curve.steps, envelope_of(ours, curve), color=GREEN, ls="-.")
        axes.set(xscale="log", yscale="log", xlabel="Step", ylabel="V")
    plot.legend()
    yield plot

    plot = Plot(
        "inequality18",
        "Inequality (18) along those runs",
        "Each dot is a logged state, with the exact expectation over the next sample's noise. The "
        "scale is linear within ±10⁻⁴.",
        panels,
    )
    for axes, (group, bound) in zip(plot.axes, bounds.items(), strict=True):
        now, actual, _ = _changes(group, bound)
        levels = np.geomspace(now.min(), now.max(), 200)
        dots = {"ls": "", "marker": ".", "ms": 2.5, "color": BLUE, "rasterized": True}
        plot.line(axes, "Exact", now, actual / now, **dots)
        plot.line(axes, "Allowed by (18)", levels, bound.drift(levels) / levels, color=RED, ls="--")
        axes.set_yscale("symlog", linthresh=1e-4)
        axes.set(xscale="log", xlabel="V", ylabel="(E[V⁺] − V) / V")
    plot.legend()
    yield plot


@SECTION.exhibit
def constants(runs: Runs) -> Iterator[Table]:
    names = ("c1", "c2", "c3", "c4", "c5", "K", "T")
    rows = [
        [g.runs[0].name, *gains(g), *(getattr(bound, name) for name in names)]
        for g, bound in covered(runs.where(TUNER)).items()
    ]
    columns = ["Run", "γ", "β", "μ", "c₁", "c₂", "c₃", "c₄", "c₅", "K", "T"]
    caption = "For every run whose gains the theorems allow. K and T are those of Theorem 4.1."
    yield Table("tuner-constants", "The theorems' constants", columns, list(rows), caption)


@SECTION.exhibit
def noise_size(runs: Runs) -> Iterator[Plot]:
    bounds, sizes = _by_noise(runs)
    if diverged(list(bounds)):
        raise NotRun
    plot = Plot(
        "noise-size",
        "The final error against the noise's size",
        "The leak μ biases the estimate, so the error has a floor that no lack of noise removes.",
        ["V and its bounds", "The estimate's error"],
    )
    plot.groups |= set(bounds)
    for axes, metric, label in zip(
        plot.axes, ("lyapunov", "param_error"), ("V", "‖θ − θ*‖ / ‖θ*‖"), strict=True
    ):
        each = [settled(group.curve(metric)) for group in bounds]
        values = np.array([seeds[: min(map(len, each))] for seeds in each])
        plot.band(axes, "Settled value", Curve(sizes, values), color=BLUE, marker="o")
        axes.set(xscale="log", yscale="log", xlabel="Noise's standard deviation σ", ylabel=label)
    ours = [CertifiedBound(*gains(group), problem(group)).level for group in bounds]
    levels = [bound.K for bound in bounds.values()]
    plot.line(plot.axes[0], "The paper's K", sizes, levels, color=RED, ls="--")
    plot.line(plot.axes[0], "Our bound", sizes, ours, color=GREEN, ls="-.")
    plot.legend()
    yield plot
