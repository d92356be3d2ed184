"""`twinstep-contest`: tune every game optimizer alike, then compare them on fresh seeds."""

import argparse
import signal
from collections.abc import Sequence

from twinstep.checks import one_of
from twinstep.cli.options import add_out
from twinstep.papers import contest
from twinstep.training.errors import reported
from twinstep.training.quoting import for_hydra


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "twinstep-contest",
        description="Tune every game optimizer alike, then compare them on fresh seeds. Run it "
        "again to carry on after an interruption.",
    )
    parser.add_argument(
        "--tasks",
        type=lambda text: text.split(","),
        default=[task for task in contest.TASKS if task != "cifar10"],
        help=f"any of {','.join(contest.TASKS)}; by default all but cifar10, which needs a GPU",
    )
    add_out(parser, "reproduction")
    parser.add_argument("--no-timing", action="store_true", help="for a machine that is busy")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="for every run")
    options = parser.parse_intermixed_args(arguments)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with reported():
        tasks = [one_of("--tasks", task, contest.TASKS) for task in options.tasks]
        contest.run(tasks, options.out, for_hydra(options.overrides), not options.no_timing)


if __name__ == "__main__":
    main()
