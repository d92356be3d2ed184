"""One run, from its settings to its summary."""

import logging
import secrets
import sys
import warnings
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import torch
from pytorch_lightning.utilities.exceptions import SIGTERMException

from twinstep.config import sections
from twinstep.config.settings import Settings
from twinstep.gan.scoring import ScoreOptions
from twinstep.models.gan import GAN
from twinstep.models.sequential import SequentialTask
from twinstep.models.task import Diverged
from twinstep.storage.checkpoints import load_checkpoint
from twinstep.training import provenance, trainers
from twinstep.training.assemble import assemble, options
from twinstep.training.callbacks.checkpoints import CheckpointOptions, Checkpoints
from twinstep.training.callbacks.evaluation import Evaluation
from twinstep.training.callbacks.progress import Progress
from twinstep.training.callbacks.recorder import Recorder
from twinstep.training.callbacks.signals import Interrupted, Signals
from twinstep.training.curves import draw_curves
from twinstep.training.folder import RunFolder
from twinstep.training.resume import refuse_contradictions
from twinstep.training.tracking import Tracker, TrackingOptions

Summary = dict[str, Any]


class Job:
    """Making one checks every setting and loads data and weights; it writes nothing.

    Args:
        resume: Carry on the run in `folder`. Otherwise the folder must hold none.
        requeue: The job runs under submitit.
    """

    def __init__(
        self, settings: Settings, folder: RunFolder, resume: bool = False, requeue: bool = False
    ) -> None:
        self.settings, self.folder, self._resume = settings, folder, resume
        for name in "pytorch_lightning", "lightning_fabric":
            logging.getLogger(name).setLevel(logging.WARNING)
        self.where = sections.build(
            "trainer", options(settings["trainer"]), trainers.TrainerOptions
        )
        self._tracking = sections.build("logger", settings["logger"], TrackingOptions)
        saving = sections.build("checkpoint", settings["checkpoint"], CheckpointOptions)
        scoring = sections.build("eval", settings.get("eval", {}), ScoreOptions)
        trainers.use_threads(self.where)
        self._advise()

        self.task = assemble(settings)
        self.task.folder = folder.path
        self._signals = Signals(requeue)
        self._evaluation = None
        if isinstance(self.task, GAN):
            self._evaluation = Evaluation(scoring, self.task, self._signals)
        elif "eval" in settings:
            raise ValueError(f"eval is for GANs; model={settings['model']['name']} has no scores")
        self.objective = self._objective()

        self._tracking.id = self._tracking.id or secrets.token_hex(6)
        settings["logger"]["id"], settings["trainer"]["threads"] = (
            self._tracking.id,
            self.where.threads,
        )
        tracker = partial(Tracker, self._tracking, folder.path, settings, settings["model"]["name"])
        self._recorder = Recorder(folder, tracker, self._evaluation)
        self._checkpoints = Checkpoints(
            saving, folder, settings, self._signals, self._recorder.sync
        )
        callbacks = [self._checkpoints, self._recorder, Progress(self._recorder)]
        self.trainer = trainers.make_trainer(self.where, self.task, callbacks)
        self.task.check_fit(self.where.ranks, self.trainer.strategy.root_device)

    def _advise(self) -> None:
        on_cpu = self.where.accelerator == "cpu" or not torch.cuda.is_available()
        width = self.settings["model"].get("width")
        if on_cpu and self.settings["data"]["name"] == "cifar10" and width == 256:
            print(
                "This is the paper's full size, which takes days without a GPU. "
                "experiment=cifar10_small is the one that fits a CPU.",
                file=sys.stderr,
            )

    def _objective(self) -> str | None:
        """The summary's key that a sweep tunes."""
        scorer = self._evaluation and self._evaluation.scorer
        known = [*self.task.columns, *(scorer.columns if scorer else [self.task.objective])]
        if (chosen := self.settings["objective"]) is None:
            return scorer.columns[0] if scorer else self.task.objective
        if chosen not in known:
            raise ValueError(
                f"objective must be one of {', '.join(map(str, known))}, got {chosen!r}"
            )
        return str(chosen)

    def run(self) -> Summary:
        """Train, and return the summary. A signal raises `Interrupted` once the run is saved."""
        with ExitStack() as stack:
            if self.trainer.is_global_zero:
                stack.enter_context(self.folder.lock())
            stored = self._check_folder()
            if stored.get("status") == "finished" and stored["steps"] == self.task.steps:
                self._say(f"{self.folder.path} has already finished its {stored['steps']:,} steps.")
                return stored
            stack.callback(self._signals.restore)
            self._signals.install()
            if self.trainer.is_global_zero:
                self.folder.retire_summary()
                self.folder.write_settings(self.settings)
            return self._fit()

    def _check_folder(self) -> Summary:
        folder = self.folder
        self._checkpoint = (
            folder.checkpoint if self._resume and folder.checkpoint.exists() else None
        )
        if not self._resume:
            if self.trainer.is_global_zero and folder.holds_run():
                raise ValueError(
                    f"{folder.path} already holds a run. Pass resume={folder.path} to carry it on, "
                    "or choose another hydra.run.dir."
                )
            return {}
        if self._checkpoint is None:
            if folder.metrics.exists():  # the first checkpoint comes before this file
                raise ValueError(f"cannot resume: the checkpoint {folder.checkpoint} is missing")
            refuse_contradictions(folder.read_settings(), self.settings)
            return {}
        checkpoint = load_checkpoint(self._checkpoint)
        refuse_contradictions(checkpoint["settings"], self.settings)
        if checkpoint["ranks"] != self.where.ranks:
            raise ValueError(
                f"cannot resume with {self.where.ranks} ranks (the run has {checkpoint['ranks']}): "
                "trainer.devices × trainer.num_nodes decides each BatchNorm's batch"
            )
        if checkpoint["iteration"] > self.task.steps:
            raise ValueError(
                f"cannot resume with steps={self.task.steps}: the run is at step "
                f"{checkpoint['iteration']}"
            )
        self.task.check_resume(checkpoint)
        return folder.read_summary()

    def _fit(self) -> Summary:
        task = self.task
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
                self.trainer.fit(task, ckpt_path=self._checkpoint, weights_only=True)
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
        results = recorder.latest | task.results() if finished else {}
        summary = {"status": status, "steps": steps, **results}
        if not finished:
            summary |= {"reason": reason, "checkpoint_step": self._checkpoints.saved_step}
        summary |= {
            "train_seconds": recorder.seconds,
            "versions": provenance.versions(),
            "hardware": provenance.hardware(self.trainer.strategy.root_device, self.where.ranks),
        }
        if not self.trainer.is_global_zero:
            return summary
        try:
            recorder.close()
            if finished:
                task.draw(self.folder.path)
            if finished or status == "diverged":
                draw_curves(self.folder, logarithmic=isinstance(task, SequentialTask))
            self.folder.write_summary(summary)
        finally:
            if recorder.tracker is not None:
                recorder.tracker.finish({"status": status, "steps": steps, **results})
        self._report(summary, results)
        return summary

    def _report(self, summary: Summary, results: Summary) -> None:
        status, lines = summary["status"], {}
        for key, value in results.items():
            if isinstance(value, float | int | str):
                lines[key] = f"{value:.6g}" if isinstance(value, float) else str(value)
        lines["run folder"] = str(self.folder.path)
        if status != "finished":
            lines["checkpoint"] = f"step {summary['checkpoint_step']:,}"
        if status == "interrupted":
            lines["to go on"] = f"resume={self.folder.path}"
        if self._recorder.tracker is not None and self._recorder.tracker.hint:
            lines["wandb"] = self._recorder.tracker.hint
        width = max(map(len, lines))
        self._say(
            f"{status} at step {summary['steps']:,} ({summary['train_seconds']:.3g} s of training)"
        )
        self._say("\n".join(f"  {key:{width}}  {value}" for key, value in lines.items()))

    def _say(self, text: str) -> None:
        if self.trainer.is_global_zero:
            print(text, flush=True)
