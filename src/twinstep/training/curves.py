"""A run's own figure of its metrics."""

import numpy as np
from matplotlib.figure import Figure

from twinstep.training.folder import RunFolder

_NOT_CURVES = ("step", "score_samples", "score_weights")


def draw_curves(folder: RunFolder, logarithmic: bool) -> None:
    """Save figures/curves.png, with a panel for each metric."""
    table = np.atleast_1d(np.genfromtxt(folder.metrics, delimiter=",", names=True))
    names = [
        name
        for name in table.dtype.names or ()
        if name not in _NOT_CURVES and not name.endswith("_std") and np.isfinite(table[name]).any()
    ]
    if not names:
        return
    figure = Figure(figsize=(4 * len(names), 3))
    figure.subplots_adjust(0.15 / len(names), 0.16, 1 - 0.04 / len(names), 0.9, 0.25)
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        steps, values = table["step"], table[name]
        shown = np.abs(values) < 1e100  # also leaves out the empty cells
        axes.plot(steps[shown], values[shown], marker="o" if shown.sum() < 30 else "")
        axes.set(title=name, xlabel="step")
        if logarithmic:
            axes.set(xscale="log", yscale="log" if (values[shown] > 0).all() else "linear")
            axes.minorticks_off()
        axes.grid(alpha=0.3)
    figure.savefig(folder.figures / "curves.png", dpi=100)
