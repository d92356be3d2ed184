"""The commands of a reproduction: the presets in conf/experiment."""

from collections.abc import Sequence
from pathlib import Path

from twinstep.papers.workers import Work

PROFILES = {"default": None, "small": "cifar10_small", "paper": "cifar10_paper"}

# The slow ones come first, so that the workers finish together.
GAN_PRESETS = ("digits", "digits_tuned")
PRESETS = (
    "gain_map", "figure1", "causes", "usual_adam", "theorem1", "outliers", "bilinear", "envelope",
    "noise_size", "jumps", "drift", "acceleration", "gain_limits", "nlms_steps",
)  # fmt: skip
_BEST_RATE = "optimizer.lr='${tuned.best_lr.${optimizer.name}}'"
_CIFAR_ARMS = {
    "adam3": ["optimizer=adam3"],
    "oadagrad": ["optimizer=oadagrad"],
    "adam3-best": ["optimizer=adam3", _BEST_RATE],
    "oadagrad-best": ["optimizer=oadagrad", _BEST_RATE],
}
_FOR_THE_SPREAD = ["seed=1,2", "steps=${eval.every}"]


def plan(profile: str, root: Path, gan_overrides: Sequence[str] = ()) -> list[Work]:
    """A profile's commands. The overrides are for its largest GAN; those of `logger`, for all."""
    logging = [override for override in gan_overrides if override.startswith("logger.")]
    works: list[Work] = []
    if cifar := PROFILES[profile]:
        own_seeds = any(word.startswith(("seed=", "steps=")) for word in gan_overrides)
        for more in [[]] if own_seeds else [[], _FOR_THE_SPREAD]:
            for name, arm in _CIFAR_ARMS.items():
                work = preset(cifar, root, [*arm, *gan_overrides, *more], name, profile == "paper")
                works.append(work._replace(scores_real=not works))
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
