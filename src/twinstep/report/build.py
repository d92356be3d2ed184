"""Judging every claim, and saving every figure and table."""

import csv
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np

from twinstep.report import ranking, sweeps
from twinstep.report.groups import NotRun, Runs
from twinstep.report.plots import STYLE, Plot
from twinstep.report.section import Claim, Section, Table

HOLDS, LOOSE, NOT_SHOWN, FAILS, NOT_RUN, ERROR = VERDICTS = (
    "holds", "holds, but too loose to test", "not shown", "fails", "not run", "error",
)  # fmt: skip

_LOOSE = 100  # a bound this many times the measurement would pass a far worse method too

# What settings or tables that were edited by hand can raise.
_UNREADABLE = (ArithmeticError, AttributeError, LookupError, OSError, TypeError, ValueError)


class Verdict(NamedTuple):
    source: str
    claim: str
    test: str
    measured: str
    seeds: int | None
    verdict: str


@dataclass
class Part:
    """A section, filled in from the runs."""

    title: str
    intro: str
    verdicts: list[Verdict] = field(default_factory=list)
    exhibits: list[Plot | Table] = field(default_factory=list)


@dataclass
class Report:
    runs: Runs
    out: Path
    parts: list[Part] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    ranking: Part = field(default_factory=lambda: Part("Which was best", ""))

    @property
    def verdicts(self) -> list[Verdict]:
        return [verdict for part in self.parts for verdict in part.verdicts]

    @property
    def plots(self) -> list[Plot]:
        parts = self.ranking, *self.parts
        return [shown for part in parts for shown in part.exhibits if isinstance(shown, Plot)]

    def path(self, plot: Plot, suffix: str) -> Path:
        return self.out / "figures" / f"{plot.name}{suffix}"


def judge(claim: Claim, runs: Runs) -> Verdict:
    try:
        with np.errstate(all="ignore"):
            found = claim.judge(runs)
    except NotRun as reason:
        return Verdict(
            *claim[:3], f"Runs come close, but {reason}." * bool(str(reason)), None, NOT_RUN
        )
    except Exception as error:  # the other claims are still judged
        return Verdict(*claim[:3], f"Judging it raised {error!r}.", None, ERROR)
    verdict = FAILS if not found.holds else LOOSE if found.slack >= _LOOSE else HOLDS
    return Verdict(*claim[:3], found.measured, found.seeds, verdict if found.shown else NOT_SHOWN)


def build(
    runs: Runs,
    out: Path,
    sections: Sequence[Section] = (),
    criterion: ranking.Criterion | None = None,
    ranked: bool = True,
    every_claim: bool = False,
) -> Report:
    """Write the figures to `out`/figures, and the tables to `out`.

    Args:
        ranked: Open with each sweep's ranking, by `criterion`.
        every_claim: Also list the claims that none of the runs tests.
    """
    report = Report(runs, out)
    report.problems = [
        f"{r.name}: {r.status}; {r.note}" for r in runs.all if r.status != "finished"
    ]
    criterion = criterion or ranking.Criterion()
    ranking.check(runs, criterion)
    (out / "figures").mkdir(parents=True, exist_ok=True)
    with _drawing(report, report.ranking):
        _keep(report, report.ranking, ranking.rankings(runs, criterion) if ranked else ())
    for section in sections:
        admitted = runs.only(section.admits)
        verdicts = [judge(claim, admitted) for claim in section.claims]
        kept = [v for v in verdicts if every_claim or v.verdict != NOT_RUN]
        report.parts.append(part := Part(section.title, section.intro, kept))
        for exhibit in section.exhibits:
            with _drawing(report, part):
                _keep(report, part, exhibit(admitted))
    # A user's own sweep keeps its overlay, even where a section has drawn one of its metrics.
    drawn = {g for plot in report.plots for g in plot.groups if g.settings.get("experiment")}
    part = Part(
        "Runs", "Curves that are not in a section above are overlaid here, by what differs."
    )
    report.parts.append(part)
    with _drawing(report, part):
        _keep(report, part, sweeps.overlays(runs, drawn))
    _keep(report, part, [sweeps.table_of_runs(runs)])
    (out / "claims.csv").unlink(missing_ok=True)
    if report.verdicts:
        _write_csv(out / "claims.csv", Verdict._fields, report.verdicts)
    return report


@contextmanager
def _drawing(report: Report, part: Part) -> Iterator[None]:
    # matplotlib warns of empty log axes and of letters that its font lacks.
    with (
        matplotlib.rc_context(STYLE),
        np.errstate(all="ignore"),
        warnings.catch_warnings(action="ignore"),
    ):
        try:
            yield
        except NotRun:
            pass
        except _UNREADABLE as error:
            report.problems.append(f"A figure of “{part.title}” could not be drawn: {error!r}")


def _keep(report: Report, part: Part, exhibits: Iterable[Plot | Table]) -> None:
    for exhibit in exhibits:
        if isinstance(exhibit, Table):
            _write_csv(report.out / f"{exhibit.name}.csv", exhibit.columns, exhibit.rows)
        else:
            exhibit.figure.savefig(report.path(exhibit, ".png"), dpi=130)
            exhibit.figure.set_layout_engine("none")  # it is laid out now
            exhibit.figure.savefig(report.path(exhibit, ".pdf"), dpi=200)
            if exhibit.series:
                columns = "panel", "series", "x", "y", "low", "high"
                _write_csv(report.path(exhibit, ".csv"), columns, _points(exhibit))
        part.exhibits.append(exhibit)


def _points(plot: Plot) -> Iterator[Sequence[Any]]:
    for panel, label, *arrays in plot.series:
        columns = [[None] * len(arrays[0]) if a is None else a.tolist() for a in arrays]  # type: ignore[arg-type]
        yield from ((panel, label, *point) for point in zip(*columns, strict=True))


def _write_csv(path: Path, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        csv.writer(file).writerows(map(_inert, row) for row in (columns, *rows))


def _inert(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    risky = isinstance(cell, str) and (
        cell.lstrip()[:1] in tuple("=+-@") or cell[:1] in tuple("\t\r")
    )
    return f"'{cell}" if risky else cell
