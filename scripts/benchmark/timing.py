"""Timing rivals in turns, and the rows of the table."""

import io
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest import mock

from twinstep.training.command import compose
from twinstep.training.job import Job
from twinstep.training.launch import resolve

# A contender returns the seconds that count, or None to count its whole call.
Contender = Callable[[], float | None]


class Timing(NamedTuple):
    best: float
    first: float | None  # includes compiling, or loading what was compiled


class Row(NamedTuple):
    work: str
    ours: str
    peer: str = ""
    ratio: float | None = None  # above 1, ours is the better
    target: float | None = None
    first: float | None = None

    def __str__(self) -> str:
        ratio = "" if self.ratio is None else f"{self.ratio:.2f}×"
        target = ""
        if self.target is not None:
            met = (
                ""
                if self.ratio is None
                else ", met"
                if self.ratio >= self.target
                else ", **missed**"
            )
            target = f"{self.target:.3g}×{met}"
        first = "" if self.first is None else duration(self.first)
        return f"| {self.work} | {self.ours} | {self.peer} | {ratio} | {target} | {first} |"


HEADER = "| Work | twinstep | Peer | Ratio | Target | Our first call |\n|---|---|---|---|---|---|"


def race(*contenders: Contender, rounds: int = 5) -> list[Timing]:
    """After a first call of each, they take turns; each keeps its best time."""

    def once(contender: Contender) -> float:
        began = time.perf_counter()
        own = contender()
        return own if isinstance(own, float) else time.perf_counter() - began

    laps = [[once(contender) for contender in contenders] for _ in range(rounds + 1)]
    return [Timing(min(times[1:]), times[0]) for times in zip(*laps, strict=True)]


def versus(
    work: str, ours: Timing, name: str, peer: Timing, target: float | None, per: int = 1
) -> Row:
    theirs = f"{name}: {duration(peer.best / per)}"
    return Row(work, duration(ours.best / per), theirs, peer.best / ours.best, target, ours.first)


def duration(seconds: float) -> str:
    for unit, size in ("s", 1), ("ms", 1e-3), ("µs", 1e-6):
        if seconds >= 0.9995 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds / 1e-9:.3g} ns"


def fit(
    overrides: Sequence[str], prepare: Callable[[Job], None] = lambda job: None
) -> tuple[float, Job]:
    """Run what `train.py` runs, without wandb. Returns the seconds inside `Trainer.fit`."""
    settings, seconds = resolve(compose([*overrides, "logger.mode=disabled"]), None), []
    with (
        tempfile.TemporaryDirectory() as folder,
        redirect_stdout(io.StringIO()),
        redirect_stderr(io.StringIO()),
    ):
        job = Job(settings, folder)
        prepare(job)
        inner = job.trainer.fit

        def timed(*arguments, **options):
            began = time.perf_counter()
            inner(*arguments, **options)
            seconds.append(time.perf_counter() - began)

        with mock.patch.object(job.trainer, "fit", timed):
            assert job.run()["status"] == "finished"
    return seconds[0], job
