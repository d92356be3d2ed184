"""Whether a job can carry on a stored run."""

from typing import Any

from twinstep.config.settings import Settings
from twinstep.data.source import Source
from twinstep.models.task import Task
from twinstep.storage.checkpoints import load_checkpoint
from twinstep.training.folder import RunFolder
from twinstep.training.resume import refuse_contradictions


def check_origin(
    origin: RunFolder, settings: Settings, task: Task, data: Any, ranks: int
) -> dict[str, Any] | None:
    """Refuse what would not carry the run on. Return its summary if nothing is left to do."""
    if not origin.checkpoint.exists():
        if origin.metrics.exists():  # the first checkpoint comes before this file
            raise ValueError(f"cannot resume: the checkpoint {origin.checkpoint} is missing")
        refuse_contradictions(origin.read_settings(), settings)
        return None
    checkpoint = load_checkpoint(origin.checkpoint)
    refuse_contradictions(checkpoint["settings"], settings)
    if checkpoint["ranks"] != ranks:
        raise ValueError(
            f"cannot resume with {ranks} ranks (the run has {checkpoint['ranks']}): "
            "trainer.devices × trainer.num_nodes decides each BatchNorm's batch"
        )
    if checkpoint["iteration"] > (steps := task.steps):
        raise ValueError(
            f"cannot resume with steps={steps}: the run is at step {checkpoint['iteration']}"
        )
    task.folder = origin.path
    task.check_resume(checkpoint)
    if isinstance(data, Source):
        data.check_resume(checkpoint)
    summary = origin.read_summary()
    # A run that a callback stopped goes on only if something has changed.
    alike = all(checkpoint["settings"][k] == settings[k] for k in ("steps", "callbacks", "trainer"))
    done = summary.get("status") == "finished" and (summary["steps"] == steps or alike)
    return summary if done else None
