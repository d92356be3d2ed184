"""The part of a report that serves any runs: overlaid curves, a table, and each run's pictures."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from twinstep.config.settings import Settings
from twinstep.report.groups import Group, Runs, essential, gather
from twinstep.report.plots import PALETTE, Plot
from twinstep.report.reading import Run
from twinstep.report.section import Table

_NOT_CURVES = ("score_samples", "replica")
_LONGEST_LABEL = 110


def varying(settings: Sequence[Settings]) -> list[str]:
    """The keys that tell these settings apart.

    One is left out where it only follows from the choice of its config group.
    """

    def varies(key: str) -> bool:
        choice = f"{key.partition('.')[0]}.name"
        alike = gather(settings, lambda one: repr(key != choice and one.get(choice)))
        return any(len({repr(one.get(key)) for one in some}) > 1 for some in alike)

    keys = dict.fromkeys(key for one in settings for key in one if not key.endswith("_partial_"))
    return list(filter(varies, keys))


def shown_key(key: str) -> str:
    return key.removesuffix(".name")


def labels(settings: Sequence[Settings]) -> list[str]:
    """Each as the overrides that tell it from the others."""
    keys = varying(settings)
    return [
        " ".join(f"{shown_key(key)}={one[key]}" for key in keys if key in one) for one in settings
    ]


def overlays(runs: Runs, drawn: Collection[Group]) -> Iterator[Plot]:
    """A figure for each problem, unless other sections have drawn all of its runs."""
    partial = [Group([run]) for run in runs.all if not run.complete and run.metrics]
    count = 0
    for family in gather([*runs.groups, *partial], lambda group: problem(group.settings)):
        if all(group in drawn for group in family):
            continue
        names = labels([group.settings for group in family])
        for start in range(0, len(family), len(PALETTE)):
            some = slice(start, start + len(PALETTE))
            title = problem(family[0].settings)
            if len(family) > len(PALETTE):
                title += f" ({start + 1} to {start + len(family[some])} of {len(family)})"
            if metrics := _metrics(family[some]):
                count += 1
                yield _overlay(f"sweep-{count}", title, metrics, family[some], names[some])


def problem(settings: Settings) -> str:
    keys = ("experiment", "data.name", "model.name")
    return " ".join(f"{k.removesuffix('.name')}={settings[k]}" for k in keys if settings.get(k))


def _metrics(groups: list[Group]) -> list[str]:
    names = dict.fromkeys(name for group in groups for run in group.runs for name in run.metrics)
    return [name for name in names if name not in _NOT_CURVES and not name.endswith("_std")]


def _overlay(
    name: str, title: str, metrics: list[str], groups: list[Group], names: list[str]
) -> Plot:
    plot = Plot(name, title, "", metrics, height=3.2)
    names = [_legend(group, label) for group, label in zip(groups, names, strict=True)]
    for axes, metric in zip(plot.axes, metrics, strict=True):
        curves = [group.curve(metric) for group in groups]
        for curve, label, colour in zip(curves, names, PALETTE, strict=False):
            if len(curve.steps):
                plot.band(axes, label, curve, color=colour, marker="." * (len(curve.steps) < 30))
        steps = np.concatenate([curve.steps for curve in curves])
        values = np.concatenate([curve.mean for curve in curves])
        values = values[np.abs(values) < 1e100]
        axes.set_xlabel("step")
        if steps.min() > 0 and steps.max() > 5 * np.median(steps):  # the rows are log-spaced
            axes.set_xscale("log")
        if len(positive := values[values > 0]) and values.min() >= 0:
            axes.set_yscale("log" if positive.max() > 30 * positive.min() else "linear")
    columns = max(min(_LONGEST_LABEL // max(map(len, names)), 4), 1)
    plot.figure.set_figheight(plot.figure.get_figheight() + 0.2 * len(names) / columns)
    plot.legend(columns)
    return plot


def _legend(group: Group, label: str) -> str:
    first = group.runs[0]
    text = label or f"optimizer={group.settings.get('optimizer.name')}"
    if len(text) > _LONGEST_LABEL - 30:
        text = f"run {first.name[-70:]}"
    if not first.complete:
        return f"{text} ({first.status}: {first.name[-20:]})"
    return f"{text} (diverged at {group.diverged_at:,})" if group.diverged_at else text


def table_of_runs(runs: Runs) -> Table:
    """Its file has a column for each metric and setting; the page, for those that vary."""
    metrics = list(dict.fromkeys(key for run in runs.all for key in run.results))
    keys = dict.fromkeys(key for run in runs.all for key in run.settings)
    rows: list[Sequence[Any]] = []
    for run in runs.all:
        steps = run.summary.get("steps", int(run.table.index[-1]) if len(run.table) else None)
        about = run.name, run.status, steps, run.summary.get("train_seconds"), run.note
        rows.append([*about, *map(run.results.get, metrics), *map(run.settings.get, keys)])
    seeded = [
        essential(r.settings) | {"seed": r.settings.get("seed")} for r in runs.all if r.settings
    ]
    own = ["Run", "Status", "Steps", "Seconds", "Note"]
    shown = [*own[:3], *varying(seeded), *metrics]
    return Table("runs", "Every run", [*own, *metrics, *keys], rows, shown=shown)


def pictures(run: Run) -> list[Path]:
    """The run's own figures; of a numbered series, such as its sample grids, only the last."""
    found = sorted(path for path in run.folder.figures.glob("*.png") if not path.is_symlink())
    return list({re.sub(r"-\d+$", "", path.stem): path for path in found}.values())
