"""Which settings were best: a ranking by the objective, and a plot against each swept value."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from twinstep.loops.chunk import Array
from twinstep.report.groups import Group, Runs, gather
from twinstep.report.plots import PALETTE, Plot, Series, literal
from twinstep.report.reading import Run
from twinstep.report.section import Table
from twinstep.report.sweeps import labels, problem, shown_key, varying
from twinstep.training.objectives import is_maximised

# For a run whose summary names no objective: the first of these that it has.
_USUAL = (
    "inception_score", "digit_score", "fid", "digit_fid", "kid", "digit_kid", "missing_mass",
    "error", "rmse", "critic_loss",
)  # fmt: skip
_MOST_PANELS = 12


class Criterion(NamedTuple):
    """By default each run's own objective, in that metric's direction."""

    metric: str | None = None
    highest: bool | None = None


class Entry(NamedTuple):
    group: Group
    values: Array  # one for each seed that finished
    diverged: int  # runs
    best: Run | None

    @property
    def mean(self) -> float:
        return float(self.values.mean()) if len(self.values) else math.nan

    @property
    def spread(self) -> float | None:
        return float(self.values.std(ddof=1)) if len(self.values) > 1 else None


def check(runs: Runs, criterion: Criterion) -> None:
    if criterion.metric and not any(len(_finals(run, criterion.metric)) for run in runs.all):
        known = dict.fromkeys(key for run in runs.all for key in run.results)
        raise ValueError(f"no finished run has {criterion.metric}. They have {', '.join(known)}.")


def rankings(runs: Runs, criterion: Criterion) -> Iterator[Table | Plot]:
    """For each problem that has several runs."""
    count = 0
    for family in gather(runs.groups, lambda group: problem(group.settings)):
        members = [run for group in family for run in group.runs]
        metric = criterion.metric or next(filter(None, map(_objective, members)), None)
        if metric is None or len(members) < 2:
            continue
        highest = is_maximised(metric) if criterion.highest is None else criterion.highest
        entries = [_entry(group, metric, highest) for group in family]
        entries.sort(
            key=lambda e: (e.diverged > 0, math.isnan(e.mean), -e.mean if highest else e.mean)
        )
        keys, count = varying([group.settings for group in family]), count + 1
        yield _table(f"ranking-{count}", entries, keys, metric, highest)
        if keys:
            yield _plot(f"swept-{count}", entries, keys[:_MOST_PANELS], metric)


def _objective(run: Run) -> str | None:
    named = run.summary.get("objective") or run.settings.get("objective")
    return str(named) if named else next((key for key in _USUAL if key in run.results), None)


def _finals(run: Run, metric: str) -> Array:
    """A finished run's last value, for each replica that has its own."""
    if run.status == "finished" and metric in run.metrics:
        return np.asarray(run.table[metric].dropna(how="all").iloc[-1], float)
    return np.array([run.results[metric]] if metric in run.results else [], float)


def _entry(group: Group, metric: str, highest: bool) -> Entry:
    # A copied run is not a second seed.
    distinct = {(r.settings.get("seed"), *_finals(r, metric)): r for r in group.runs}.values()
    finals = {run: own for run in distinct if len(own := _finals(run, metric))}
    best = (max if highest else min)(finals, key=lambda run: finals[run].mean(), default=None)
    values = np.concatenate([[], *finals.values()])
    return Entry(group, values, sum(run.status == "diverged" for run in group.runs), best)


def _table(name: str, entries: list[Entry], keys: list[str], metric: str, highest: bool) -> Table:
    rows: list[Any] = []
    for place, entry in enumerate(entries, 1):
        seeds = f"{len(entry.values)}" + f", and {entry.diverged} diverged" * bool(entry.diverged)
        rows.append([
            place,
            *(_text(entry.group.settings.get(key)) for key in keys),
            entry.mean if len(entry.values) else None,
            entry.spread,
            seeds,
            entry.best.name if entry.best else None,
        ])  # fmt: skip
    columns = ["rank", *map(shown_key, keys), metric, "spread", "seeds", "best run"]
    order = "highest" if highest else "lowest"
    title = f"{problem(entries[0].group.settings)}, by {metric} ({order} first)"
    caption = "The mean of the seeds' final values, and their standard deviation."
    return Table(name, title, columns, rows, caption)


def _text(value: Any) -> str:
    """A setting as it was typed, but for a sampler's many digits."""
    return "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)


def _plot(name: str, entries: list[Entry], keys: list[str], metric: str) -> Plot:
    caption = "A point is the mean over seeds, and its bar runs from the least to the greatest."
    title = f"{metric} against each swept value"
    plot = Plot(name, title, caption, list(map(shown_key, keys)), height=3.4)
    whole = [entry for entry in entries if len(entry.values) and not entry.diverged]
    for axes, key in zip(plot.axes, keys, strict=True):
        if having := [entry for entry in whole if key in entry.group.settings]:
            _panel(plot, axes, having, key, [other for other in keys if other != key])
            every = np.concatenate([entry.values for entry in having])
            wide = every.min() > 0 and every.max() > 30 * every.min()
            axes.set(ylabel=literal(metric), yscale="log" if wide else "linear")
    return plot


def _panel(plot: Plot, axes: Axes, entries: list[Entry], key: str, others: list[str]) -> None:
    """A grid gives a line for each choice of the other settings; a random search, only points."""
    values = [entry.group[key] for entry in entries]
    numeric, names = all(type(v) in (int, float) for v in values), sorted(set(map(_text, values)))
    places = np.array(values if numeric else [names.index(_text(v)) for v in values], float)
    rest = labels([{k: v for k, v in e.group.settings.items() if k in others} for e in entries])
    order: list[int] = places.argsort().tolist()
    lines = sorted(gather(order, rest.__getitem__), key=lambda line: rest[line[0]])
    joined = len(lines) <= len(PALETTE) and max(map(len, lines)) > 1
    for line, colour in zip(lines if joined else [order], PALETTE, strict=False):
        seeds, label = [entries[i].values for i in line], rest[line[0]] * joined
        mean, low, high = (np.array([f(own) for own in seeds]) for f in (np.mean, np.min, np.max))
        plot.series.append(Series(axes.get_title(), label, places[line], mean, low, high))
        bars, style = np.clip([mean - low, high - mean], 0, None), "o" + "-" * (joined and numeric)
        axes.errorbar(places[line], mean, bars, fmt=style, ms=4, color=colour, label=literal(label))
    if joined and len(lines) > 1:
        axes.legend(fontsize=7)
    if not numeric:
        ticks = [literal(name[-30:]) for name in names]
        axes.set_xticks(range(len(names)), ticks, rotation=20 * (len(names) > 3))
        axes.set_xlim(-0.5, len(names) - 0.5)
    elif places.min() > 0 and places.max() >= 10 * places.min():
        axes.set_xscale("log")
