"""Time twinstep and its peers in one run, and print the table of docs/speed.md.

`make bench` runs all parts, and `make bench ARGS="game gan"` some. Keep the machine otherwise idle.
"""

import argparse
import importlib

import torch
from timing import HEADER

from twinstep.checks import one_of
from twinstep.training import provenance
from twinstep.training.errors import reported

PARTS = ("steps", "constrained", "game", "estimator", "stream", "gan", "own", "scoring")

parser = argparse.ArgumentParser("benchmark", description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
with reported():
    parts = [one_of("PART", part, PARTS) for part in parser.parse_args().parts] or PARTS
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
print(provenance.hardware(device), provenance.versions(), "", HEADER, sep="\n")
for part in parts:
    for row in importlib.import_module(part).rows():
        print(row, flush=True)
