"""The contest of game optimizers."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import LogLocator
from scipy.special import stdtrit

from twinstep.loops.chunk import Array
from twinstep.report.groups import Group, Runs, gather
from twinstep.report.numbers import show
from twinstep.report.plots import PALETTE, Plot, Series
from twinstep.report.reading import Run
from twinstep.report.section import Section, Table

SECTION = Section(
    "A contest of game optimizers",
    "Neither paper has this. On each task every method tries equally many settings on seed 0, then "
    "runs its best on fresh seeds, for the same number of gradient evaluations. Lower is better.",
)

_TITLES = {
    "game": "The paper's game",
    "bilinear": "The bilinear game",
    "ring": "A ring of Gaussians",
    "digits": "Digits",
    "cifar10": "CIFAR-10",
}
_EXPLAINING = {
    "field_norm": "The field's norm",
    "step_size": "The effective step size",
    "max_binds": "How often the running maximum binds",
}
_ALSO = ("modes_covered", "digit_score", "inception_score")


class Entry(NamedTuple):
    name: str
    finals: Group
    trials: int
    seconds_per_step: float | None  # of one seed, from a run that had the machine to itself
    gradients: float  # a step


def interval(values: Array) -> Array:
    """The geometric mean over the last axis, and the ends of its 95% interval by Student's t."""
    logs, seeds = np.log(values), values.shape[-1]
    half = stdtrit(seeds - 1, 0.975) * logs.std(-1, ddof=1) / np.sqrt(seeds)
    return np.asarray(np.exp(logs.mean(-1) + np.array([0 * half, -half, half])))


def entries(runs: Runs, task: str) -> list[Entry]:
    """The task's entrants, best first. One with a diverged seed comes last."""

    def phase(name: str) -> dict[str, list[Run]]:
        group = f"contest_{task}/{name}"
        chosen = (r for r in runs.all if r.complete and r.settings.get("logger.group") == group)
        return {
            g[0].settings["logger.name"]: g
            for g in gather(chosen, lambda r: r.settings["logger.name"])
        }

    tuning, timing, finals = phase("tuning"), phase("timing"), phase("final")
    budget = max((group[0].settings["steps"] for group in finals.values()), default=0)
    found = []
    for name, group in finals.items():
        pace = None
        for run in timing.get(name, ()):
            steps = run.summary["steps"] * run.settings.get("data.replicas", 1)
            pace = run.summary["train_seconds"] / steps
        gradients = budget / group[0].settings["steps"]
        found.append(Entry(name, Group(group), len(tuning.get(name, ())), pace, gradients))
    return sorted(found, key=lambda entry: np.log(_finals(entry)).mean())


def _objective(entry: Entry) -> str:
    return str(entry.finals.runs[0].settings["objective"])


def _finals(entry: Entry) -> Array:
    return entry.finals.final(_objective(entry))


@SECTION.exhibit
def results(runs: Runs) -> Iterator[Plot | Table]:
    for task, title in _TITLES.items():
        if ranked := entries(runs, task):
            yield _ranking(task, title, ranked)
            plot = _curves(task, title, ranked)
            plot.groups |= set(runs.where({"experiment": f"contest_{task}"}))
            yield plot


def _ranking(task: str, title: str, ranked: list[Entry]) -> Table:
    also = [name for name in _ALSO if name in ranked[0].finals.runs[0].metrics]
    rows = []
    for place, entry in enumerate(ranked, 1):
        mean, low, high = interval(_finals(entry))
        group, pace = entry.finals, entry.seconds_per_step
        rows.append([
            place,
            entry.name,
            float(mean) if group.diverged_at is None else "diverged",
            f"{show(low, 2)} to {show(high, 2)}",
            *(float(group.final(name).mean()) for name in also),
            len(_finals(entry)),
            entry.trials,
            group["optimizer.lr"],
            ", ".join(map(str, group.settings.get("optimizer.betas", ()))),
            None if pace is None else pace * group["steps"],
        ])  # fmt: skip
    columns = ["rank", "method", _objective(ranked[0]), "95% interval", *also, "seeds"]
    columns += ["settings tried", "lr", "betas", "seconds a seed"]
    caption = "Geometric means over seeds. Methods whose intervals overlap are not told apart."
    return Table(f"contest-{task}", f"{title}: the ranking", columns, list(rows), caption)


def _curves(task: str, title: str, ranked: list[Entry]) -> Plot:
    objective = _objective(ranked[0])
    timed = all(entry.seconds_per_step is not None for entry in ranked)
    panels = [f"{objective} by work", *[f"{objective} by time"] * timed, *_EXPLAINING.values()]
    caption = (
        "Geometric means over the fresh seeds, with 95% intervals; the binding share is a plain "
        "mean. The step size is the median over the weights, after adaptive scaling."
    )
    plot = Plot(f"contest-{task}-curves", title, caption, panels, height=3.0)
    logarithmic = "log" if task in ("game", "bilinear") else "linear"
    for entry, colour in zip(sorted(ranked, key=lambda entry: entry.name), PALETTE, strict=False):
        paces = [entry.gradients, *[entry.seconds_per_step or 0] * timed]
        drawn = [
            *((objective, pace) for pace in paces),
            *((m, entry.gradients) for m in _EXPLAINING),
        ]
        for axes, (metric, pace) in zip(plot.axes, drawn, strict=True):
            steps, values = entry.finals.curve(metric)
            if metric == "max_binds":
                plot.line(axes, entry.name, steps * pace, values.mean(1), color=colour)
            elif len(steps):
                mean, low, high = interval(values)
                plot.series.append(
                    Series(axes.get_title(), entry.name, steps * pace, mean, low, high)
                )
                axes.plot(steps * pace, mean, label=entry.name, color=colour)
                axes.fill_between(steps * pace, low, high, color=colour, alpha=0.15, lw=0)
            axes.set(xscale=logarithmic, xlabel="gradient evaluations")
    for axes in plot.axes[:-1]:
        axes.set_yscale("log")
        low, high = axes.get_ylim()
        if high < 100 * low:  # powers of ten alone would leave too few labels
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axes.yaxis.set_major_formatter("{x:g}")
    if timed:
        plot.axes[1].set_xlabel("seconds of training")
    plot.legend(8)
    return plot
