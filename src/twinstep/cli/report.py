"""`twinstep-report`: one page from any run folders."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from twinstep.cli.options import add_out
from twinstep.training.errors import reported


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "twinstep-report",
        description="Rank any runs, overlay their curves, and judge the papers' claims that they "
        "test.",
    )
    parser.add_argument(
        "folders", nargs="+", type=Path, metavar="DIR", help="searched at any depth"
    )
    add_out(parser, "outputs/report")
    parser.add_argument("--by", metavar="METRIC", help="to rank by; by default the objective")
    parser.add_argument(
        "--best",
        choices=("lowest", "highest"),
        help="by default highest for a score or an accuracy",
    )
    parser.add_argument(
        "--wandb",
        action="store_true",
        help="log the tables and figures as a wandb run; offline unless WANDB_MODE=online",
    )
    options = parser.parse_intermixed_args(arguments)
    with reported():
        from twinstep.papers.claims import SECTIONS
        from twinstep.report.publish import publish
        from twinstep.report.ranking import Criterion

        tracking = None
        if options.wandb:
            from twinstep.training.loggers.tracking import TrackingOptions

            tracking = TrackingOptions(group="report", name="report")
        criterion = Criterion(options.by, options.best and options.best == "highest")
        folders = [folder.expanduser() for folder in options.folders]
        publish(folders, options.out, SECTIONS, tracking, criterion=criterion)


if __name__ == "__main__":
    main()
