"""The report as a wandb run: its claims, its figures, and their curves as charts."""

from typing import Any

import numpy as np
import wandb

from twinstep.report.build import Report, Verdict
from twinstep.report.groups import gather
from twinstep.report.section import Table
from twinstep.training.loggers.tracking import Entry, Tracker, TrackingOptions


def record(report: Report, options: TrackingOptions) -> str:
    """Log the report, and return how to see it."""
    tracker = Tracker(options, report.out, {}, "report", lambda: [_entry(report)])
    tracker.finish({"status": "finished"})
    return tracker.hint


def _entry(report: Report) -> Entry:
    rows = [list(verdict) for verdict in report.verdicts]
    values: dict[str, Any] = {"claims": wandb.Table(list(Verdict._fields), rows)} if rows else {}
    for table in report.ranking.exhibits:
        if isinstance(table, Table):
            values[table.name] = wandb.Table(list(table.columns), list(map(list, table.rows)))
    for plot in report.plots:
        bands = [series for series in plot.series if series.low is not None and len(series.x)]
        for i, panel in enumerate(gather(bands, lambda series: series.panel), 1):
            values[f"curves/{plot.name}-{i}"] = wandb.plot.line_series(
                xs=[series.x[np.isfinite(series.y)].tolist() for series in panel],
                ys=[series.y[np.isfinite(series.y)].tolist() for series in panel],
                keys=[series.label for series in panel],
                title=f"{plot.title}: {panel[0].panel}".removesuffix(": "),
                xname="x",
            )
    return Entry(0, values, {f"figures/{p.name}": report.path(p, ".png") for p in report.plots})
