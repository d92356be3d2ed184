"""`twinstep-reproduce`: run both papers' experiments, and judge their claims."""

import argparse
import signal
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from twinstep.cli.report import publish
from twinstep.config import sections
from twinstep.papers import workers
from twinstep.papers.plan import PROFILES, Planned, plan
from twinstep.papers.workers import Work
from twinstep.report.reading import REAL_SCORES
from twinstep.training.errors import reported
from twinstep.training.tracking import TrackingOptions

_WORKERS = 2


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
        "and paper at the paper's, which needs a GPU",
    )
    parser.add_argument("--out", type=Path, default=Path("reproduction"), metavar="DIR")
    parser.add_argument(
        "overrides",
        nargs="*",
        metavar="KEY=VALUE",
        help="for the profile's largest GAN, such as data.root=DIR; logger.* applies to every run",
    )
    options = parser.parse_intermixed_args(arguments)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with reported():
        jobs, out = plan(options.profile, options.overrides), options.out.expanduser()
        logger = jobs[0].settings["logger"] | {"group": "report", "name": "report"}
        tracking = sections.build("logger", logger, TrackingOptions)
        failures = run(jobs, out / "runs")
        publish([out / "runs"], out, tracking)
        if failures:
            raise ValueError(
                f"{failures} jobs failed, as told above, and the page does without them. "
                "To run with changed settings, choose another --out."
            )


def run(jobs: Sequence[Planned], root: Path) -> int:
    """Bring every job's folder under `root` to its end, and return how many failed."""
    root.mkdir(parents=True, exist_ok=True)
    works, scored = [], set()
    for job in jobs:
        settings = job.settings
        works.append(Work(workers.train, settings, root / job.experiment / job.name))
        if settings.get("eval", {}).get("samples") and settings["data"]["name"] not in scored:
            scored.add(settings["data"]["name"])
            path = root / job.experiment / REAL_SCORES
            works.append(Work(workers.score_real_images, settings, path))
    # The paper's GAN takes a whole device, so its runs come last, one at a time.
    alone = [work for work in works if work.settings["experiment"] == PROFILES["paper"]]
    shared = [work for work in works if work not in alone]
    for work in shared:
        work.settings["trainer"]["threads"] = work.settings["trainer"]["threads"] or 1
    print(f"{len(works)} jobs in {root}. Each run's progress is in its train.log.", flush=True)
    count = failures = 0
    try:
        for batch, processes in (shared, _WORKERS), (alone, 1):
            with closing(workers.run_all(batch, processes)) as outcomes:
                for path, text, failed in outcomes:
                    count, failures = count + 1, failures + failed
                    told = f"error: {text}" if failed else text
                    line = f"[{count}/{len(works)}] {path.relative_to(root)}: {told}"
                    print(line, file=sys.stderr if failed else sys.stdout, flush=True)
    except KeyboardInterrupt:
        print("Stopped. The same command carries on from here.", file=sys.stderr)
        raise
    return failures


if __name__ == "__main__":
    main()
