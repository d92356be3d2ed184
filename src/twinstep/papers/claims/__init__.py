"""The report's sections, in the page's order. To add one, write its module and list it here."""

from dataclasses import replace

from twinstep.papers.claims import (
    contest,
    control,
    game,
    gans,
    stationarity,
    tuner_gains,
    tuner_paths,
    tuner_theorems,
    tuner_uses,
)
from twinstep.report.groups import Group

# Settings that make a run something other than the papers' methods on the papers' problems.
_CHANGES = (
    "scheduler.", "optimizer.critic_lr", "trainer.gradient_clip_val", "model.classes",
    "trainer.accumulate_grad_batches",
)  # fmt: skip


def _as_published(group: Group) -> bool:
    changed = any(value for key, value in group.settings.items() if key.startswith(_CHANGES))
    named = (
        v
        for k, v in group.settings.items()
        if k.endswith("_target_") and k.startswith(("model", "data", "optimizer"))
    )
    stopped = any(run.summary.get("stopped_early") for run in group.runs)
    return not (changed or stopped) and all(str(name).startswith("twinstep.") for name in named)


SECTIONS = tuple(
    replace(module.SECTION, admits=_as_published)
    for module in (
        game, stationarity, gans, tuner_theorems, tuner_paths, tuner_uses, tuner_gains, control,
        contest,
    )
)  # fmt: skip
