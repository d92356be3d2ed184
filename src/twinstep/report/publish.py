"""From run folders to a page, its text in the terminal and a wandb run."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from twinstep.report import build, groups, page, reading
from twinstep.report.section import Section


def publish(
    folders: Sequence[Path],
    out: Path,
    sections: Sequence[Section] = (),
    tracking: Any = None,
    **options: Any,
) -> None:
    """Write the report of the runs in `folders` to `out`, with the options of `build`."""
    runs, real_scores = reading.find(folders)
    if not runs:
        raise ValueError(f"there are no runs in {', '.join(map(str, folders))}")
    report = build.build(groups.Runs(runs, real_scores), out, sections, **options)
    path = page.write_page(report)
    for problem in report.problems:
        print(f"note: {problem}", file=sys.stderr)
    if text := page.as_text(report):
        print(text)
    if tracking is not None and tracking.mode != "disabled":
        from twinstep.report.wandb_record import record

        print(f"wandb: {record(report, tracking)}")
    print(f"page: {path.resolve()}")
    if errors := [v for v in report.verdicts if v.verdict == build.ERROR]:
        told = "".join(f"\n  {v.source}: {v.measured}" for v in errors)
        raise ValueError(f"{len(errors)} of the claims could not be judged:{told}")
