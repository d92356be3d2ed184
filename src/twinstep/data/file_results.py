"""What a run on a table leaves: its rivals' errors, its coefficients, predictions and figures."""

import csv
import io
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib import rc_context
from matplotlib.figure import Figure
from pyarrow import csv as arrow_csv

from twinstep.data.file import FileStream
from twinstep.loops.chunk import Array
from twinstep.loops.rls import RLS
from twinstep.rules import NLMS
from twinstep.storage.atomic import replacing
from twinstep.streams.kinds import make_learner
from twinstep.streams.learner import MOST_MATRIX_COLUMNS, Diverged, Learner, Shape

_NLMS_STEPS = (0.01, 0.1, 0.5, 1.0)
_RLS_FORGETTING = (0.99, 0.9999)
MOST_MATRIX_WORK = 2 * 10**10  # rows × regressors²
POINTS = 2000  # in a curve
_NAMED = 24  # coefficients that a figure or an equation can name


class Score:
    """A root mean square, of the errors that are not NaN."""

    def __init__(self) -> None:
        self._sum, self.count = 0.0, 0

    @np.errstate(over="ignore")
    def add(self, errors: Array) -> None:
        known = errors[~np.isnan(errors)]
        self._sum, self.count = self._sum + float(np.square(known).sum()), self.count + len(known)

    @property
    def rmse(self) -> float:
        return math.sqrt(self._sum / self.count) if self.count else math.nan


def compare(data: FileStream, steps: int, shape: Shape, learning: bool) -> dict[str, Any]:
    """The rivals' errors on the rows that the run is scored on, each at its best setting."""
    dim, rivals = data.lags.dim, dict[tuple[str, float], Learner]()
    affordable = steps * dim**2 <= MOST_MATRIX_WORK and dim <= MOST_MATRIX_COLUMNS
    if learning:
        cheap = shape if affordable else shape._replace(whiten=False)
        rivals |= {("nlms", step): make_learner(NLMS, (step,), cheap) for step in _NLMS_STEPS}
    if learning and affordable:
        rivals |= {
            ("rls", memory): make_learner(RLS, (memory, 1000.0), shape)
            for memory in _RLS_FORGETTING
        }
    scores, repeating, last = {key: Score() for key in rivals}, Score(), np.nan
    for start, stop in data.spans(0, steps):
        known = np.append(last, data.targets(start, stop))
        held = known[np.maximum.accumulate(np.where(np.isnan(known), 0, np.arange(len(known))))]
        last = held[-1]
        for rows, x, y in data.samples(start, stop):
            scored = rows + start >= steps // 2
            repeating.add((held[rows] - y[:, 0])[scored])
            for key, rival in list(rivals.items()):
                try:
                    scores[key].add((rival.filter(x, y) - y)[scored, 0])
                except Diverged:
                    del rivals[key], scores[key]
    results: dict[str, Any] = {}
    for (name, _), score in sorted(scores.items(), key=lambda item: (item[0][0], -item[1].rmse)):
        results[f"rmse_{name}"] = score.rmse
    if learning and not affordable:
        results["rmse_rls"] = f"not run, at {dim:,}² operations a row; optimizer=rls runs it"
    return results | {"rmse_last_value": repeating.rmse}


def equation(target: str, coefficients: dict[str, float], intercept: float) -> str:
    if len(coefficients) > _NAMED:
        return f"{len(coefficients):,} terms, in coefficients.csv"
    terms = (f" {'-' if c < 0 else '+'} {abs(c):.5g} {name}" for name, c in coefficients.items())
    return f"{target} = {intercept:.5g}{''.join(terms)}"


def write(
    folder: Path,
    data: FileStream,
    steps: int,
    predictions: Callable[[int, int], Array],
    model: Array,
) -> None:
    coefficients = model[:-1]
    text = io.StringIO()
    rows = zip(map(_as_text, data.names), coefficients.tolist(), strict=True)
    intercept = "(intercept)", model[-1].item()
    csv.writer(text).writerows([("name", "coefficient"), *rows, intercept])
    with replacing(folder / "coefficients.csv") as file:
        file.write(text.getvalue().encode())

    stride, shown = -(-steps // POINTS), []
    with replacing(folder / "predictions.csv") as file:
        file.write(b"row,measured,prediction\n")
        for span in data.spans(0, steps):
            columns = [np.arange(*span), data.targets(*span), predictions(*span)]
            table = pa.table([pa.array(c, from_pandas=True) for c in columns], list("abc"))
            arrow_csv.write_csv(table, file, arrow_csv.WriteOptions(include_header=False))
            shown.append(np.column_stack([c[-span[0] % stride :: stride] for c in columns]))
    with rc_context({"text.parse_math": False}):  # a name with $ in it stays text
        _draw_predictions(np.vstack(shown), data.table.names[-1], stride, folder / "figures")
        _draw_coefficients(data.names, coefficients, folder / "figures")


def _as_text(name: str) -> str:
    """Keep a spreadsheet from taking the name for a formula."""
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name


def _draw_predictions(points: Array, target: str, stride: int, folder: Path) -> None:
    rows, measured, predicted = points.T
    figure = Figure(figsize=(9, 5), layout="constrained")
    above, below = figure.subplots(2, sharex=True, height_ratios=[2, 1])
    above.plot(rows, measured, linewidth=1.5, color="0.65", label="measured")
    above.plot(rows, predicted, linewidth=0.7, label="predicted one step ahead")
    above.set(ylabel=target[:40])
    above.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    below.plot(rows, predicted - measured, linewidth=0.7)
    below.set(ylabel="error", xlabel="row" if stride == 1 else f"row (one in {stride:,} shown)")
    figure.savefig(folder / "predictions.png", dpi=100)


def _draw_coefficients(names: list[str], values: Array, folder: Path) -> None:
    named = len(names) <= _NAMED
    figure = Figure(figsize=(7, 1.2 + 0.25 * len(names) if named else 3), layout="constrained")
    axes = figure.subplots()
    if named:
        axes.barh(range(len(names)), values, tick_label=[name[-40:] for name in names])
        axes.set(xlabel="coefficient, in the table's units")
        axes.invert_yaxis()
    else:
        axes.plot(values, linewidth=0.8)
        axes.set(xlabel=f"{names[0][-40:]} … {names[-1][-40:]}", ylabel="coefficient")
    figure.savefig(folder / "coefficients.png", dpi=100)
