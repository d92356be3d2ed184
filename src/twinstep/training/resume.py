"""Which settings a resumed run takes, and which it may not change."""

import copy
from collections.abc import Iterable

from twinstep.config.settings import Settings, leaves

GROUPS = ("model", "data", "optimizer", "trainer")

# Settings that leave the steps taken so far as they are.
_FREE = (
    "steps", "objective", "experiment", "eval", "logger", "checkpoint", "data.root", "data.path",
    "model.log_every", "model.logs_per_decade", "trainer.name", "trainer.accelerator",
    "trainer.devices", "trainer.num_nodes", "trainer.threads",
)  # fmt: skip
_TRUSTED = ("twinstep.", "torch.optim.")


def choices(stored: Settings) -> dict[str, str]:
    """The option of each config group that the run was made from."""
    return {group: stored[group]["name"] for group in GROUPS}


def merge(stored: Settings, composed: Settings, typed_keys: Iterable[str]) -> Settings:
    """The run's own settings, with what the command line sets."""
    merged = copy.deepcopy(stored)
    for key in typed_keys:
        *parents, last = key.split(".")
        source, destination = composed, merged
        for parent in parents:
            source, destination = source[parent], destination.setdefault(parent, {})
        same_option = key in GROUPS and source[key]["name"] == stored[key]["name"]
        if last in source and not same_option:
            destination[last] = source[last]
    for group in GROUPS[:3]:
        name = merged[group]["_target_"]
        if not str(name).startswith(_TRUSTED) and name != composed[group]["_target_"]:
            raise ValueError(
                f"the run's config names the class {name}, and resuming imports nothing from "
                f"outside twinstep unasked. If you trust it, add {group}._target_={name}"
            )
    return merged


def refuse_contradictions(stored: Settings, wanted: Settings) -> None:
    before, after = dict(leaves(stored)), dict(leaves(wanted))
    changed = [
        key
        for key in before | after
        if before.get(key) != after.get(key)
        and not any(key == free or key.startswith(f"{free}.") for free in _FREE)
    ]
    # Another option of a group changes many keys; its name says it all.
    names = [key for key in changed if key.removesuffix(".name") in GROUPS]
    if changed:
        told = (
            f"{key.removesuffix('.name')}={after.get(key)} (the run has {before.get(key)})"
            for key in names or changed
        )
        raise ValueError(f"cannot resume with {', '.join(told)}. Start a new run to change that.")
