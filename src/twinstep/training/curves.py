"""A run's own figure of its metrics."""

import csv

import numpy as np
from matplotlib.figure import Figure

from twinstep.training.folder import RunFolder

_NOT_CURVES = ("score_samples", "score_weights")


def draw_curves(folder: RunFolder, logarithmic: bool) -> None:
    """Save figures/curves.png, with a panel for each metric."""
    with folder.metrics.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    table = {
        name: np.array([row[name] or "nan" for row in rows], float)
        for name in (rows[0] if rows else ())
        if name not in _NOT_CURVES and not name.endswith("_std")
    }
    names = [name for name in table if name != "step" and np.isfinite(table[name]).any()]
    if not names:
        return
    figure = Figure(figsize=(4 * len(names), 3))
    figure.subplots_adjust(0.15 / len(names), 0.16, 1 - 0.04 / len(names), 0.9, 0.25)
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        steps, values = table["step"], table[name]
        shown = np.abs(values) < 1e100  # also leaves out the empty cells
        axes.plot(steps[shown], values[shown], marker="o" if shown.sum() < 30 else "")
        axes.set_title(name, parse_math=False)
        axes.set_xlabel("step")
        if logarithmic:
            axes.set(xscale="log", yscale="log" if (values[shown] > 0).all() else "linear")
            axes.minorticks_off()
        axes.grid(alpha=0.3)
    figure.savefig(folder.figures / "curves.png", dpi=100)
