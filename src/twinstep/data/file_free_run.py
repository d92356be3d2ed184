"""The test of a dynamic model: fit it to a table's head, and let it run free over the tail."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from twinstep.data.file import FileStream
from twinstep.data.file_results import MOST_MATRIX_WORK, POINTS, Score
from twinstep.loops.chunk import Array
from twinstep.streams import dynamics, record

_LOST = 1e100  # a run that gets this far has overflowed


class FreeRun(NamedTuple):
    results: dict[str, Any]
    points: Array | None = None  # some rows' numbers, with the measured and the simulated target


def free_run(data: FileStream, steps: int, intercept: bool) -> FreeRun:
    """Least squares on the first three quarters of the rows, and its run over the last quarter."""
    lags, cut = data.lags, steps - steps // 4
    if not lags.depth:
        return FreeRun({})
    if lags.dim > record.MOST_SOLVED or cut * lags.dim**2 > MOST_MATRIX_WORK:
        return FreeRun({"free_run_fit": f"not run, at {lags.dim:,}² operations a row"})
    if data.count_complete(0, cut) <= lags.dim or data.count_complete(cut, steps) < 2:
        return FreeRun({"free_run_fit": "not run: too few rows are complete"})
    blocks = ((x, y, None) for span in data.spans(0, cut) for _, x, y in data.samples(*span))
    model = record.least_squares(blocks, np.zeros((1, lags.dim)), intercept).model[0]

    errors, moves, drift, shown = Score(), Score(), 0.0, []
    stride, past, level = -(-(steps - cut) // POINTS), np.full(lags.depth, np.nan), np.nan
    for start, stop in data.spans(cut, steps):
        series = np.array(data.table.rows(start - lags.depth, stop))
        measured, series[: lags.depth, -1] = series[:, -1].copy(), past
        dynamics.free_run(lags, model, series, measured)
        past, run, measured = (
            series[-lags.depth :, -1],
            series[lags.depth :, -1],
            measured[lags.depth :],
        )
        scored = measured[~np.isnan(run - measured)]
        level = scored[0] if np.isnan(level) and len(scored) else level
        errors.add(run - measured)
        moves.add(scored - level)
        drift += (scored - level).sum()
        shown.append(
            np.column_stack([np.arange(start, stop), measured, run])[-start % stride :: stride]
        )
    spread = max(moves.rmse**2 - (drift / moves.count) ** 2, 0.0) ** 0.5
    if not errors.rmse < _LOST:
        results: dict[str, Any] = {
            "free_run_fit": "none: the model is unstable, and its run overflows"
        }
    else:
        fit = 100 * (1 - errors.rmse / spread) if spread else "none: the target is constant"
        results = {"free_run_fit": fit, "free_run_rmse": errors.rmse}
    return FreeRun(results, np.vstack(shown))


def draw(run: FreeRun, target: str, folder: Path) -> None:
    if run.points is None:
        return
    (rows, measured, simulated), fit = run.points.T, run.results["free_run_fit"]
    with rc_context({"text.parse_math": False}):  # a name with $ in it stays text
        figure = Figure(figsize=(9, 4), layout="constrained")
        axes = figure.subplots()
        axes.plot(rows, measured, linewidth=1.5, color="0.65", label="measured")
        low, high = axes.get_ylim()
        label = "free run" if isinstance(fit, str) else f"free run: fit {fit:.3g}%"
        axes.plot(rows, simulated.clip(2 * low - high, 2 * high - low), linewidth=0.9, label=label)
        axes.set(ylabel=target[:40], xlabel="row, in the quarter that the fit did not see")
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
        figure.savefig(folder / "free_run.png", dpi=100)
