"""`twinstep-contest`: tune every game optimizer alike, then compare them on fresh seeds."""

import argparse
import math
import signal
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from twinstep.checks import one_of
from twinstep.config.settings import Settings
from twinstep.papers import workers
from twinstep.papers.plan import preset_jobs
from twinstep.training.errors import reported
from twinstep.training.folder import RunFolder


class Entrant(NamedTuple):
    overrides: tuple[str, ...]
    gradients: int = 1  # a step


class Search(NamedTuple):
    """The Adam-like methods try each of that many rates with both pairs of betas."""

    lowest: float
    rates: int


ENTRANTS = {
    "adam3": Entrant(("optimizer=adam3",)),
    "oadagrad": Entrant(("optimizer=oadagrad",)),
    "sadam": Entrant(("optimizer=sadam",)),
    "amsgrad": Entrant(("optimizer=amsgrad",)),
    "oadam": Entrant(("optimizer=oadam",)),
    "extra_adam": Entrant(("optimizer=extra_adam",), 2),
    "alt_adam": Entrant(("optimizer=alt_adam",), 2),
    "lookahead": Entrant(("optimizer=alt_adam", "lookahead.period=5"), 2),
}
TASKS = {
    "game": Search(1e-3, 5),
    "bilinear": Search(3e-3, 5),
    "ring": Search(1e-3, 4),
    "digits": Search(10**-3.5, 4),
    "cifar10": Search(1e-4, 4),
}
_BETAS = ("0.5,0.9", "0.0,0.999")
_RATIO = 10**0.5  # between rates
_SEEDS = 5
_WORKERS = 2
_PACE_SHARE = 4  # a timing run takes this fraction of the budget


def candidates(entrant: str, search: Search) -> list[list[str]]:
    """The settings that `entrant` tries: equally many for every one."""
    if entrant == "oadagrad":  # it has no betas, and as its steps shrink it needs higher rates
        top = search.lowest * _RATIO ** (search.rates + 2)
        rates = np.geomspace(search.lowest * _RATIO, top, len(_BETAS) * search.rates)
        return [[f"optimizer.lr={rate:.2g}"] for rate in rates]
    third = ",0.5" * (entrant == "adam3")
    return [
        [f"optimizer.lr={search.lowest * _RATIO**i:.2g}", f"optimizer.betas=[{betas}{third}]"]
        for betas in _BETAS
        for i in range(search.rates)
    ]


class Contest:
    """One task. Seed 0 tunes; the other seeds judge."""

    def __init__(self, task: str, root: Path, overrides: Sequence[str]) -> None:
        self._task, self._root, self._overrides = task, root / task, overrides

    def tuning(self, entrant: str) -> list[workers.Work]:
        return [
            self._work(entrant, "tuning", i, [*chosen, "logger.mode=disabled"])
            for i, chosen in enumerate(candidates(entrant, TASKS[self._task]))
        ]

    def finals(self, entrant: str, tuned: list[workers.Work]) -> list[workers.Work]:
        best = self._best(entrant, tuned)
        replicas = tuned[0].settings["data"].get("replicas", 1)
        seeds = range(1, math.ceil(_SEEDS / replicas) + 1)
        return [self._work(entrant, "final", seed, [*best, f"seed={seed}"]) for seed in seeds]

    def timing(self, entrant: str, tuned: list[workers.Work]) -> workers.Work:
        """A short run whose only use is its time for a step."""
        work = self._work(
            entrant, "timing", 0, [*self._best(entrant, tuned), "logger.mode=disabled"]
        )
        if "replicas" not in work.settings["data"]:
            work.settings["steps"] = max(work.settings["steps"] // _PACE_SHARE, 1)
        return work

    def _best(self, entrant: str, tuned: list[workers.Work]) -> list[str]:
        def result(work: workers.Work) -> float:
            value = RunFolder(work.path).read_summary().get(work.settings["objective"])
            return math.inf if value is None else float(value)

        return candidates(entrant, TASKS[self._task])[int(np.argmin([result(w) for w in tuned]))]

    def _work(self, entrant: str, phase: str, number: int, chosen: list[str]) -> workers.Work:
        overrides, gradients = ENTRANTS[entrant]
        preset = f"contest_{self._task}"
        (job,) = preset_jobs(preset, [*overrides, *self._overrides, *chosen])
        settings = job.settings
        _spend_evaluations(settings, gradients)
        settings["logger"] |= {"group": f"{preset}/{phase}", "name": entrant}
        settings["trainer"]["threads"] = settings["trainer"]["threads"] or 1
        return workers.Work(workers.train, settings, self._root / phase / f"{entrant}-{number}")


def _spend_evaluations(settings: Settings, gradients: int) -> None:
    """The preset counts gradient evaluations; turn its counts into steps."""
    counts = (
        (settings, "steps"),
        (settings["model"], "log_every"),
        (settings.get("eval", {}), "every"),
    )
    for section, key in counts:
        if key in section:
            section[key] = max(int(section[key]) // gradients, 1)


def run(
    tasks: Sequence[str], root: Path, overrides: Sequence[str] = (), timed: bool = True
) -> None:
    contests = [Contest(task, root, overrides) for task in tasks]
    tuned = [(contest, name, contest.tuning(name)) for contest in contests for name in ENTRANTS]
    processes = 1 if "cifar10" in tasks else _WORKERS
    _run_phase("tuning", [work for _, _, works in tuned for work in works], processes)
    finals = [work for contest, name, works in tuned for work in contest.finals(name, works)]
    _run_phase("fresh seeds", finals, processes)
    if timed:  # one at a time, so that none slows another
        _run_phase("timing", [contest.timing(name, works) for contest, name, works in tuned], 1)


def _run_phase(phase: str, works: list[workers.Work], processes: int) -> None:
    with closing(workers.run_all(works, processes)) as outcomes:
        for count, (path, text, failed) in enumerate(outcomes, 1):
            if failed:  # a missing run would make the comparison unfair
                raise ValueError(f"{path}: {text}")
            print(f"[{phase} {count}/{len(works)}] {path}: {text}", flush=True)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "twinstep-contest",
        description="Tune every game optimizer alike, then compare them on fresh seeds. Run it "
        "again to carry on after an interruption.",
    )
    parser.add_argument(
        "--tasks",
        type=lambda text: text.split(","),
        default=[task for task in TASKS if task != "cifar10"],
        help=f"any of {','.join(TASKS)}; by default all but cifar10, which needs a GPU",
    )
    parser.add_argument("--out", type=Path, default=Path("reproduction"), metavar="DIR")
    parser.add_argument("--no-timing", action="store_true", help="for a machine that is busy")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="for every run")
    options = parser.parse_intermixed_args(arguments)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with reported():
        tasks, out = [one_of("--tasks", task, TASKS) for task in options.tasks], options.out
        run(tasks, out / "contest", options.overrides, not options.no_timing)
        from twinstep.cli.report import publish

        publish([out], out, None)


if __name__ == "__main__":
    main()
