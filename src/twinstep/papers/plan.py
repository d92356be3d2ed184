"""The jobs of a reproduction, from the presets in conf/experiment."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

from hydra import compose, initialize_config_dir
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from twinstep.config.settings import Settings
from twinstep.training import command
from twinstep.training.launch import resolve

PROFILES = {"default": None, "small": "cifar10_small", "paper": "cifar10_paper"}

# The slow ones come first, so that the workers finish together.
GAN_PRESETS = ("digits", "digits_tuned")
PRESETS = (
    "gain_map", "figure1", "causes", "usual_adam", "theorem1", "outliers", "bilinear", "envelope",
    "noise_size", "jumps", "drift", "acceleration", "gain_limits", "nlms_steps",
)  # fmt: skip
_CIFAR_RUNS = {
    "adam3": ["optimizer=adam3"],
    "oadagrad-tuned": ["optimizer=oadagrad", "optimizer.lr=1e-2"],
    "oadagrad": ["optimizer=oadagrad"],
}


@dataclass(frozen=True)
class Planned:
    experiment: str
    name: str  # of its folder, inside the experiment's
    settings: Settings


def plan(profile: str, gan_overrides: Sequence[str] = ()) -> list[Planned]:
    """Every job of a profile. The overrides are for its largest GAN; those of `logger`, for all."""
    logging = [override for override in gan_overrides if override.startswith("logger.")]
    jobs = []
    if cifar := PROFILES[profile]:
        threads = ["trainer.threads=1"] if profile == "small" else []
        for name, overrides in _CIFAR_RUNS.items():
            jobs += preset_jobs(cifar, [*overrides, *threads, *gan_overrides], name)
    for preset in GAN_PRESETS:
        # With CIFAR-10 in the profile, sizes and the like are meant for it alone.
        jobs += preset_jobs(preset, logging if cifar else gan_overrides)
    for preset in PRESETS:
        jobs += preset_jobs(preset, logging)
    return jobs


def preset_jobs(preset: str, overrides: Sequence[str] = (), name: str = "") -> list[Planned]:
    """The jobs that `train.py experiment=PRESET OVERRIDES` runs; their names start with `name`."""
    swept = _compose([f"experiment={preset}"], hydra=True).hydra.sweeper.params or {}
    lines = {key: f"{key}={values}" for key, values in swept.items()}
    parser = OverridesParser.create()
    try:
        given = parser.parse_overrides(list(overrides))
    except HydraException as error:
        raise ValueError(
            f"an override has the form key=value: {str(error).splitlines()[0]}"
        ) from error
    lines |= {str(override.key_or_group): str(override.input_line) for override in given}
    parsed = parser.parse_overrides(list(lines.values()))
    (combinations,) = BasicSweeper.split_arguments(parsed, None)
    naming = [o.is_sweep_override() or o.key_or_group in swept for o in parsed]
    return [
        _job(preset, _name([name, *compress(chosen, naming)]), chosen) for chosen in combinations
    ]


def _name(overrides: list[str]) -> str:
    """`optimizer=adam3 data.noise=biased` gives adam3_noise-biased, which needs no quoting."""
    parts = (re.sub(r"^(optimizer|data)=|^[\w.]*\.(?=\w+=)", "", part) for part in overrides)
    return "_".join(re.sub(r"[^\w.]+", "-", part).strip("-") for part in parts if part) or "run"


def _job(experiment: str, name: str, overrides: Sequence[str]) -> Planned:
    settings = resolve(_compose([f"experiment={experiment}", *overrides]), experiment)
    del settings["resume"]
    logger = settings["logger"]
    logger["group"] = logger["group"] or experiment
    logger["name"] = logger["name"] or f"{experiment}/{name}"
    return Planned(experiment, name, settings)


def _compose(overrides: list[str], hydra: bool = False) -> DictConfig:
    try:
        with initialize_config_dir(str(command.CONF), version_base="1.3"):
            return compose("train", overrides, return_hydra_config=hydra)
    except (HydraException, OmegaConfBaseException) as error:
        raise ValueError(command.explain(error)) from error
