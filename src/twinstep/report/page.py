"""The report as one HTML file that needs no other, and as text for a terminal."""

import base64
import shutil
import textwrap
from collections import Counter
from pathlib import Path
from typing import Any

import jinja2

from twinstep import __version__
from twinstep.report import sweeps
from twinstep.report.build import NOT_RUN, VERDICTS, Report
from twinstep.report.numbers import show
from twinstep.report.plots import Plot
from twinstep.report.section import Table
from twinstep.storage.atomic import replacing

PAGE = "report.html"

_TOP = 10  # rows of a ranking in the terminal
_PAST = dict(
    zip(
        VERDICTS,
        ("held", "held but too loose to test", "not shown", "failed", "not run", "in error"),
        strict=True,
    )
)


def write_page(report: Report) -> Path:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("twinstep.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"inline": _inline, "cell": _cell}
    environment.tests["plot"] = lambda exhibit: isinstance(exhibit, Plot)
    summaries = [run.summary for run in report.runs.all]
    machines = {_machine(s["hardware"]) for s in summaries if isinstance(s.get("hardware"), dict)}
    pieces = environment.get_template("page.html").generate(
        report=report,
        tally=tally(report),
        pictures=sweeps.pictures,
        machines=sorted(machines),
        version=__version__,
    )
    with replacing(path := report.out / PAGE) as file:
        file.writelines(piece.encode(errors="backslashreplace") for piece in pieces)
    return path


def tally(report: Report) -> str:
    counts = Counter(verdict.verdict for verdict in report.verdicts)
    told = (f"{counts[v]} {_PAST[v]}" for v in VERDICTS if counts[v])
    return f"Of {counts.total()} claims: {', '.join(told)}."


def as_text(report: Report) -> str:
    """The top of each ranking, and the claims. Sections with nothing run take no room."""
    width = min(max(shutil.get_terminal_size().columns, 60), 120)
    lines = []
    for table in report.ranking.exhibits:
        if isinstance(table, Table):
            cells = [[str(_cell(value)) for value in row] for row in table.on_page()[: _TOP + 1]]
            widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
            lines += ["", table.title]
            lines += ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
            lines += [f"  and {len(table.rows) - _TOP} more"] * (len(table.rows) > _TOP)
    for part in report.parts:
        if any(verdict.verdict != NOT_RUN for verdict in part.verdicts):
            lines += ["", part.title, f"  {'Verdict':9} {'Seeds':>5}  Claim, and what was measured"]
            for v in part.verdicts:
                word, _, caveat = v.verdict.partition(", ")
                start = f"  {word:9} {v.seeds or '':>5}  "
                indent = " " * len(start)
                claim = f"{v.claim} [{v.source}]"
                lines += textwrap.wrap(claim, width, initial_indent=start, subsequent_indent=indent)
                indent += "  "
                measured = f"{caveat.capitalize()}. " * bool(caveat) + v.measured
                lines += textwrap.wrap(
                    measured, width, initial_indent=indent, subsequent_indent=indent
                )
    return "\n".join([*lines, "", tally(report)] if report.verdicts else lines).lstrip("\n")


def _inline(path: Path) -> str:
    try:
        return f"data:image/png;base64,{base64.b64encode(path.read_bytes()).decode()}"
    except OSError:
        return "data:,"


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return show(value)
    return f"{value:,}" if isinstance(value, int) else "" if value is None else value


def _machine(hardware: dict[str, Any]) -> str:
    return str(hardware.get("cpu") if hardware.get("device") == "cpu" else hardware.get("device"))
