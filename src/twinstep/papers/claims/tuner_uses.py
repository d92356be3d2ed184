"""What the tuner is for: regressors that jump, biased noise, and acceleration."""

import math
from collections.abc import Iterator

from twinstep.papers.claims.tuner_theorems import TUNER, gains
from twinstep.report.groups import Group, NotRun, Runs, at_least
from twinstep.report.numbers import settles_at, show, slope, spread
from twinstep.report.plots import BLUE, GREEN, ORANGE, OVER, PALETTE, RED, SKY, UNDER, Plot
from twinstep.report.section import Finding, Section
from twinstep.theory import certified_gain_limit, paper_gain_limit

SECTION = Section(
    "High-order tuner: stability, drift and acceleration",
    "The paper's reasons for the method, each on a stream made to test it. The figures are ours.",
)

_ERROR = "‖θ − θ*‖ / ‖θ*‖"
_LOST = 1e6  # an error that counts as divergence, even before it overflows
_METHODS = {
    "ht": ("Tuner", BLUE, UNDER),
    "nlms": ("NLMS", SKY, OVER),
    "sgd": ("Gradient descent", RED, UNDER),
    "nesterov": ("Nesterov", ORANGE, OVER),
}


def _jumps(runs: Runs) -> dict[str, Group]:
    conditions = {"experiment": "jumps", "data.regressors": "jumping", "data.jump": at_least(10)}
    groups = {g["optimizer.name"]: g for g in runs.along(["optimizer."], conditions)}
    if not {"ht", "sgd", "nesterov"} <= set(groups):
        raise NotRun("it needs the tuner, gradient descent and Nesterov's method")
    if groups["ht"]["steps"] < 2 * groups["ht"]["data.period"]:
        raise NotRun("the runs end before the first jump does")
    return {name: groups[name] for name in _METHODS if name in groups}


@SECTION.claim(
    "Tuner, introduction",
    "It is stable when regressors vary in time, unlike gradient descent and Nesterov's method.",
    "those two diverge, and every seed of the tuner ends with an error below 0.1",
)
def survives_jumps(runs: Runs) -> Finding:
    groups = _jumps(runs)
    errors = {name: group.final("param_error") for name, group in groups.items()}
    parts = [
        f"{_METHODS[name][0]} overflows at step {group.diverged_at:,}."
        if group.diverged_at
        else f"{_METHODS[name][0]}: error {spread(errors[name], 2)}."
        for name, group in groups.items()
    ]
    holds = (errors["ht"] < 0.1).all() and min(
        errors["sgd"].max(), errors["nesterov"].max()
    ) > _LOST
    return Finding(holds, " ".join(parts), len(errors["ht"]))


@SECTION.exhibit
def jumps(runs: Runs) -> Iterator[Plot]:
    groups = _jumps(runs)
    period, steps = groups["ht"]["data.period"], groups["ht"]["steps"]
    plot = Plot(
        "jumps",
        "Regressors that jump",
        f"In the shaded periods they are {show(groups['ht']['data.jump'])} times larger. The "
        "tuner and NLMS divide their steps by 1 + ‖φ‖². The other two need a step that is small "
        "enough for the largest regressor, which must then be known in advance.",
    )
    (axes,) = plot.axes
    for name, group in groups.items():
        label, colour, style = _METHODS[name]
        plot.metric(axes, label, group, "param_error", color=colour, **style)
    for start in range(period, steps, 2 * period)[:50]:
        axes.axvspan(start, min(start + period, steps), color="0.5", alpha=0.12, lw=0)
    axes.set(yscale="log", xlabel="Step", ylabel=_ERROR, xlim=(0, steps))
    axes.set_ylim(max(axes.dataLim.minposy / 2, 1e-12), 1e4)
    plot.legend()
    yield plot


def _leaks(runs: Runs) -> dict[float, Group]:
    conditions = {
        **TUNER, "experiment": "drift", "data.regressors": "fading", "data.noise": "biased",
        "steps": at_least(10**6),
    }  # fmt: skip
    return dict(sorted((g["optimizer.mu"], g) for g in runs.along(["optimizer.mu"], conditions)))


@SECTION.claim(
    "Tuner, Section 4.2",
    "The leak μ keeps the estimate bounded without persistent excitation.",
    "over the last tenfold of steps, the error grows with exponent above 0.15 at μ = 0, and "
    "stays under its earlier peak at μ = 0.01",
)
def leak_stops_drift(runs: Runs) -> Finding:
    groups = _leaks(runs)
    if not {0.0, 0.01} <= set(groups):
        raise NotRun("it needs μ = 0 and μ = 0.01")
    free, held = groups[0.0].curve("param_error"), groups[0.01].curve("param_error")
    late, held_late = (curve.steps >= groups[0.0]["steps"] / 10 for curve in (free, held))
    growth, peak = slope(free.steps[late], free.mean[late]), held.mean[~held_late].max(initial=0)
    finals = [spread(groups[mu].final("param_error")) for mu in (0.0, 0.01)]
    measured = (
        f"At μ = 0 the error reaches {finals[0]}, growing with exponent {show(growth, 2)}. At "
        f"μ = 0.01 it peaks at {show(peak)} and ends at {finals[1]}."
    )
    bounded = not groups[0.01].diverged_at and (held.mean[held_late] <= peak).all()
    return Finding(growth > 0.15 and bounded, measured, min(free.seeds, held.seeds))


@SECTION.exhibit
def drift(runs: Runs) -> Iterator[Plot]:
    plot = Plot(
        "drift",
        "Biased noise with a fading regressor",
        "The regressor shrinks as k^(−1/4), so explaining the noise's mean takes an ever larger θ. "
        "The leak bounds the estimate by pulling it back to θ₀, whose error is 1; it does not make "
        "it right. The default is 10⁻⁶.",
    )
    (axes,) = plot.axes
    for (mu, group), colour in zip(
        _leaks(runs).items(), (RED, ORANGE, *PALETTE * 10), strict=False
    ):
        style = OVER if colour == ORANGE else UNDER
        plot.metric(axes, f"μ = {show(mu)}", group, "param_error", color=colour, **style)
    axes.set(xscale="log", xlabel="Step", ylabel=_ERROR)
    plot.legend()
    yield plot


_NEAR = 0.01
_DESCENT, _PAPER, _CERTIFIED, _BEYOND = _KINDS = (
    "Gradient descent",
    "Within the paper's limit",
    "Within the certified limit",
    "Beyond both limits",
)


def _race(runs: Runs) -> dict[str, tuple[float, Group]]:
    """For each kind of gains, its best run's steps to come within `_NEAR` of the minimiser."""
    conditions = {
        **TUNER, "experiment": "acceleration", "data.regressors": "constant", "data.noise_std": 0,
        "steps": at_least(10**5),
    }  # fmt: skip
    best: dict[str, tuple[float, Group]] = {}
    for group in runs.along(["optimizer.lr", "optimizer.beta"], conditions):
        lr, beta, mu = gains(group)
        if beta == 1:
            kind = _DESCENT
        elif lr <= certified_gain_limit(beta, mu):
            kind = _PAPER if lr <= paper_gain_limit(beta, mu) else _CERTIFIED
        else:
            kind = _BEYOND
        curve, steps = group.curve("distance"), math.inf
        if not group.diverged_at:
            steps = settles_at(curve.steps, curve.mean, _NEAR)
        if kind not in best or steps < best[kind][0]:
            best[kind] = steps, group
    return {kind: best[kind] for kind in _KINDS if kind in best}


def _faster(runs: Runs, kind: str) -> tuple[bool, str, Group]:
    race = _race(runs)
    if not {_DESCENT, kind} <= set(race):
        raise NotRun(f"it needs runs of both kinds: {_DESCENT} (β = 1), {kind}")
    (steps, group), descent = race[kind], race[_DESCENT][0]
    measured = (
        f"{show(steps, 2)} steps to come within {_NEAR} of the minimiser, against "
        f"{show(descent, 2)} for gradient descent at its best step."
    )
    return 2 * steps < descent, measured, group


@SECTION.claim(
    "Tuner, abstract (from its earlier work)",
    "With a constant regressor, convergence is accelerated.",
    "some gains need under half of gradient descent's steps",
)
def accelerates(runs: Runs) -> Finding:
    holds, measured, group = _faster(runs, _BEYOND)
    lr, beta, mu = gains(group)
    measured += (
        f" It takes β = {show(beta)} and γ = {show(lr)}, which is "
        f"{show(lr / paper_gain_limit(beta, mu), 2)} times the paper's limit and "
        f"{show(lr / certified_gain_limit(beta, mu), 2)} times the certified one."
    )
    return Finding(holds, measured, group.curve("distance").seeds)


@SECTION.claim(
    "Tuner, abstract, read broadly",
    "Gains that the theorems allow are accelerated too.",
    "they need under half of gradient descent's steps",
)
def accelerates_within_limit(runs: Runs) -> Finding:
    holds, measured, group = _faster(runs, _PAPER)
    if certified := _race(runs).get(_CERTIFIED):
        measured += f" The certified limit takes {show(certified[0], 2)}."
    return Finding(holds, measured, group.curve("distance").seeds)


@SECTION.exhibit
def acceleration(runs: Runs) -> Iterator[Plot]:
    plot = Plot(
        "acceleration",
        "A constant, ill-conditioned problem",
        "One regressor and no noise, so the regularised loss f has a condition number near 1/μ. "
        "The distance is that of (θ, ϑ) from f's minimiser. With β = 1 the tuner is gradient "
        "descent on the same f. The gains beyond both limits are Nesterov's for that number.",
    )
    (axes,), colours = plot.axes, dict(zip(_KINDS, (ORANGE, RED, GREEN, BLUE), strict=True))
    for kind, (_, group) in _race(runs).items():
        lr, beta, _ = gains(group)
        label = f"{kind}: β = {show(beta)}, γ = {show(lr, 4)}"
        plot.metric(axes, label, group, "distance", color=colours[kind])
    axes.set(xscale="log", yscale="log", xlabel="Step", ylabel="Distance", ylim=(1e-6, 1e2))
    plot.legend(2)
    yield plot
