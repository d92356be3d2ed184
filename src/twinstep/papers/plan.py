"""The commands of a reproduction: the presets in conf/experiment."""

from collections.abc import Sequence
from pathlib import Path

from twinstep.papers.workers import Work

PROFILES = {"default": None} | {size: f"cifar10_{size}" for size in ("small", "long", "paper")}

# The slow ones come first, so that the workers finish together.
GAN_PRESETS = ("digits", "digits_tuned")
PRESETS = (
    "gain_map", "figure1", "causes", "usual_adam", "theorem1", "outliers", "bilinear", "envelope",
    "noise_size", "jumps", "drift", "acceleration", "gain_limits", "nlms_steps", "control",
)  # fmt: skip


def plan(profile: str, root: Path, gan_overrides: Sequence[str] = ()) -> list[Work]:
    """A profile's commands, but for CIFAR-10's.

    The overrides are for the profile's largest GAN; those of `logger`, for all.
    """
    logging = [override for override in gan_overrides if override.startswith("logger.")]
    works, cifar = [], PROFILES[profile]
    for name in GAN_PRESETS:
        # With CIFAR-10 in the profile, sizes and the like are meant for it alone.
        work = preset(name, root, logging if cifar else gan_overrides)
        works.append(work._replace(scores_real=name == GAN_PRESETS[0]))
    return works + [preset(name, root, logging) for name in PRESETS]


def preset(
    experiment: str, root: Path, overrides: Sequence[str] = (), name: str = "", alone: bool = False
) -> Work:
    """`train.py -m experiment=EXPERIMENT OVERRIDES`, on one thread unless it runs `alone`."""
    words = [f"experiment={experiment}", *["trainer.threads=1"] * (not alone), *overrides]
    return Work(words, root / experiment, name, alone)
