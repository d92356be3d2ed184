"""Running the commands as users do, in this process or in real ones."""

import io
import json
import multiprocessing
import os
import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import torch

from twinstep.cli.train import main

ROOT = Path(__file__).parents[1]
QUIET = "logger.mode=disabled"
TINY_GAN = "data=digits model.width=4 model.latent=4 data.batch_size=8 eval.samples=0"


class Result(NamedTuple):
    code: int
    out: str
    err: str


def call(entry, *arguments):
    """Run a command's `main` here. A string may hold several arguments."""
    words = [word for part in arguments for word in str(part).split()]
    out, err, code = io.StringIO(), io.StringIO(), 0
    with (
        mock.patch("sys.argv", ["command", *words]),
        mock.patch("logging.shutdown"),  # Hydra's logging set-up would close pytest's streams
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            entry()
        except SystemExit as stop:
            code = stop.code or 0
    return Result(code, out.getvalue(), err.getvalue())


def train(*arguments):
    return call(main, *arguments)


def run(folder, *arguments):
    """Train into `folder`, which must succeed."""
    result = train(QUIET, f"hydra.run.dir={folder}", *arguments)
    assert result.code == 0, result.err
    return folder


def script(*arguments, launcher=(), **options):
    """Start `python train.py` afresh."""
    words = [word for part in arguments for word in str(part).split()]
    command = [sys.executable, *launcher, str(ROOT / "train.py"), *words]
    pipes = dict(stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    return subprocess.Popen(command, text=True, **pipes, **options)


def finish(process, code=0):
    output = process.communicate(timeout=300)[0]
    assert process.returncode == code, output
    return output


def _child(words, log, prepare):
    with open(log, "ab") as file:  # noqa: PTH123
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    if prepare:
        prepare()
    sys.argv = ["train.py", *words]
    main()


def start(log, *arguments, prepare=None):
    """A real process that runs the command, forked from one that has done the slow imports."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["twinstep.training.job", "twinstep.cli.train", "sklearn.datasets"]
    )
    words = [word for part in arguments for word in str(part).split()]
    process = context.Process(target=_child, args=(words, log, prepare))
    with mock.patch.dict(os.environ, PYTHONPATH=f"{ROOT / 'src'}{os.pathsep}{ROOT / 'tests'}"):
        process.start()
    return process


def wait_until(condition, process):
    deadline = time.monotonic() + 300
    while not condition():
        alive = process.poll() is None if hasattr(process, "poll") else process.is_alive()
        assert alive and time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)


def row_count(folder):
    path = folder / "metrics.csv"
    return path.read_bytes().count(b"\n") - 1 if path.exists() else 0


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def checkpoint(folder):
    return torch.load(folder / "checkpoints" / "last.ckpt", weights_only=True)


def assert_same_state(folder, other):
    ours, theirs = checkpoint(folder), checkpoint(other)
    assert ours["iteration"] == theirs["iteration"]
    torch.testing.assert_close(ours["state_dict"], theirs["state_dict"], rtol=0, atol=0)
    for key in "state", "lookahead":
        states = (stored["optimizer_states"][0].get(key, {}) for stored in (ours, theirs))
        torch.testing.assert_close(*states, rtol=0, atol=0)


def assert_same_run(folder, other):
    assert_same_state(folder, other)
    for table in folder.glob("*.csv"):
        assert table.read_text() == (other / table.name).read_text()
    ours, theirs = ({**summary(f), "train_seconds": 0} for f in (folder, other))
    assert ours == theirs
