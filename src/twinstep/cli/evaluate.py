"""`twinstep-eval`: score a stored run."""

import argparse
import json
from collections.abc import Sequence
from contextlib import suppress

from twinstep.cli.options import add_trust
from twinstep.training.errors import reported


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "twinstep-eval",
        description="Score a stored run's generator, by default as the run itself did.",
        epilog="Example: twinstep-eval RUN eval.samples=5000 'eval.metrics=[score,fid,kid]'",
    )
    parser.add_argument("run", metavar="RUN", help="the run's folder, or one of its checkpoints")
    parser.add_argument(
        "overrides",
        nargs="*",
        metavar="KEY=VALUE",
        help="eval.*, or where the data are now: data.root, data.path or data.dataset.root",
    )
    add_trust(parser)
    options = parser.parse_intermixed_args(arguments)
    with reported():
        from twinstep.rescoring import evaluate
        from twinstep.sampling import locate

        folder, checkpoint = locate(options.run)
        line = json.dumps(evaluate(checkpoint, options.overrides, options.trust))
        print(line)
        with suppress(OSError), (folder / "scores.jsonl").open("a") as log:  # may be read-only
            print(line, file=log)


if __name__ == "__main__":
    main()
