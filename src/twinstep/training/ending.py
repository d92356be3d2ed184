"""What a run prints when it ends."""

import shlex
from typing import Any

from twinstep.config import targets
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
        lines["to go on"] = _to_go_on(folder)
    if hint:
        lines["wandb"] = hint
    width = max(map(len, lines))
    head = f"{status} at step {summary['steps']:,} ({summary['train_seconds']:.3g} s of training)"
    return "\n".join([head, *(f"  {key:{width}}  {value}" for key, value in lines.items())])


def _to_go_on(folder: RunFolder) -> str:
    """The arguments that resume the run, for a shell."""
    foreign = set()
    for name in targets.names_in(folder.read_settings()):
        try:
            targets.locate_trusted(name, ())
        except targets.Untrusted:
            home = str(getattr(targets.locate("_target_", name), "__module__", name))
            foreign |= {name.partition(".")[0], home.partition(".")[0]}
    trust = [f"trust=[{','.join(sorted(foreign))}]"] if foreign else []
    return shlex.join([f"resume={folder.path}", *trust])
