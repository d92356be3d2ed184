"""The `trainer` section: where a model runs."""

import os
from dataclasses import dataclass
from typing import Any

import pytorch_lightning as pl
import torch
from lightning_fabric.plugins.environments import LightningEnvironment, SLURMEnvironment
from pytorch_lightning.strategies import DDPStrategy

from twinstep.checks import one_of, whole
from twinstep.models.sequential import SequentialTask
from twinstep.models.task import Task
from twinstep.training.callbacks.checkpoints import SafeCheckpointIO

_PRECISIONS = ("32-true", "64-true", "bf16-mixed")


@dataclass
class TrainerOptions:
    """
    Args:
        accelerator: "auto", "cpu" or "gpu".
        devices: Processes on each node; -1 is one for each GPU.
        precision: One of Lightning's names. Without it a GAN has float32, the others float64.
        threads: torch's threads in each process. A run records the number, since sums depend on it.
    """

    accelerator: str = "auto"
    devices: int = 1
    num_nodes: int = 1
    precision: str | None = None
    threads: int | None = None

    def __post_init__(self) -> None:
        one_of("accelerator", self.accelerator, ("auto", "cpu", "gpu"))
        gpus = torch.cuda.device_count() or int(torch.backends.mps.is_available())
        if self.accelerator == "gpu" and not gpus:
            raise ValueError(
                "accelerator is gpu, but torch finds none. Use trainer=cpu or ddp_cpu."
            )
        if self.devices == -1:
            self.devices = max(gpus, 1)
        if whole("devices", self.devices) > gpus > 0 and self.accelerator != "cpu":
            raise ValueError(f"devices={self.devices} is more than the {gpus} GPUs here")
        whole("num_nodes", self.num_nodes)
        if self.precision in ("16", "16-mixed"):
            raise ValueError(
                f"precision={self.precision} needs a gradient scaler, which calls an optimizer's "
                "closure only once and does not reach the gradient penalty. Use bf16-mixed."
            )
        if self.precision is not None:
            one_of("precision", self.precision, _PRECISIONS)
        if self.threads is None:
            shared = 1 if "OMP_NUM_THREADS" in os.environ else self.devices
            self.threads = max(torch.get_num_threads() // shared, 1)
        whole("threads", self.threads)

    @property
    def ranks(self) -> int:
        return self.devices * self.num_nodes


def make_trainer(options: TrainerOptions, task: Task, callbacks: list[pl.Callback]) -> pl.Trainer:
    accelerator = options.accelerator
    precision: Any = options.precision
    if isinstance(task, SequentialTask):
        _check_sequential(options)
        accelerator, precision = "cpu", None
    launched = int(os.environ.get("WORLD_SIZE", options.ranks))
    if launched != options.ranks:
        raise ValueError(
            f"{launched} processes were launched, but trainer.devices × trainer.num_nodes is "
            f"{options.ranks}"
        )
    plugins: list[Any] = [SafeCheckpointIO()]
    if options.ranks == 1:  # or Lightning would take a Slurm job's signals and requeue it itself
        plugins.append(LightningEnvironment())
    elif SLURMEnvironment.detect() and "TORCHELASTIC_RUN_ID" not in os.environ:
        plugins.append(SLURMEnvironment(auto_requeue=False))
    return pl.Trainer(
        accelerator=accelerator,
        devices=options.devices,
        num_nodes=options.num_nodes,
        strategy=DDPStrategy() if options.ranks > 1 else "auto",
        precision=precision,
        plugins=plugins,
        callbacks=callbacks,
        max_epochs=-1,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        use_distributed_sampler=False,
    )


def use_threads(options: TrainerOptions) -> None:
    assert options.threads is not None
    if options.ranks > 1:  # Lightning picks a number of its own unless this is set
        os.environ["OMP_NUM_THREADS"] = str(options.threads)
    torch.set_num_threads(options.threads)


def _check_sequential(options: TrainerOptions) -> None:
    if options.ranks > 1:
        raise ValueError(
            "one stream or one game is sequential, and cannot use several ranks. Run a sweep "
            "instead: -m seed=0,1,2 hydra/launcher=joblib"
        )
    if options.accelerator == "gpu":
        raise ValueError("streams and games run as compiled loops on the CPU; use trainer=cpu")
    if options.precision not in (None, "64-true"):
        raise ValueError(
            f"trainer.precision={options.precision} is for GANs; streams and games run in float64"
        )
