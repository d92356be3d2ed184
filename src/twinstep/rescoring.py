"""Scoring a stored run."""

from collections.abc import Collection, Sequence
from functools import partial, reduce
from pathlib import Path

import yaml
from tqdm import tqdm

from twinstep import devices
from twinstep.config import sections
from twinstep.config.settings import Settings
from twinstep.config.targets import check_trusted
from twinstep.gan.scoring import ScoreOptions, Scorer
from twinstep.sampling import generator_in
from twinstep.storage.checkpoints import load_checkpoint
from twinstep.training.assemble import make_data

_DATA_KEYS = ("data.root", "data.path", "data.dataset.root")
_SAMPLES = 2000  # for a run that trained without scoring


def evaluate(path: Path, overrides: Sequence[str], trust: Collection[str]) -> Settings:
    checkpoint = load_checkpoint(path)
    if "eval" not in (settings := checkpoint.get("settings", {})):
        raise ValueError("only GANs on images that train.py has trained are scored")
    settings["eval"]["samples"] = settings["eval"]["samples"] or _SAMPLES
    for override in overrides:
        _apply(override, settings)
    scoring = sections.options("eval", settings["eval"], ScoreOptions)
    if not scoring.samples:
        raise ValueError("eval.samples must be above 0")
    check_trusted(settings["data"], trust)
    sampler = generator_in(checkpoint, scoring.iterate, trust)
    scorer = Scorer(scoring, make_data(settings))
    device = devices.best()
    if device.type == "mps":
        sampler.float()
    source = partial(sampler.to(device).images, seed=settings["seed"], as_trained=True)
    with tqdm(desc="scoring", unit="batch", delay=2, disable=None) as bar:
        scores = scorer(source, device, bar.update)
    return {"step": checkpoint["iteration"], "iterate": scoring.iterate, **scores}


def _apply(override: str, settings: Settings) -> None:
    key, _, text = override.partition("=")
    if "=" not in override or not (key.startswith("eval.") or key in _DATA_KEYS):
        raise ValueError(f"expected eval.KEY=VALUE or {', '.join(_DATA_KEYS)}, got {override!r}")
    *parents, name = key.split(".")
    section = reduce(lambda values, parent: values.setdefault(parent, {}), parents, settings)
    try:
        section[name] = text if key in _DATA_KEYS else yaml.safe_load(text)
    except yaml.YAMLError:
        raise ValueError(f"{key} cannot be {text!r}") from None
