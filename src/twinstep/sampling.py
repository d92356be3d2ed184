"""The generator of a stored run."""

from collections.abc import Collection
from pathlib import Path

from twinstep.gan.sampler import Sampler
from twinstep.models import GAN
from twinstep.optim.lookahead import unwrap
from twinstep.storage.checkpoints import Checkpoint, load_checkpoint
from twinstep.training.folder import RunFolder


def load_generator(
    run: str | Path, iterate: str | None = None, trust: Collection[str] = ()
) -> Sampler:
    """The generator of a run's folder or of a checkpoint, on the CPU.

    Args:
        iterate: "z", "x" or "average"; by default the one that the run scored.
        trust: The modules that it may import, for the user's own networks.
    """
    return generator_in(load_checkpoint(locate(run)[1]), iterate, trust)


def locate(run: str | Path) -> tuple[Path, Path]:
    """The run's folder and its checkpoint, from either."""
    path = Path(run).expanduser()
    if not path.is_file():
        return path, RunFolder(path).checkpoint
    return path.parent.parent if path.parent.name == "checkpoints" else path.parent, path


def scored_iterate(checkpoint: Checkpoint) -> str:
    return str(checkpoint.get("settings", {}).get("eval", {}).get("iterate", "z"))


def generator_in(checkpoint: Checkpoint, iterate: str | None, trust: Collection[str]) -> Sampler:
    if "centred" not in checkpoint:
        raise ValueError("the run has no generator of images")
    gan, optimizer = GAN.restore(checkpoint, trust=trust), None
    if (iterate := iterate or scored_iterate(checkpoint)) == "x":
        made = gan.configure_optimizers()
        optimizer = made["optimizer"] if isinstance(made, dict) else made
        optimizer.load_state_dict(checkpoint["optimizer_states"][0])
    return gan.sampler(iterate, optimizer and unwrap(optimizer))
