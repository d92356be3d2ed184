"""The `trainer` section: any argument of Lightning's Trainer, and torch's threads."""

import inspect
import os
from functools import partial
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from lightning_fabric.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
)
from lightning_fabric.utilities.exceptions import MisconfigurationException
from pytorch_lightning.loggers import Logger
from pytorch_lightning.plugins.io import CheckpointIO

from twinstep import devices
from twinstep.checks import in_range, one_of, whole
from twinstep.config import sections
from twinstep.config.settings import Settings
from twinstep.config.signatures import parameters
from twinstep.models.adversarial import NO_SCALER
from twinstep.models.task import Task
from twinstep.training.callbacks.checkpoints import SafeCheckpointIO

_PRECISIONS = ("32-true", "64-true", "bf16-mixed", "32", "64", "bf16")
_OWNED = {
    "max_steps": "steps",
    "max_epochs": "steps",
    "min_epochs": "trainer.min_steps",
    "fast_dev_run": "steps=1",
    "limit_train_batches": "steps",
    "overfit_batches": "a small Dataset",
    "val_check_interval": "eval.every",
    "check_val_every_n_epoch": "eval.every",
    "callbacks": "+callbacks.NAME._target_=CLASS",
    "logger": "+loggers.NAME._target_=CLASS, and logger.* for wandb",
    "default_root_dir": "hydra.run.dir",
    "enable_checkpointing": "checkpoint.every_seconds",
    "barebones": "logger.mode=disabled",
    "use_distributed_sampler": "data.batch_size, the global batch that the ranks share",
}


def runs_on_cpu(section: Settings) -> bool:
    """Whether even a GAN does. Apple's GPUs have no float64."""
    accelerator = devices.chosen(section.get("accelerator", "auto"))
    double = str(section.get("precision")).startswith("64")
    return accelerator == "cpu" or (
        accelerator == "auto" and double and torch.backends.mps.is_available()
    )


class _Trainer(pl.Trainer):
    def fit(self, *args: Any, **kwargs: Any) -> None:
        """Lightning would start every GPU to note its random state, even for a run on the CPU."""
        module: Any = inspect.getmodule(pl.Trainer)
        usual = module.isolate_rng
        module.isolate_rng = partial(usual, include_cuda=False)
        try:
            super().fit(*args, **kwargs)
        finally:
            module.isolate_rng = usual


class Placement:
    """The checked `trainer` section. It takes up its number of threads.

    `devices` of -1 is one process for each GPU. A run records `threads`, since sums depend on it.
    """

    def __init__(self, section: Settings, steps: Any) -> None:
        devices.ask_the_driver()
        self.arguments = {k: v for k, v in section.items() if k not in ("name", "threads")}
        for key in _OWNED.keys() & self.arguments:
            raise ValueError(f"trainer.{key} is twinstep's to set. Use {_OWNED[key]}.")
        known = [
            "threads",
            *(k for k in parameters(pl.Trainer) if k not in _OWNED),
        ]
        for key in self.arguments.keys() - known:
            raise sections.unknown_key("trainer", key, known)
        self.arguments |= sections.arguments("trainer", self.arguments, pl.Trainer)
        with sections.naming("trainer", section):
            self._check(steps)
            self.devices = self._count_devices()
            self.ranks = self.devices * whole("num_nodes", self.arguments.get("num_nodes", 1))
            shared = 1 if "OMP_NUM_THREADS" in os.environ else self.devices
            threads = section.get("threads")
            usual = max(torch.get_num_threads() // shared, 1)
            self.threads = usual if threads is None else whole("threads", threads)

    def _check(self, steps: Any) -> None:
        given = self.arguments
        if str(precision := given.get("precision")) in ("16", "16-mixed"):
            raise ValueError(NO_SCALER)
        if precision is not None:
            one_of("precision", str(precision), _PRECISIONS)
        whole("accumulate_grad_batches", given.get("accumulate_grad_batches", 1))
        in_range("gradient_clip_val", given.get("gradient_clip_val") or 0, 0)
        if isinstance(steps, int) and (given.get("min_steps") or 0) > steps:
            raise ValueError(f"min_steps must be at most steps={steps}")

    def _count_devices(self) -> int:
        accelerator, asked = self.arguments.get("accelerator"), self.arguments.get("devices", 1)
        gpus = torch.cuda.device_count() or int(torch.backends.mps.is_available())
        if accelerator in ("gpu", "cuda", "mps") and not gpus:
            raise ValueError(
                f"accelerator is {accelerator}, but torch finds none. Use trainer=cpu or ddp_cpu."
            )
        gpus *= not runs_on_cpu(self.arguments)
        if str(asked) in ("-1", "auto"):
            asked = self.arguments["devices"] = max(gpus, 1)
        if isinstance(asked, str):
            asked = asked.strip(", ").split(",") if "," in asked else int(asked)
        count = whole("devices", len(asked) if isinstance(asked, list) else asked)
        if count > gpus > 0:
            raise ValueError(f"devices={asked} is more than the {gpus} GPUs here")
        return count

    def use_threads(self) -> None:
        if self.ranks > 1:  # Lightning picks a number of its own unless this is set
            os.environ["OMP_NUM_THREADS"] = str(self.threads)
        torch.set_num_threads(self.threads)

    def trainer(
        self, task: Task, callbacks: list[pl.Callback], loggers: list[Logger], folder: Path
    ) -> pl.Trainer:
        if (launched := int(os.environ.get("WORLD_SIZE", self.ranks))) != self.ranks:
            raise ValueError(
                f"{launched} processes were launched, but trainer.devices × trainer.num_nodes is "
                f"{self.ranks}"
            )
        make = sections.factory(
            "trainer", {"_target_": "pytorch_lightning.Trainer", **self.arguments}
        )
        usual: dict[str, Any] = {
            "enable_model_summary": False,
            "benchmark": not self.arguments.get("deterministic"),  # cuDNN then picks its algorithms
            "log_every_n_steps": getattr(task, "log_every", 1) or 50,
        }
        own: dict[str, Any] = {
            "plugins": self._plugins(make.keywords.get("plugins") or []),
            "callbacks": callbacks,
            "logger": loggers,
            "default_root_dir": folder,
            "max_epochs": -1,
            "enable_progress_bar": any(isinstance(c, pl.callbacks.ProgressBar) for c in callbacks),
            "use_distributed_sampler": False,
        }
        own["accelerator"] = devices.chosen(make.keywords.get("accelerator", "auto"))
        if runs_on_cpu(self.arguments) or (task.cpu_only and own["accelerator"] == "auto"):
            own["accelerator"] = "cpu"
        try:
            return _Trainer(**usual | make.keywords | own)
        except (MisconfigurationException, TypeError, ImportError) as error:
            raise ValueError(f"trainer: {error}") from error

    def _plugins(self, given: Any) -> list[Any]:
        plugins = list(given) if isinstance(given, list) else [given]
        if not any(isinstance(plugin, CheckpointIO) for plugin in plugins):
            plugins.append(SafeCheckpointIO())
        if any(isinstance(plugin, ClusterEnvironment) for plugin in plugins):
            return plugins
        if self.ranks > 1 and "TORCHELASTIC_RUN_ID" in os.environ:
            return plugins
        if self.ranks > 1 and not SLURMEnvironment.detect():
            return plugins
        # Left to itself, Lightning takes a Slurm job's signals, and starts no ranks in one task.
        tasks = int(os.environ.get("SLURM_NTASKS", 1))
        if self.ranks == 1 or tasks == 1 or "LOCAL_RANK" in os.environ:
            return [*plugins, LightningEnvironment()]
        if tasks != self.ranks:
            raise ValueError(
                f"the Slurm job has {tasks} tasks, and trainer.devices × trainer.num_nodes is "
                f"{self.ranks}. Give it a task for each device, or a single task."
            )
        return [*plugins, SLURMEnvironment(auto_requeue=False)]
