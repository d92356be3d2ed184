"""Which settings a resumed run takes, and which it may not change."""

import copy
from collections.abc import Iterable

from twinstep.config.sections import defaults
from twinstep.config.settings import Settings, leaves

GROUPS = ("model", "data", "optimizer", "trainer")

# Settings that leave the steps taken so far as they are.
_FREE = (
    "steps", "objective", "experiment", "eval", "logger", "checkpoint", "callbacks", "loggers",
    "trainer", "data.root", "data.path", "data.workers", "data.dataset.root",
    "data.dataset.download", "model.log_every", "model.logs_per_decade", "optimizer.fits",
    # The table's digest guards these.
    "data.inputs", "data.time", "data.missing", "data.decimal", "data.sheet",
)  # fmt: skip
_FIXED = (
    "trainer.precision", "trainer.accumulate_grad_batches", "trainer.gradient_clip_val",
    "trainer.gradient_clip_algorithm", "trainer.sync_batchnorm",
)  # fmt: skip


def choices(stored: Settings) -> dict[str, str]:
    """The option of each config group that the run was made from."""
    return {group: stored[group]["name"] for group in GROUPS}


def merge(stored: Settings, composed: Settings, typed_keys: Iterable[str]) -> Settings:
    """The run's own settings, with what the command line sets or deletes."""
    merged = copy.deepcopy(stored)
    for key in typed_keys:
        *parents, last = key.split(".")
        source, destination = composed, merged
        for parent in parents:
            if not isinstance(destination.get(parent), dict):
                destination[parent] = {}
            source, destination = source.get(parent, {}), destination[parent]
        if last not in source:
            destination.pop(last, None)
        elif key in ("callbacks", "loggers"):  # those that the run has stay
            destination[last] |= source[last]
        elif not (key in GROUPS and source[key]["name"] == stored[key]["name"]):
            destination[last] = source[last]
    return merged


def refuse_contradictions(stored: Settings, wanted: Settings) -> None:
    # A run that is older than a setting has had its default.
    usual = dict(leaves({group: defaults(group, wanted[group]) for group in GROUPS[:3]}))
    before, after = usual | dict(leaves(stored)), usual | dict(leaves(wanted))
    changed = [
        key
        for key in before | after
        if before.get(key) != after.get(key)
        and (key in _FIXED or not any(f"{key}.".startswith(f"{free}.") for free in _FREE))
    ]
    # Another option of a group changes many keys; its name says it all.
    names = [key for key in changed if key.removesuffix(".name") in GROUPS]
    if changed:
        told = (
            f"{key.removesuffix('.name')}={after.get(key)} (the run has {before.get(key)})"
            for key in names or changed
        )
        raise ValueError(f"cannot resume with {', '.join(told)}. Start a new run to change that.")
