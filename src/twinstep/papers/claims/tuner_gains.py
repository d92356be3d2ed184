"""Beyond the tuner's paper: the certified gain limit."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from matplotlib.colors import ListedColormap

from twinstep.loops.chunk import Array
from twinstep.papers.claims.tuner_theorems import (
    NOISES,
    TUNER,
    diverged,
    envelope_of,
    gains,
    problem,
    settled,
)
from twinstep.report.groups import Curve, Group, NotRun, Runs, at_least, gather
from twinstep.report.numbers import settles_at, show, span
from twinstep.report.plots import BLACK, BLUE, GREEN, RED, Plot, Series
from twinstep.report.section import Finding, Section
from twinstep.theory import CertifiedBound, certified_gain_limit, paper_gain_limit

SECTION = Section(
    "High-order tuner: a wider gain limit",
    "Beyond the paper. Its own V cannot grow, for any regressors, up to a much larger γ than its "
    "theorems allow. We call that the certified limit; docs/theory.md derives it.",
)

_TARGET = 1e-3  # −30 dB of the squared relative error
_LIMITS = {"The paper's limit": paper_gain_limit, "The certified limit": certified_gain_limit}
_PAPER, _CERTIFIED = _LIMITS
_NLMS = "NLMS at its best step"


def _maps(runs: Runs) -> list[Group]:
    found = runs.where({**TUNER, "model.betas": at_least(1), "steps": at_least(1000)})
    return sorted(found, key=lambda group: group["data.regressors"], reverse=True)


def _grid(group: Group) -> tuple[Array, Array, Array]:
    """The values of β and γ, and where any seed diverged."""
    betas, rates = (np.array(group.runs[0].summary[key]) for key in ("betas", "gains"))
    return betas, rates, np.any([run.summary["diverged_by"] for run in group.runs], 0)


@SECTION.claim(
    "Ours",
    "The tuner never diverges within the certified limit.",
    "no point of the map within the limit diverges",
)
def certified_is_safe(runs: Runs) -> Finding:
    groups, inside, lost, margins, wider = _maps(runs), 0, 0, [], []
    if failure := diverged(groups):
        return failure
    for group in groups:
        betas, rates, gone = _grid(group)
        paper, ours = (
            np.array([f(b, group["optimizer.mu"]) for b in betas]) for f in _LIMITS.values()
        )
        ratios = rates / ours[:, None]
        inside, lost = inside + (ratios <= 1).sum(), lost + (gone * (ratios <= 1)).sum()
        margins.append(ratios.min(where=gone, initial=np.inf))
        wider += list(ours / paper)
    measured = (
        f"{lost:,} of {inside:,} points within it diverge. The nearest divergence is at "
        f"{show(min(margins))} times the limit, which is {span(wider)} times the paper's."
    )
    seeds = min(sum(run.settings["data.replicas"] for run in group.runs) for group in groups)
    return Finding(inside and not lost, measured, seeds)


@SECTION.exhibit
def gain_map(runs: Runs) -> Iterator[Plot]:
    groups = _maps(runs)
    plot = Plot(
        "gain-map",
        "The gains: proved safe, and seen to diverge",
        f"Each cell is a run of {groups[0]['steps']:,} samples at its centre's gains. It "
        "diverged if any seed's error passed 10⁶. "
        "The certified limit must hold for the worst regressors, so these streams can "
        "be stable above it. It jumps where two roots of its cubic meet.",
        [f"{group['data.regressors'].capitalize()} regressors" for group in groups],
        height=4.2,
    )
    plot.groups |= set(groups)
    for axes, group in zip(plot.axes, groups, strict=True):
        betas, rates, gone = _grid(group)
        # Cells meet halfway between the logarithms of the gains.
        half, step = (rates[1] / rates[0]) ** 0.5, betas[0] / 2
        edges = np.append(betas - step, betas[-1] + step), np.append(rates / half, rates[-1] * half)
        shades = ListedColormap(["white", "0.75"])
        axes.pcolormesh(*edges, gone.T, cmap=shades, vmin=0, vmax=1, rasterized=True)
        axes.fill([], [], color="0.75", label="Diverged")
        rows, columns = np.nonzero(gone)
        plot.series.append(Series(axes.get_title(), "Diverged", betas[rows], rates[columns]))
        fine = np.linspace(edges[0][0], edges[0][-1], 400)
        for (label, limit), colour in zip(_LIMITS.items(), (RED, GREEN), strict=True):
            plot.line(
                axes, label, fine, [limit(b, group["optimizer.mu"]) for b in fine], color=colour
            )
        axes.set(yscale="log", xlabel="β", ylabel="γ", ylim=edges[1][[0, -1]])
    plot.legend()
    yield plot


def _beyond_paper(runs: Runs) -> dict[Group, CertifiedBound]:
    bounds = {}
    for group in runs.where({**TUNER, "experiment": "envelope", "steps": at_least(1000)}):
        lr, beta, mu = gains(group)
        with suppress(ValueError):
            if lr > paper_gain_limit(beta, mu):
                bounds[group] = CertifiedBound(lr, beta, mu, problem(group))
    if not bounds:
        raise NotRun("no run has gains between the two limits")
    return dict(sorted(bounds.items(), key=lambda item: list(NOISES).index(item[0]["data.noise"])))


@SECTION.claim(
    "Ours",
    "Between the two limits, E[V] obeys our contraction rate and noise bound.",
    "the mean over seeds is under the envelope at every logged step",
)
def certified_bound_holds(runs: Runs) -> Finding:
    bounds = _beyond_paper(runs)
    if failure := diverged(list(bounds)):
        return failure
    curves = {group: group.curve("lyapunov") for group in bounds}
    holds = all((c.mean <= envelope_of(bounds[g], c) * (1 + 1e-9)).all() for g, c in curves.items())
    ratios = [bounds[group].level / settled(curve).mean() for group, curve in curves.items()]
    rates, lrs = [bound.rate for bound in bounds.values()], [g["optimizer.lr"] for g in bounds]
    measured = (
        f"At γ = {span(lrs)}, ρ = {span(rates, 4)}. The bound ends {span(ratios)} times above the "
        f"mean, over {len(bounds)} kinds of noise."
    )
    seeds = min(curve.seeds for curve in curves.values())
    return Finding(holds, measured, seeds, slack=min(ratios))


@SECTION.exhibit
def certified_envelope(runs: Runs) -> Iterator[Plot]:
    if not (bounds := {g: b for g, b in _beyond_paper(runs).items() if not g.diverged_at}):
        raise NotRun
    plot = Plot(
        "certified-envelope",
        "V and our bound, at gains that the paper does not cover",
        "The bound allows for the worst regressors, under which only the leak μ pulls V down.",
        [f"{NOISES[g['data.noise']]} noise, γ = {show(g['optimizer.lr'])}" for g in bounds],
        height=3.2,
    )
    for axes, (group, bound) in zip(plot.axes, bounds.items(), strict=True):
        curve = group.curve("lyapunov")
        plot.metric(axes, "V", group, "lyapunov", color=BLUE)
        plot.line(axes, "Our bound", curve.steps, envelope_of(bound, curve), color=GREEN, ls="-.")
        axes.set(xscale="log", yscale="log", xlabel="Step", ylabel="V")
    plot.legend()
    yield plot


def _squared_error(group: Group) -> Curve:
    steps, values = group.curve("param_error")
    return Curve(steps, values**2)


def _samples(group: Group) -> float:
    curve = _squared_error(group)
    return np.inf if group.diverged_at else settles_at(curve.steps, curve.mean, _TARGET)


def _sample_range(group: Group) -> list[float]:
    """As `_samples`, two standard errors of the seeds' mean below and above it."""
    curve = _squared_error(group)
    if group.diverged_at or curve.seeds < 2:
        return [_samples(group)] * 2
    margin = 2 * curve.values.std(1, ddof=1) / curve.seeds**0.5
    return [settles_at(curve.steps, curve.mean + sign * margin, _TARGET) for sign in (-1, 1)]


def _races(runs: Runs) -> dict[str, dict[str, list[Group]]]:
    """For each stream, the runs at each limit and those of NLMS, fastest first."""
    presets = {"experiment": lambda name: name in ("gain_limits", "nlms_steps")}
    groups = runs.where({**presets, "data.name": "regression", "steps": at_least(5000)})
    races = {}
    for stream in gather(
        groups, lambda g: repr([v for k, v in g.settings.items() if "data." in k])
    ):
        race: dict[str, list[Group]] = {}
        for group in sorted(stream, key=_samples):
            if group["optimizer.name"] == "nlms":
                race.setdefault(_NLMS, []).append(group)
            elif group["optimizer.name"] == "ht" and group["optimizer.beta"] < 1:
                lr, beta, mu = gains(group)
                for label, limit in _LIMITS.items():
                    if 0.99 <= lr / limit(beta, mu) <= 1:
                        race.setdefault(label, []).append(group)
        if _CERTIFIED in race:
            races[stream[0]["data.regressors"]] = race
    if not races:
        raise NotRun("no run is at the certified limit")
    return dict(sorted(races.items(), reverse=True))


def _against(runs: Runs, rival: str, least: float) -> Finding:
    """Whether the rival needs `least` times the certified limit's samples, on every stream."""
    if not (races := {name: race for name, race in _races(runs).items() if rival in race}):
        raise NotRun
    holds, lost, parts, seeds = True, False, [], []
    for name, race in races.items():
        pair = race[_CERTIFIED][0], race[rival][0]
        ours, theirs = map(_samples, pair)
        (soonest, latest), (their_soonest, their_latest) = map(_sample_range, pair)
        holds &= bool(np.isfinite(latest) and their_soonest >= least * latest)
        lost |= bool(not np.isfinite(soonest) or their_latest < least * soonest)
        told = f"{show(theirs)} at γ = {show(pair[1]['optimizer.lr'])}"
        parts.append(f"{name} regressors, {show(ours)} against {told}")
        seeds += [_squared_error(group).seeds for group in pair]
    return Finding(holds, f"Samples to −30 dB: {'; '.join(parts)}.", min(seeds), holds or lost)


@SECTION.claim(
    "Ours",
    "The certified limit learns many times faster than the paper's.",
    "it needs at most a fifth of the samples to −30 dB, on every stream",
)
def certified_is_faster(runs: Runs) -> Finding:
    return _against(runs, _PAPER, 5)


@SECTION.claim(
    "Ours",
    "At the certified limit, the tuner keeps up with NLMS at its best step.",
    "it needs at most 10% more samples to −30 dB, on every stream",
)
def keeps_up_with_nlms(runs: Runs) -> Finding:
    return _against(runs, _NLMS, 1 / 1.1)


@SECTION.exhibit
def learning_speed(runs: Runs) -> Iterator[Plot]:
    races = _races(runs)
    plot = Plot(
        "learning-speed",
        "Samples to −30 dB",
        "The tuner just within each limit, beside NLMS at the best of its steps for that stream.",
        [f"{name.capitalize()} regressors" for name in races],
    )
    for axes, race in zip(plot.axes, races.values(), strict=True):
        for label, colour in (_PAPER, RED), (_CERTIFIED, GREEN), (_NLMS, BLUE):
            if label in race:
                plot.groups |= set(race[label])
                style = {"color": colour, "ls": "--" if label == _NLMS else "-"}
                plot.band(axes, label, _squared_error(race[label][0]), **style)
        axes.axhline(_TARGET, color=BLACK, ls=":", lw=1, label="−30 dB")
        axes.set(xscale="log", yscale="log", xlabel="Samples", ylabel="‖θ − θ*‖² / ‖θ*‖²")
    plot.legend()
    yield plot
