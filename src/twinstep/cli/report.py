"""`twinstep-report`: one page from any run folders."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from twinstep.training.errors import reported

if TYPE_CHECKING:
    from twinstep.training.tracking import TrackingOptions


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "twinstep-report",
        description="Overlay the curves of any runs, and judge the papers' claims that they test.",
    )
    parser.add_argument(
        "folders", nargs="+", type=Path, metavar="DIR", help="searched at any depth"
    )
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("outputs/report"),
        metavar="DIR",
        help="by default %(default)s",
    )
    parser.add_argument(
        "--wandb",
        action="store_true",
        help="log the claims and figures as a wandb run; offline unless WANDB_MODE=online",
    )
    options = parser.parse_intermixed_args(arguments)
    with reported():
        tracking = None
        if options.wandb:
            from twinstep.training.tracking import TrackingOptions

            tracking = TrackingOptions(group="report", name="report")
        publish(
            [folder.expanduser() for folder in options.folders], options.out.expanduser(), tracking
        )


def publish(folders: Sequence[Path], out: Path, tracking: "TrackingOptions | None" = None) -> None:
    """Write the report of the runs in `folders` to `out`, and print its claims and its path."""
    from twinstep.papers.claims import SECTIONS
    from twinstep.report import build, groups, page, reading

    runs, real_scores = reading.find(folders)
    if not runs:
        raise ValueError(f"there are no runs in {', '.join(map(str, folders))}")
    report = build.build(groups.Runs(runs, real_scores), out, SECTIONS)
    path = page.write_page(report)
    for problem in report.problems:
        print(f"note: {problem}", file=sys.stderr)
    print(page.as_text(report))
    if tracking is not None and tracking.mode != "disabled":
        from twinstep.report.wandb_record import record

        print(f"wandb: {record(report, tracking)}")
    print(f"page: {path.resolve()}")


if __name__ == "__main__":
    main()
