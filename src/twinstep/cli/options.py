"""Options that several commands have."""

import argparse
from pathlib import Path


def add_trust(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--trust",
        action="extend",
        type=lambda text: text.split(","),
        default=[],
        metavar="MODULE",
        help="let the run import this module, for networks or data of your own",
    )


def add_out(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument(
        "--out",
        type=lambda text: Path(text).expanduser(),
        default=Path(default),
        metavar="DIR",
        help="by default %(default)s",
    )
