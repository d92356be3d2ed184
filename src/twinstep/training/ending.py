"""What a run prints when it ends."""

from typing import Any

from twinstep.training.folder import RunFolder


def describe(summary: dict[str, Any], results: dict[str, Any], folder: RunFolder, hint: str) -> str:
    """`results` are the summary's own numbers, and `hint` tells how to see the wandb run."""
    status, lines = summary["status"], {}
    for key, value in results.items():
        if isinstance(value, float | int | str):
            lines[key] = f"{value:.6g}" if isinstance(value, float) else str(value)
    lines["run folder"] = str(folder.path)
    if status != "finished":
        lines["checkpoint"] = f"step {summary['checkpoint_step']:,}"
    if status == "interrupted":
        lines["to go on"] = f"resume={folder.path}"
    if hint:
        lines["wandb"] = hint
    width = max(map(len, lines))
    head = f"{status} at step {summary['steps']:,} ({summary['train_seconds']:.3g} s of training)"
    return "\n".join([head, *(f"  {key:{width}}  {value}" for key, value in lines.items())])
