"""Figures that remember the numbers drawn in them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from twinstep.loops.chunk import Array
from twinstep.report.groups import Curve, Group

STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "lines.linewidth": 1.5,
    "xtick.minor.visible": False,
    "pdf.fonttype": 42,
}
# Okabe and Ito's colours, which stay apart for colour-blind readers, and three more.
BLUE, RED, GREEN, PINK, ORANGE, SKY, BLACK = COLOURS = (
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#222222",
)  # fmt: skip
PALETTE = (*COLOURS, "#882255", "#999933", "#999999")
# For two curves that may coincide.
UNDER: dict[str, Any] = {"lw": 2.6}
OVER: dict[str, Any] = {"lw": 1.3, "ls": "--"}

_LARGEST = 1e100  # beyond it, matplotlib's scales overflow


class Series(NamedTuple):
    panel: str
    label: str
    x: Array
    y: Array
    low: Array | None = None
    high: Array | None = None


class Plot:
    """One figure with a panel for each title. `name` is that of its files."""

    def __init__(
        self, name: str, title: str, caption: str, panels: Sequence[str] = ("",), **size: float
    ) -> None:
        self.name, self.title, self.caption = name, title, caption
        self.series: list[Series] = []
        self.groups: set[Group] = set()  # those that it shows
        columns = min(len(panels), int(size.get("columns", 3)))
        rows = math.ceil(len(panels) / columns)
        width = size.get("width", {1: 7.0}.get(columns, 10.0))
        self.figure = Figure((width, size.get("height", 3.7) * rows), layout="constrained")
        self.axes = [self.figure.add_subplot(rows, columns, i + 1) for i in range(len(panels))]
        for axes, panel in zip(self.axes, panels, strict=True):
            axes.set_title(literal(panel))

    def line(self, axes: Axes, label: str, x: ArrayLike, y: ArrayLike, **style: Any) -> None:
        x, y = np.broadcast_arrays(np.asarray(x, float), np.asarray(y, float))
        self.series.append(Series(axes.get_title(), label, x, y))
        axes.plot(x, _drawable(y), label=literal(label), **style)

    def band(self, axes: Axes, label: str, curve: Curve, **style: Any) -> None:
        """The mean over seeds, in a band from the least to the greatest."""
        low, high = curve.values.min(1), curve.values.max(1)
        self.series.append(Series(axes.get_title(), label, curve.steps, curve.mean, low, high))
        (drawn,) = axes.plot(curve.steps, _drawable(curve.mean), label=literal(label), **style)
        if curve.seeds > 1:
            edges = _drawable(low), _drawable(high)
            axes.fill_between(curve.steps, *edges, color=drawn.get_color(), alpha=0.18, lw=0)

    def metric(self, axes: Axes, label: str, group: Group, metric: str, **style: Any) -> None:
        self.groups.add(group)
        self.band(axes, label, group.curve(metric), **style)

    def legend(self, columns: int = 4) -> None:
        """One legend under all the panels."""
        entries: dict[str, Any] = {}
        for axes in self.figure.axes:
            axes.minorticks_off()
            handles, labels = axes.get_legend_handles_labels()
            entries |= {k: v for k, v in zip(labels, handles, strict=True) if k not in entries}
        below: Any = "outside lower center"
        self.figure.legend(entries.values(), entries, loc=below, ncols=columns)


def literal(text: str) -> str:
    """matplotlib would read text between dollar signs as a formula."""
    return text.replace("$", r"\$")


def _drawable(values: Array) -> Array:
    return np.where(np.abs(values) < _LARGEST, values, np.nan)
