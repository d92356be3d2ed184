"""Running both papers' experiments, and judging their claims."""

import sys
from collections.abc import Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path

from twinstep.config import sections
from twinstep.config.settings import Settings
from twinstep.papers import workers
from twinstep.papers.cifar import Comparison
from twinstep.papers.claims import SECTIONS
from twinstep.papers.plan import PROFILES, plan
from twinstep.report.publish import publish
from twinstep.training.loggers.tracking import TrackingOptions

_WORKERS = 2


def reproduce(profile: str, out: Path, overrides: Sequence[str]) -> None:
    works, first = plan(profile, out / "runs", overrides), list[Settings]()
    rounds = (
        Comparison(profile, out / "runs", overrides).rounds() if PROFILES[profile] else iter(())
    )
    works[:0] = next(rounds, [])
    # The first command has every override, so a bad one stops it before any work.
    workers.each_job(works[0], lambda settings, _: first.append(settings))
    logger = first[0]["logger"] | {"group": "report", "name": "report"}
    tracking = sections.options("logger", logger, TrackingOptions)
    failures = sum(_run(batch, out / "runs") for batch in chain([works], rounds))
    publish([out / "runs"], out, SECTIONS, tracking, ranked=False, every_claim=True)
    if failures:
        raise ValueError(
            f"{failures} jobs failed, as told above, and the page does without them. "
            "To run with changed settings, choose another --out."
        )


def _run(works: Sequence[workers.Work], root: Path) -> int:
    """Bring every job's folder to its end, and return how many failed."""
    root.mkdir(parents=True, exist_ok=True)
    print(f"{len(works)} commands in {root}. Each run's progress is in its train.log.", flush=True)
    count = failures = 0
    try:
        for alone in False, True:
            batch = [work for work in works if work.alone == alone]
            with closing(workers.run_all(batch, 1 if alone else _WORKERS)) as finished:
                for outcomes in finished:
                    count += 1
                    for path, text, failed in outcomes:
                        failures += failed
                        told = f"{path.relative_to(root)}: {'error: ' * failed}{text}"
                        stream = sys.stderr if failed else sys.stdout
                        print(f"[{count}/{len(works)}] {told}", file=stream, flush=True)
    except KeyboardInterrupt:
        print("Stopped. The same command carries on from here.", file=sys.stderr)
        raise
    return failures
