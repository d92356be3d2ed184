"""A synthetic stream through `train.py`."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from timing import Row, fit, race, versus

from twinstep.data.synthetic import SyntheticStream
from twinstep.loops.chunk import Clock
from twinstep.loops.stream import StreamChunk
from twinstep.rules import TUNER

TRAIN = Path(__file__).parents[2] / "train.py"


def in_fit(dim: int, steps: int) -> Row:
    ends = {}

    def ours() -> float:
        generating = []

        def prepare(job) -> None:
            rows = job.task.data.rows

            def timed(start, stop):
                began = time.perf_counter()
                made = rows(start, stop)
                generating.append(time.perf_counter() - began)
                return made

            job.task.data.rows = timed

        seconds, job = fit(["optimizer=ht", f"data.dim={dim}", f"steps={steps}"], prepare)
        ends["ours"] = job.task.theta.detach().numpy()
        return seconds - sum(generating)

    def bare() -> float:
        stream, seconds, length = SyntheticStream(0, dim), 0.0, 2**21 // dim
        arrays = tuple(np.zeros((1, dim)) for _ in range(3))
        for start in range(0, steps, length):
            phi, y = stream.rows(start, min(start + length, steps))
            chunk = StreamChunk(phi, y, np.empty_like(y), np.zeros((2, 1)))
            began = time.perf_counter()
            chunk.run(TUNER, [Clock((0.1, 0.5, 1e-6), start, 0.1)], [arrays])
            seconds += time.perf_counter() - began
        ends["bare"] = arrays[0]
        return seconds

    mine, floor = race(ours, bare, rounds=2)
    assert np.array_equal(ends["ours"], ends["bare"])
    work = f"A stream in `Trainer.fit`, {dim} regressors, {steps:.0e} samples, a sample"
    return versus(work, mine, "the bare loop", floor, 1 / 1.5, steps)


def peak_megabytes(steps: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, TRAIN, "optimizer=ht", f"steps={steps}"]
        # A child's peak starts from its parent's, so a small process starts the command.
        watch = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, stdout=s.DEVNULL); print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"  # noqa: E501
        done = subprocess.run(
            [sys.executable, "-c", watch, *command], cwd=folder, check=True, capture_output=True
        )
    return int(done.stdout) / (2**20 if sys.platform == "darwin" else 2**10)


def rows() -> Iterator[Row]:
    yield in_fit(16, 2 * 10**7)
    yield in_fit(200, 3 * 10**6)
    short, long = peak_megabytes(10**6), peak_megabytes(10**8)
    yield Row(
        "`train.py optimizer=ht`, peak memory",
        f"10⁸ samples: {long:.0f} MB",
        f"10⁶: {short:.0f} MB",
        short / long,
    )
