"""`twinstep-reproduce`: run both papers' experiments, and judge their claims."""

import argparse
import signal
from collections.abc import Sequence

from twinstep.cli.options import add_out
from twinstep.papers.plan import PROFILES
from twinstep.papers.reproduction import reproduce
from twinstep.training.errors import reported
from twinstep.training.quoting import for_hydra


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "twinstep-reproduce",
        description="Run both papers' experiments, and judge their claims. Run it again to carry "
        "on after an interruption: finished runs are kept.",
    )
    parser.add_argument(
        "--profile",
        choices=PROFILES,
        default="default",
        help="default takes minutes and downloads nothing; small adds CIFAR-10 at a CPU's size, "
        "long runs that for the paper's 40,000 iterations, and paper widens it for a GPU",
    )
    add_out(parser, "reproduction")
    parser.add_argument(
        "overrides",
        nargs="*",
        metavar="KEY=VALUE",
        help="for the profile's largest GAN, such as data.root=DIR; logger.* applies to every run",
    )
    options = parser.parse_intermixed_args(arguments)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with reported():
        reproduce(options.profile, options.out, for_hydra(options.overrides))


if __name__ == "__main__":
    main()
