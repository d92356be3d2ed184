"""The `callbacks` and `loggers` sections: what the user adds to a run."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
from lightning_fabric.utilities.exceptions import MisconfigurationException
from pytorch_lightning.loggers import Logger
from torch.optim.lr_scheduler import ReduceLROnPlateau

from twinstep.config import sections
from twinstep.config.settings import Settings
from twinstep.config.targets import names_in
from twinstep.models.task import Task
from twinstep.training.objectives import is_maximised

_LIBRARIES = ("twinstep.", "torch.", "pytorch_lightning.")  # no other metric is expected of these


def watch(
    settings: Settings, task: Task, scores: list[str], folder: Path
) -> tuple[str, list[pl.Callback]]:
    """The objective, which a sweep tunes, and the user's callbacks. `task` learns of both."""
    logged = [*task.columns, *scores]
    objective = str(settings["objective"] or [*scores, task.objective][0])
    own_code = any(not name.startswith(_LIBRARIES) for name in names_in(settings))
    if objective not in (known := dict.fromkeys([*logged, task.objective])) and not own_code:
        raise ValueError(f"objective must be one of {', '.join(known)}, got {objective!r}")
    only_at_the_end = objective == task.objective and objective not in logged
    monitor = task.monitor = logged[0] if only_at_the_end else objective
    scheduler, mode = settings["scheduler"], _mode(monitor)
    on_plateau = scheduler and sections.target("scheduler", scheduler) is ReduceLROnPlateau
    if on_plateau and scheduler.get("mode", "min") != mode:
        raise ValueError(f"the scheduler watches {monitor}, so it needs +scheduler.mode={mode}")
    own_model = not type(task).__module__.startswith("twinstep.")
    task.watched = bool(settings["callbacks"] or scheduler or own_model)
    return objective, _callbacks(settings["callbacks"], folder, monitor, [] if own_code else logged)


def _mode(metric: str) -> str:
    return "max" if is_maximised(metric) else "min"


def _callbacks(
    section: Any, folder: Path, monitor: str, metrics: Collection[str]
) -> list[pl.Callback]:
    """A null `monitor` is the run's own, a null `mode` that metric's direction, and a null
    `dirpath` the run's checkpoints. `metrics` are all that the run logs, if that is known."""
    made = []
    for key, values in _entries("callbacks", section).items():
        watched = values.get("monitor") or monitor
        usual = {
            "monitor": watched,
            "mode": _mode(str(watched)),
            "dirpath": str(folder / "checkpoints"),
        }
        blanks = {name: value for name, value in usual.items() if values.get(name, "") is None}
        made.append(_make(key, values | blanks, pl.Callback))
        if metrics and getattr(made[-1], "monitor", None) not in (None, *metrics):
            raise ValueError(f"{key}.monitor must be one of {', '.join(metrics)}, got {watched!r}")
    return made


def make_loggers(section: Any, folder: Path) -> list[Logger]:
    """One that names `save_dir` and is given none gets the run's folder."""
    entries = _entries("loggers", section).items()
    return [_make(key, values, Logger, save_dir=str(folder)) for key, values in entries]


def _entries(name: str, section: Any) -> dict[str, Settings]:
    """An entry that is null has been turned off."""
    entries = {f"{name}.{key}": values for key, values in sections.group(name, section).items()}
    return {k: sections.group(k, values) for k, values in entries.items() if values is not None}


def _make(key: str, values: Settings, base: type, **context: Any) -> Any:
    sections.target(key, values, base)
    try:
        return sections.build(key, values, **context)
    except MisconfigurationException as error:
        raise ValueError(f"{key}: {error}") from error
    except ModuleNotFoundError as error:
        if error.name:  # Lightning raises one without a name for an optional library
            raise
        raise ValueError(f"{key}: {error}") from error
