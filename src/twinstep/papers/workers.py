"""Running many jobs in a few long-lived processes, each of which imports Lightning once."""

import json
import multiprocessing
import os
import signal
import threading
import traceback
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

from twinstep.config.settings import Settings
from twinstep.storage.atomic import replacing
from twinstep.training.folder import RunFolder


class Work(NamedTuple):
    action: Callable[[Settings, Path], str]
    settings: Settings
    path: Path


class Outcome(NamedTuple):
    path: Path
    text: str
    failed: bool = False


def train(settings: Settings, path: Path) -> str:
    """Run a job, or what is left of it. Its output goes to a log in its folder."""
    from twinstep.training.job import Job

    folder = RunFolder(path)
    resume = folder.config.exists()
    if resume:
        settings["logger"]["id"] = folder.read_settings()["logger"].get("id")
    done = folder.read_summary()
    path.mkdir(parents=True, exist_ok=True)
    log = (path / "train.log").open("a", encoding="utf-8", buffering=1)
    with log, redirect_stdout(log), redirect_stderr(log):
        summary = Job(settings, folder, resume).run()
    return f"{'had ' * (summary == done)}{summary['status']} at step {summary['steps']:,}"


def score_real_images(settings: Settings, path: Path) -> str:
    """Score the training images as that job scores its samples, into the file `path`."""
    from twinstep.gan.pictures import grid
    from twinstep.gan.scoring import ScoreOptions, Scorer
    from twinstep.models.gan import GAN
    from twinstep.training.job import Job

    protocol = {f"eval.{key}": settings["eval"][key] for key in ("samples", "splits", "weights")}
    protocol["data.name"] = settings["data"]["name"]
    if path.exists() and json.loads(path.read_bytes())["protocol"] == protocol:
        return "had scored the real images"
    job = Job(settings, RunFolder(path.parent))  # it writes nothing unless it is run
    assert isinstance(job.task, GAN)
    samples = min(settings["eval"]["samples"], len(job.task.data))
    options = ScoreOptions(**settings["eval"] | {"samples": samples, "metrics": ("score",)})
    scorer = Scorer(options, job.task.data)
    scores = scorer(scorer.real_images, job.trainer.strategy.root_device, _raise_if_stopped)
    with replacing(path.with_suffix(".png")) as file:
        grid(scorer.real_images(0, min(samples, 64))).save(file, "PNG")
    with replacing(path) as file:
        file.write(json.dumps({"protocol": protocol, "scores": scores}, indent=2).encode())
    return "scored the real images"


def run_all(works: Sequence[Work], processes: int) -> Generator[Outcome, None, None]:
    """Yield each outcome as it comes. If the caller stops, running jobs save and stop too."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(processes, context, _start_worker) as pool:
        futures = {pool.submit(_do, work): work for work in works}
        try:
            for future in as_completed(futures):
                try:
                    yield future.result()
                except BrokenProcessPool:
                    yield Outcome(futures[future].path, "a worker process was killed", True)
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


def _do(work: Work) -> Outcome:
    from twinstep.training.callbacks.signals import Interrupted

    try:
        _raise_if_stopped()
        return Outcome(work.path, work.action(work.settings, work.path))
    except Interrupted as stop:
        _stopped.set()
        return Outcome(work.path, str(stop), True)
    except (ValueError, OSError) as error:
        return Outcome(work.path, str(error), True)
    except Exception:  # such as a GPU out of memory; the other jobs still count
        return Outcome(work.path, traceback.format_exc(), True)
