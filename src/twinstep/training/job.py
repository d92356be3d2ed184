"""One run, from its settings to its summary."""

import copy
import secrets
import sys
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.utilities.exceptions import SIGTERMException

from twinstep.config import sections
from twinstep.config.settings import Settings
from twinstep.data.source import Source
from twinstep.gan.scoring import ScoreOptions
from twinstep.models.task import Diverged
from twinstep.optim.lookahead import unwrap
from twinstep.training import additions, provenance
from twinstep.training.assemble import assemble
from twinstep.training.callbacks.checkpoints import CheckpointOptions, Checkpoints
from twinstep.training.callbacks.evaluation import Evaluation
from twinstep.training.callbacks.progress import Progress
from twinstep.training.callbacks.signals import Signals
from twinstep.training.chatter import quiet
from twinstep.training.curves import draw_curves
from twinstep.training.ending import describe
from twinstep.training.errors import Interrupted
from twinstep.training.folder import RunFolder
from twinstep.training.loggers.recorder import Recorder, Recording
from twinstep.training.loggers.tracking import Tracker, TrackingOptions
from twinstep.training.origin import check_origin
from twinstep.training.ranks import without_spawning
from twinstep.training.trainers import Placement

Summary = dict[str, Any]

_GPU_WIDTH = 256


class Job:
    """Making one checks every setting and loads data and weights; it writes nothing.

    Args:
        origin: The run to carry on. If that is not in `folder`, it is copied there. Without one,
            `folder` must hold no run.
        requeue: The job runs under submitit.
    """

    @quiet()
    def __init__(
        self, settings: Settings, folder: str, origin: str | None = None, requeue: bool = False
    ) -> None:
        self.settings, self.folder = settings, RunFolder(folder)
        self._origin = None if origin is None else RunFolder(origin)
        section = settings["trainer"]
        running = without_spawning(section.get("strategy"))
        where = Placement(section | ({"strategy": running} if running else {}), settings["steps"])
        if running and where.ranks == 1:
            where.arguments["strategy"] = "auto"
        tracking = sections.options("logger", settings["logger"], TrackingOptions)
        saving = sections.options("checkpoint", settings["checkpoint"], CheckpointOptions)
        scoring = sections.options("eval", settings.get("eval", {}), ScoreOptions)
        where.use_threads()
        self._advise()

        self.task, self.data, optimizer = assemble(settings)
        self._signals = Signals(requeue)
        evaluation = self._evaluation(scoring, unwrap(optimizer))
        scores = evaluation[0].columns if evaluation else []
        self.objective, added = additions.watch(settings, self.task, scores, self.folder.path)

        tracking.id = settings["logger"]["id"] = tracking.id or secrets.token_hex(6)
        section["threads"] = where.threads
        path = self.folder.path
        tracker = partial(Tracker, tracking, path, settings, settings["model"]["name"])
        self._recorder = Recorder(self.folder, self.task, tracker, scores)
        self._checkpoints = Checkpoints(
            saving, self.folder, settings, self._signals, self._recorder
        )
        callbacks = [Recording(self._recorder), *evaluation, *added, self._checkpoints]
        has_bar = any(isinstance(callback, pl.callbacks.ProgressBar) for callback in added)
        if section.get("enable_progress_bar", True) and not has_bar:
            callbacks.append(Progress())
        loggers = [*additions.make_loggers(settings["loggers"], path), self._recorder]
        self.trainer = where.trainer(self.task, callbacks, loggers, path)
        self.task.check_trainer(self.trainer)
        if isinstance(self.data, Source):
            self.data.check_fit(self.task, where.ranks, self.trainer.strategy.root_device)

    def _advise(self) -> None:
        on_cpu = (
            self.settings["trainer"].get("accelerator") == "cpu" or not torch.cuda.is_available()
        )
        width = self.settings["model"].get("width")
        if on_cpu and self.settings["data"]["name"] == "cifar10" and width == _GPU_WIDTH:
            print(
                "At this width, training takes days without a GPU. experiment=cifar10_small is the "
                "size that fits a CPU.",
                file=sys.stderr,
            )

    def _evaluation(self, options: ScoreOptions, optimizer: object) -> list[Evaluation]:
        gan: Any = self.task
        if not hasattr(gan, "sampler"):
            if "eval" in self.settings:
                name = self.settings["model"]["name"]
                raise ValueError(f"eval is for GANs; model={name} has no scores")
            return []
        gan.check_iterate(options.iterate, optimizer)
        gan.epoch_steps = options.every
        return [Evaluation(options, self.data, self.folder.figures, self._signals)]

    @quiet()
    def run(self) -> Summary:
        """Train, and return the summary. A signal raises `Interrupted` once the run is saved."""
        folder, origin, first = self.folder, self._origin, self.trainer.is_global_zero
        moves = origin is not None and origin.path != folder.path
        with ExitStack() as stack:
            with origin.lock() if origin and moves and first else ExitStack():
                if first:
                    stack.enter_context(folder.lock())
                if first and (origin is None or moves):
                    folder.require_unused()
                finished = origin and check_origin(
                    origin, self.settings, self.task, self.data, self.trainer.world_size
                )
                if origin and moves and first:
                    origin.copy_to(folder)
            if finished:
                self._say(f"{folder.path} has already finished its {finished['steps']:,} steps.")
                return finished | {"objective": self.objective}
            stack.callback(self._signals.restore)
            self._signals.install()
            self.task.folder = folder.path
            if first:
                folder.retire_summary()
                folder.write_settings(self.settings)
            for logger in self.trainer.loggers:
                logger.log_hyperparams(copy.deepcopy(self.settings))
            return self._fit(origin.checkpoint if origin and origin.checkpoint.exists() else None)

    def _fit(self, checkpoint: Any) -> Summary:
        task, data = self.task, self.data if isinstance(self.data, pl.LightningDataModule) else None
        try:
            self.trainer.fit(task, datamodule=data, ckpt_path=checkpoint, weights_only=True)
        except Diverged as error:
            return self._close("diverged", error.step, str(error))
        except SIGTERMException:  # it came while Lightning was starting up
            self._close("interrupted", self._checkpoints.saved_step, "stopped by SIGTERM")
            raise Interrupted(15) from None
        except Exception as error:
            with suppress(OSError):  # the first error is the one to report
                self._close("interrupted", self._checkpoints.saved_step, str(error))
            raise
        return self._close("finished", task.iteration)

    def _close(self, status: str, steps: int, reason: str | None = None) -> Summary:
        task, recorder, finished = self.task, self._recorder, status == "finished"
        results = task.latest | recorder.others | task.results() if finished else {}
        if finished and steps != task.steps:
            results["stopped_early"] = True
        summary = {"status": status, "steps": steps, "objective": self.objective, **results}
        if not finished:
            summary |= {"reason": reason, "checkpoint_step": self._checkpoints.saved_step}
        summary |= {
            "train_seconds": task.seconds,
            "versions": provenance.versions(),
            "hardware": provenance.hardware(
                self.trainer.strategy.root_device, self.trainer.world_size
            ),
        }
        if not self.trainer.is_global_zero:
            return summary
        try:
            # A resumed run completes the row of a step whose scoring was cut off.
            unscored = task.checked < task.iteration and task.ends_epoch(task.iteration)
            recorder.close(keep_last=not (status == "interrupted" and unscored))
            if finished:
                task.draw(self.folder.path)
            if finished or status == "diverged":
                draw_curves(self.folder, logarithmic=task.log_spaced)
        finally:
            if recorder.tracker is not None:
                recorder.tracker.finish({"status": status, "steps": steps, **results})
        self.folder.write_summary(summary)  # last, so that resuming mends a kill at any time before
        hint = recorder.tracker.hint if recorder.tracker else ""
        self._say(describe(summary, results, self.folder, hint))
        return summary

    def _say(self, text: str) -> None:
        if self.trainer.is_global_zero:
            print(text, flush=True)
