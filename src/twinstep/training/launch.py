"""One Hydra job: its composed config, as a run in the right folder."""

import math
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from twinstep.config import sections
from twinstep.config.settings import Settings
from twinstep.training import resume
from twinstep.training.errors import DIVERGED
from twinstep.training.folder import RunFolder

_KEYS = (
    "steps",
    "seed",
    "resume",
    "objective",
    "eval",
    "logger",
    "checkpoint",
    "lookahead",
    *resume.GROUPS,
)
_PATHS = ("data", "path"), ("data", "root"), ("eval", "weights")
_NAMED_WEIGHTS = "tf2015", "torchvision"


def resolve(config: DictConfig, experiment: str | None) -> Settings:
    """The config as plain data, without the tuned values that its optimizer has drawn from."""
    settings = cast(Settings, OmegaConf.to_container(config, resolve=True))
    settings.pop("tuned", None)
    for key in settings:
        if key not in _KEYS:
            raise sections.unknown_key(key, _KEYS)
    for key in set(_KEYS) - {"eval"} - set(settings):
        raise ValueError(f"{key} needs a value")
    for group in resume.GROUPS:
        if not (isinstance(settings[group], dict) and "name" in settings[group]):
            raise ValueError(f"{group}.name needs a value")
    for section, key in _PATHS:  # so that the run resumes from any working folder
        values = settings.get(section)
        path = values.get(key) if isinstance(values, dict) else None
        if isinstance(path, str) and path not in (sections.MISSING, *_NAMED_WEIGHTS):
            settings[section][key] = str(Path(path).expanduser().absolute())
    return settings | {"experiment": experiment}


def launch(config: DictConfig) -> float:
    """Run the job, and return its objective to the sweeper."""
    hydra: Any = HydraConfig.get()
    sweep, requeue = hydra.mode == RunMode.MULTIRUN, "submitit" in hydra.launcher._target_
    output = Path(hydra.runtime.output_dir)
    try:
        for key in _keys(hydra.overrides.task):
            if key.startswith("tuned"):
                raise ValueError(f"{key} is only a data set's default; set optimizer.KEY instead")
        settings = resolve(config, hydra.runtime.choices.get("experiment"))
        settings, folder, resuming = _place(settings, output, hydra, sweep, sweep and requeue)
        return _run(settings, folder, resuming, hydra, sweep, sweep and requeue)
    finally:
        if not (sweep or "hydra.run.dir" in _keys(hydra.overrides.hydra)):
            with suppress(OSError):  # Hydra makes it for every process; if unused, it is empty
                output.rmdir()
                output.parent.rmdir()
                output.parent.parent.rmdir()


def _place(
    settings: Settings, output: Path, hydra: Any, sweep: bool, requeue: bool
) -> tuple[Settings, RunFolder, bool]:
    """The job's settings and folder, and whether it carries on a run there."""
    source, folder = settings.pop("resume"), RunFolder(output)
    if source == "auto" or (source is None and requeue):
        if not folder.config.exists():
            return _named(settings, hydra, sweep), folder, False
        stored = folder.read_settings()
        settings["logger"] = stored["logger"] | {k: v for k, v in settings["logger"].items() if v}
        settings["trainer"]["threads"] = (
            settings["trainer"]["threads"] or stored["trainer"]["threads"]
        )
        return settings, folder, True
    if source is None:
        return _named(settings, hydra, sweep), folder, False
    origin = RunFolder(Path(str(source)).expanduser().resolve())
    if not origin.config.exists():
        raise ValueError(f"cannot resume: there is no run in {origin.path}")
    keys = [key for key in _keys(hydra.overrides.task) if key != "resume"]
    settings = resume.merge(origin.read_settings(), settings, keys)
    if sweep or "hydra.run.dir" not in _keys(hydra.overrides.hydra) or output.samefile(origin.path):
        return settings, origin, True
    if _first_rank():  # another folder was named, so the run goes on there, as a copy
        with origin.lock(), folder.lock():
            if folder.holds_run():
                raise ValueError(f"{output} already holds a run, so {origin.path} cannot go there")
            skipped = shutil.ignore_patterns(".lock", "wandb")
            shutil.copytree(origin.path, output, ignore=skipped, dirs_exist_ok=True)
    settings["logger"]["id"] = None
    return settings, folder if _first_rank() else origin, True


def _first_rank() -> bool:
    from lightning_fabric.utilities.rank_zero import rank_zero_only

    return not getattr(rank_zero_only, "rank", 0)


def _keys(overrides: list[str]) -> list[str]:
    return [override.partition("=")[0].lstrip("+~") for override in overrides]


def _named(settings: Settings, hydra: Any, sweep: bool) -> Settings:
    """Give a new run its wandb name and group."""
    logger, name = settings["logger"], f"{settings['data']['name']}-{settings['optimizer']['name']}"
    if isinstance(logger, dict):
        group = "/".join(Path(hydra.sweep.dir).parts[-2:]) if sweep else settings["experiment"]
        logger["group"] = logger.get("group") or group
        logger["name"] = logger.get("name") or (f"{name}-{hydra.job.num}" if sweep else name)
    return settings


def _run(
    settings: Settings, folder: RunFolder, resuming: bool, hydra: Any, sweep: bool, requeue: bool
) -> float:
    trainer = settings["trainer"]
    if sweep and (trainer.get("devices"), trainer.get("num_nodes")) != (1, 1):
        raise ValueError(
            "a sweep cannot use DDP: every rank would run the whole sweep, and a tuner would give "
            "them different values. Give each job one device, or start the DDP runs one by one."
        )
    # Lightning takes seconds to import, so --help and the mistakes above do without it.
    from twinstep.training.callbacks.signals import Interrupted
    from twinstep.training.job import Job

    job = Job(settings, folder, resuming, requeue)
    try:
        summary = job.run()
    except Interrupted as stop:
        if requeue:  # hand the signal on to submitit, which requeues the job
            signal.raise_signal(stop.number)
        # Lightning kills the first rank if another one fails, and it still has files to close.
        raise SystemExit((128 + stop.number) * job.trainer.is_global_zero) from None
    if summary["status"] == "finished":
        return float(summary.get(job.objective or "", math.nan))
    if not sweep:
        if job.trainer.is_global_zero:
            print(f"error: {summary['reason']}", file=sys.stderr)
        raise SystemExit(DIVERGED * job.trainer.is_global_zero)
    maximize = "maximize" in str(hydra.sweeper.get("direction", ""))
    return -math.inf if maximize else math.inf
