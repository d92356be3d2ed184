"""The `callbacks` and `loggers` sections: what the user adds to a run."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
from lightning_fabric.utilities.exceptions import MisconfigurationException
from pytorch_lightning.loggers import Logger

from twinstep.config import sections
from twinstep.config.settings import Settings
from twinstep.training.objectives import is_maximised


def make_callbacks(
    section: Any, folder: Path, monitor: str, metrics: Collection[str]
) -> list[pl.Callback]:
    """A null `monitor` is the run's own, a null `mode` that metric's direction, and a null
    `dirpath` the run's checkpoints. `metrics` are all that the run logs, if that is known."""
    made = []
    for key, values in _entries("callbacks", section).items():
        watched = values.get("monitor") or monitor
        usual = {
            "monitor": watched,
            "mode": "max" if is_maximised(str(watched)) else "min",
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
