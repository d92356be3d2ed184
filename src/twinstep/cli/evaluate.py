"""`twinstep-eval`: score a stored run."""

import argparse
import json
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import yaml

from twinstep.config import sections
from twinstep.config.settings import Settings
from twinstep.training.errors import reported
from twinstep.training.folder import RunFolder

_DATA_KEYS = ("data.root", "data.path")
_SAMPLES = 2000  # for a run that trained without scoring


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "twinstep-eval",
        description="Score a stored run's generator, by default as the run itself did.",
        epilog="Example: twinstep-eval RUN eval.samples=5000 'eval.metrics=[score,fid,kid]'",
    )
    parser.add_argument("run", metavar="RUN", help="the run's folder")
    parser.add_argument(
        "overrides", nargs="*", metavar="KEY=VALUE", help=f"eval.*, {' or '.join(_DATA_KEYS)}"
    )
    options = parser.parse_args(arguments)
    with reported():
        folder = RunFolder(options.run)
        line = json.dumps(evaluate(folder, options.overrides))
        print(line)
        with suppress(OSError), (folder.path / "scores.jsonl").open("a") as log:  # may be read-only
            print(line, file=log)


def evaluate(folder: RunFolder, overrides: Sequence[str]) -> Settings:
    import torch
    from tqdm import tqdm

    from twinstep.data.image_sets import ImageSet
    from twinstep.gan.scoring import ScoreOptions, Scorer
    from twinstep.sampling import generator_in
    from twinstep.storage.checkpoints import load_checkpoint
    from twinstep.training.assemble import options

    checkpoint = load_checkpoint(folder.checkpoint)
    settings = checkpoint["settings"]
    if "eval" not in settings:
        raise ValueError(
            f"only GANs on images are scored; the run has data={settings['data']['name']}"
        )
    settings["eval"]["samples"] = settings["eval"]["samples"] or _SAMPLES
    for override in overrides:
        _apply(override, settings)
    scoring = sections.build("eval", settings["eval"], ScoreOptions)
    if not scoring.samples:
        raise ValueError("eval.samples must be above 0")
    sampler = generator_in(checkpoint, scoring.iterate)
    if not str(settings["data"]["_target_"]).startswith("twinstep.data."):
        raise ValueError(f"the run's data, {settings['data']['_target_']}, are not twinstep's own")
    kind = sections.target("data", settings["data"], ImageSet)
    scorer = Scorer(scoring, sections.build("data", options(settings["data"]), kind, seed=0))
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    source = partial(sampler.to(device).images, seed=settings["seed"])
    with tqdm(desc="scoring", unit="batch", delay=2, disable=None) as bar:
        scores = scorer(source, device, bar.update)
    return {"step": checkpoint["iteration"], "iterate": scoring.iterate, **scores}


def _apply(override: str, settings: Settings) -> None:
    key, _, text = override.partition("=")
    if "=" not in override or not (key.startswith("eval.") or key in _DATA_KEYS):
        raise ValueError(f"expected eval.KEY=VALUE, {' or '.join(_DATA_KEYS)}, got {override!r}")
    section, _, name = key.partition(".")
    try:
        settings[section][name] = text if key in _DATA_KEYS else yaml.safe_load(text)
    except yaml.YAMLError:
        raise ValueError(f"{key} cannot be {text!r}") from None


if __name__ == "__main__":
    main()
