"""Running many `train.py` commands in a few long-lived processes, which import Lightning once.

Hydra expands each command's sweep. A job goes on from whatever its folder holds.
"""

import multiprocessing
import os
import re
import signal
import tempfile
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser

from twinstep.config.settings import Settings
from twinstep.training import command, launch
from twinstep.training.errors import Interrupted, explained
from twinstep.training.folder import RunFolder


class Work(NamedTuple):
    overrides: list[str]
    folder: Path  # its jobs' folders lie in this one
    name: str = ""  # and start with this
    alone: bool = False  # it takes a whole device
    scores_real: bool = False  # it also scores its training images


class Outcome(NamedTuple):
    path: Path
    text: str
    failed: bool = False


def each_job(work: Work, action: Callable[[Settings, Path], object]) -> None:
    """Have Hydra sweep `work`, and call `action` with each job's settings and folder."""
    for word in work.overrides:
        if "=" not in word and not word.startswith("~"):
            raise ValueError(f"an override has the form key=value, got {word!r}")

    def job(config: Any) -> None:
        settings, name = launch.settings_of(config), _name(work)
        logger, experiment = settings["logger"], settings["experiment"]
        logger["group"] = logger["group"] or experiment
        logger["name"] = logger["name"] or f"{experiment}/{name}"
        action(settings, work.folder / name)

    with tempfile.TemporaryDirectory() as unused:
        own = [
            "resume=auto",
            f"hydra.sweep.dir='{unused}'",
            "hydra.hydra_logging.loggers.hydra.level=WARNING",
        ]
        command.run(["-m", *work.overrides, *own], job)


def _name(work: Work) -> str:
    """Of the swept values: `optimizer=adam3 data.noise=biased` gives adam3_noise-biased."""
    hydra: Any = HydraConfig.get()
    given = OverridesParser.create().parse_overrides(work.overrides)
    swept = {
        *(hydra.sweeper.params or ()),
        *(o.key_or_group for o in given if o.is_sweep_override()),
    }
    words = [word for word in hydra.overrides.task if word.partition("=")[0].lstrip("+") in swept]
    parts = (
        re.sub(r"^(optimizer|data)=|^[\w.]*\.(?=\w+=)", "", part) for part in [work.name, *words]
    )
    return "_".join(re.sub(r"[^\w.]+", "-", part).strip("-") for part in parts if part) or "run"


def do(work: Work) -> list[Outcome]:
    """Run its jobs, or what is left of them. Each one's output goes to a log in its folder."""
    outcomes = []

    def train(settings: Settings, path: Path) -> None:
        try:
            _raise_if_stopped()
            done = RunFolder(path).read_summary()
            path.mkdir(parents=True, exist_ok=True)
            log = (path / "train.log").open("a", encoding="utf-8", buffering=1)
            with log, redirect_stdout(log), redirect_stderr(log):
                summary = launch.run(settings, path)
            had = "had " * (summary.get("train_seconds") == done.get("train_seconds"))
            outcomes.append(Outcome(path, f"{had}{summary['status']} at step {summary['steps']:,}"))
            if work.scores_real and settings["eval"]["samples"]:
                from twinstep.papers.real_images import score_real_images

                score_real_images(settings, work.folder, _raise_if_stopped)
        except Interrupted as stop:
            _stopped.set()
            outcomes.append(Outcome(path, str(stop), True))
        except Exception as error:  # such as a GPU out of memory; the other jobs still count
            outcomes.append(Outcome(path, explained(error)[1].removeprefix("error: "), True))

    each_job(work, train)
    return outcomes


def run_all(works: Sequence[Work], processes: int) -> Generator[list[Outcome], None, None]:
    """Yield each work's outcomes as they come. If the caller stops, jobs save and stop too."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(processes, context, _start_worker) as pool:
        futures = {pool.submit(do, work): work for work in works}
        try:
            for future in as_completed(futures):
                try:
                    yield future.result()
                except BrokenProcessPool:
                    yield [Outcome(futures[future].folder, "a worker process was killed", True)]
        except BaseException:
            for worker in multiprocessing.active_children():
                worker.terminate()
            pool.shutdown(cancel_futures=True)
            raise


_stopped = threading.Event()


def _raise_if_stopped() -> None:
    if _stopped.is_set():
        raise InterruptedError("stopped")


def _start_worker() -> None:
    def note(*_: Any) -> None:
        _stopped.set()

    def leave_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, note)
    threading.Thread(target=leave_with_parent, daemon=True).start()
