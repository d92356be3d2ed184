"""The version of what a run stores, and the migrations from earlier ones."""

from pathlib import Path
from typing import Any

from twinstep.config.settings import Settings

FORMAT_VERSION = 1  # of run folders and checkpoints

_MOVED = {
    "twinstep.models.gain_map.GainMap": "twinstep.papers.probes.gain_map.GainMap",
    "twinstep.models.tuner_probe.TunerProbe": "twinstep.papers.probes.tuner.TunerProbe",
}


def check_format(stored: Any, source: Path) -> None:
    version = stored.get("format_version") if isinstance(stored, dict) else None
    if not isinstance(version, int):
        raise ValueError(f"{source} was not written by twinstep: it has no format version")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{source} has format version {version}, and this twinstep reads up to "
            f"{FORMAT_VERSION}. Upgrade twinstep."
        )


def migrate_settings(settings: Settings) -> None:
    if (target := settings["model"].get("_target_")) in _MOVED:
        settings["model"]["_target_"] = _MOVED[target]
