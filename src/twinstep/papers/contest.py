"""Tuning every game optimizer alike, and comparing them on fresh seeds."""

import math
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
from omegaconf import OmegaConf

from twinstep.papers import plan, workers
from twinstep.papers.claims import SECTIONS
from twinstep.report.publish import publish
from twinstep.training import command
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
_COUNTS = "steps", "model.log_every", "eval.every"  # a preset has them in gradient evaluations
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
        self._config = command.compose([f"experiment=contest_{task}", *overrides])

    def tuning(self, entrant: str) -> list[workers.Work]:
        return [
            self._work(entrant, "tuning", i, [*chosen, "logger.mode=disabled"])
            for i, chosen in enumerate(candidates(entrant, TASKS[self._task]))
        ]

    def finals(self, entrant: str) -> list[workers.Work]:
        best, replicas = self._best(entrant), self._config.data.get("replicas", 1)
        seeds = range(1, math.ceil(_SEEDS / replicas) + 1)
        return [self._work(entrant, "final", seed, [*best, f"seed={seed}"]) for seed in seeds]

    def timing(self, entrant: str) -> workers.Work:
        """A short run whose only use is its time for a step."""
        share = 1 if "replicas" in self._config.data else _PACE_SHARE
        steps = max(int(self._config.steps) // ENTRANTS[entrant].gradients // share, 1)
        chosen = [*self._best(entrant), "logger.mode=disabled", f"steps={steps}"]
        return self._work(entrant, "timing", 0, chosen)

    def _best(self, entrant: str) -> list[str]:
        def result(work: workers.Work) -> float:
            value = RunFolder(work.folder / work.name).read_summary().get(self._config.objective)
            return math.inf if value is None else float(value)

        place = int(np.argmin(list(map(result, self.tuning(entrant)))))
        return candidates(entrant, TASKS[self._task])[place]

    def _work(self, entrant: str, phase: str, number: int, chosen: list[str]) -> workers.Work:
        (overrides, gradients), preset = ENTRANTS[entrant], f"contest_{self._task}"
        counts = {key: OmegaConf.select(self._config, key) for key in _COUNTS}
        spent = [f"{key}={max(int(n) // gradients, 1)}" for key, n in counts.items() if n]
        named = f"logger.group={preset}/{phase}", f"logger.name={entrant}"
        words = [*overrides, *self._overrides, *spent, *chosen, *named]
        work = plan.preset(preset, self._root, words, f"{entrant}-{number}")
        return work._replace(folder=self._root / phase)


def run(tasks: Sequence[str], out: Path, overrides: Sequence[str] = (), timed: bool = True) -> None:
    contests = [Contest(task, out / "contest", overrides) for task in tasks]
    entries = [(contest, name) for contest in contests for name in ENTRANTS]
    processes = 1 if "cifar10" in tasks else _WORKERS
    _run_phase("tuning", [w for contest, name in entries for w in contest.tuning(name)], processes)
    finals = [work for contest, name in entries for work in contest.finals(name)]
    _run_phase("fresh seeds", finals, processes)
    if timed:  # one at a time, so that none slows another
        _run_phase("timing", [contest.timing(name) for contest, name in entries], 1)
    publish([out], out, SECTIONS, ranked=False)


def _run_phase(phase: str, works: list[workers.Work], processes: int) -> None:
    with closing(workers.run_all(works, processes)) as finished:
        for count, ((path, text, failed),) in enumerate(finished, 1):
            if failed:  # a missing run would make the comparison unfair
                raise ValueError(f"{path}: {text}")
            print(f"[{phase} {count}/{len(works)}] {path}: {text}", flush=True)
