"""One Hydra job: its composed config, as a run in the right folder."""

import gc
import math
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, cast

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from twinstep.config import sections, targets
from twinstep.config.settings import Settings
from twinstep.training import ranks, resume
from twinstep.training.errors import DIVERGED, Interrupted
from twinstep.training.folder import RunFolder

_KEYS = (
    "steps", "seed", "resume", "trust", "objective", "eval", "logger", "checkpoint", "lookahead",
    "scheduler", "callbacks", "loggers", *resume.GROUPS,
)  # fmt: skip
_PATHS = ("data", "path"), ("data", "root"), ("eval", "weights")
_NAMED_WEIGHTS = "tf2015", "torchvision"


def resolve(config: DictConfig, experiment: str | None) -> Settings:
    """The config as plain data, without the tuned values that its optimizer has drawn from."""
    settings = cast(Settings, OmegaConf.to_container(config, resolve=True))
    settings.pop("tuned", None)
    for key in settings:
        if key not in _KEYS:
            raise sections.unknown_key("", key, _KEYS)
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
    if isinstance(loss := settings["model"].get("loss"), str) and "." in loss:
        settings["model"]["loss"] = {"_target_": loss, "_partial_": True}
    return settings | {"experiment": experiment}


def launch(config: DictConfig) -> float:
    """Run the job, and return its objective to the sweeper."""
    hydra: Any = HydraConfig.get()
    sweep, output = hydra.mode == RunMode.MULTIRUN, Path(hydra.runtime.output_dir)
    try:
        with _stopping_as_asked(hydra):
            summary = run(settings_of(config), output)
    finally:
        if not (sweep or "hydra.run.dir" in _keys(hydra.overrides.hydra)):
            with suppress(OSError):  # Hydra makes it for every process; if unused, it is empty
                output.rmdir()
                output.parent.rmdir()
                output.parent.parent.rmdir()
    if summary["status"] == "finished":
        if (objective := summary["objective"]) not in summary:
            raise ValueError(f"the run has finished, but nothing logged its objective, {objective}")
        value = summary[objective]
        return math.nan if value is None else float(value)
    if not sweep:
        if _first_rank():
            print(f"error: {summary['reason']}", file=sys.stderr)
        raise SystemExit(DIVERGED * _first_rank())
    maximize = "maximize" in str(hydra.sweeper.get("direction", ""))
    return -math.inf if maximize else math.inf


def settings_of(config: DictConfig) -> Settings:
    """Those of the job that Hydra is running."""
    hydra: Any = HydraConfig.get()
    for key in _keys(hydra.overrides.task):
        if key.startswith("tuned"):
            raise ValueError(f"{key} is only a data set's default; set optimizer.KEY instead")
    return resolve(config, hydra.runtime.choices.get("experiment"))


def run(settings: Settings, output: Path) -> dict[str, Any]:
    """Start or resume the job that Hydra is running, and return its summary."""
    hydra: Any = HydraConfig.get()
    order: Settings = _place(settings, output, hydra) | {"requeue": _requeues(hydra)}
    if os.environ.get("WANDB_SWEEP_ID") and os.environ.get("WANDB_RUN_ID"):
        _obey_agent(order["settings"], hydra)
    trainer = order["settings"]["trainer"]
    spawns = ranks.without_spawning(trainer.get("strategy"))
    if hydra.mode == RunMode.MULTIRUN and not spawns and not _is_single(trainer):
        raise ValueError(
            "a sweep cannot use DDP with ranks that start the command again: each would run the "
            "whole sweep. Set trainer.strategy=ddp_spawn, or give each job one device."
        )
    # Lightning takes seconds to import, so --help and the mistakes above do without it.
    with _importing():
        from twinstep.training.job import Job
        from twinstep.training.trainers import Placement

    if not spawns or (where := Placement(trainer, order["settings"]["steps"])).ranks == 1:
        return Job(**order).run()
    trainer["threads"] = where.threads
    if isinstance(result := ranks.spawn(order, where.devices), int):
        raise Interrupted(result)
    return cast(dict[str, Any], result)


@contextmanager
def _importing() -> Iterator[None]:
    """Spare the garbage collector the libraries' objects, which last as long as the process."""
    if "pytorch_lightning" in sys.modules or not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def _stopping_as_asked(hydra: Any) -> Iterator[None]:
    try:
        yield
    except Interrupted as stop:
        if _requeues(hydra):  # hand the signal on to submitit, which requeues the job
            signal.raise_signal(stop.number)
        # Lightning kills the first rank if another one fails, and it still has files to close.
        raise SystemExit((128 + stop.number) * _first_rank()) from None


def _place(settings: Settings, output: Path, hydra: Any) -> dict[str, Any]:
    """The job's settings and folder, and the run that it carries on."""
    source, sweep = settings.pop("resume"), hydra.mode == RunMode.MULTIRUN
    trust = sections.typed("trust", settings.pop("trust"), list[str] | str)
    folder = RunFolder(output)
    order = {"settings": settings, "folder": str(output), "origin": None}
    automatic = source == "auto" or (source is None and _requeues(hydra))
    if automatic and folder.config.exists():
        stored = folder.read_settings()
        settings["logger"] = stored["logger"] | {k: v for k, v in settings["logger"].items() if v}
        trainer = settings["trainer"]
        trainer["threads"] = trainer["threads"] or stored["trainer"]["threads"]
        return order | {"origin": str(output)}
    if automatic or source is None:
        _name(settings, hydra, sweep)
        return order
    origin = RunFolder(Path(str(source)).expanduser().resolve())
    if not origin.config.exists():
        raise ValueError(f"cannot resume: there is no run in {origin.path}")
    keys = [key for key in _keys(hydra.overrides.task) if key not in ("resume", "trust")]
    merged = resume.merge(origin.read_settings(), settings, keys)
    targets.check_trusted(merged, trust, list(targets.names_in(settings)))
    named = "hydra.run.dir" in _keys(hydra.overrides.hydra) and not sweep
    if named and not output.samefile(origin.path):  # the run goes on there, as a copy
        merged["logger"]["id"] = None
    else:
        output = origin.path
    return {"settings": merged, "folder": str(output), "origin": str(origin.path)}


def _obey_agent(settings: Settings, hydra: Any) -> None:
    """Be the run that `wandb agent` has asked for, also when it is resumed without the agent."""
    if hydra.mode == RunMode.MULTIRUN:
        raise ValueError("wandb agent starts one run at a time; take -m out of the sweep's command")
    if isinstance(logger := settings["logger"], dict):
        logger["mode"] = logger.get("mode") or os.environ.get("WANDB_MODE") or "online"
        for key, name in ("id", "RUN_ID"), ("project", "PROJECT"), ("entity", "ENTITY"):
            logger[key] = os.environ.get(f"WANDB_{name}")


def _is_single(trainer: Settings) -> bool:
    devices = trainer.get("devices", 1)
    one = len(devices) == 1 if isinstance(devices, list) else str(devices) == "1"
    return one and trainer.get("num_nodes", 1) == 1


def _requeues(hydra: Any) -> bool:
    return bool(hydra.mode == RunMode.MULTIRUN and "submitit" in hydra.launcher._target_)


def _first_rank() -> bool:
    from lightning_fabric.utilities.rank_zero import rank_zero_only

    return not getattr(rank_zero_only, "rank", 0)


def _keys(overrides: list[str]) -> list[str]:
    return [override.partition("=")[0].lstrip("+~") for override in overrides]


def _name(settings: Settings, hydra: Any, sweep: bool) -> None:
    """Give a new run its wandb name and group."""
    logger, name = settings["logger"], f"{settings['data']['name']}-{settings['optimizer']['name']}"
    if isinstance(logger, dict):
        group = "/".join(Path(hydra.sweep.dir).parts[-2:]) if sweep else settings["experiment"]
        logger["group"] = logger.get("group") or group
        logger["name"] = logger.get("name") or (f"{name}-{hydra.job.num}" if sweep else name)
