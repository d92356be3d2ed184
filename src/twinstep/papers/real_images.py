"""The score of the training images, which the figures show beside the generators'."""

import json
from collections.abc import Callable
from pathlib import Path

from twinstep import devices
from twinstep.config.settings import Settings
from twinstep.gan.pictures import grid
from twinstep.gan.scoring import ScoreOptions, Scorer
from twinstep.report.reading import REAL_SCORES
from twinstep.storage.atomic import replacing
from twinstep.training.assemble import make_data


def score_real_images(settings: Settings, folder: Path, poll: Callable[[], object]) -> None:
    """Score them as that job scores its samples, unless `folder` holds that score."""
    path = folder / REAL_SCORES
    protocol = {f"eval.{key}": settings["eval"][key] for key in ("samples", "splits", "weights")}
    protocol["data.name"] = settings["data"]["name"]
    if path.exists() and json.loads(path.read_bytes())["protocol"] == protocol:
        return
    data = make_data(settings)
    samples = min(settings["eval"]["samples"], len(data))
    options = ScoreOptions(**settings["eval"] | {"samples": samples, "metrics": ("score",)})
    scorer = Scorer(options, data)
    scores = scorer(scorer.real_images, devices.best(settings["trainer"]["accelerator"]), poll)
    with replacing(path.with_suffix(".png")) as file:
        grid(scorer.real_images(0, min(samples, 64))).save(file, "PNG")
    with replacing(path) as file:
        file.write(json.dumps({"protocol": protocol, "scores": scores}, indent=2).encode())
