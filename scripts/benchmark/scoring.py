"""The Inception Score, under random weights in the layout of `tf2015`, which take the same time."""

import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from timing import Row, race, versus
from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3
from torchmetrics.image import InceptionScore
from torchmetrics.image.fid import NoTrainInceptionV3

from twinstep.data.image_sets import ImageSet
from twinstep.gan.scoring import ScoreOptions, Scorer


def random_weights(path: Path) -> None:
    torch.manual_seed(0)
    with (
        mock.patch.object(FeatureExtractorInceptionV3, "load_state_dict"),
        mock.patch("torch.load"),
    ):
        network = FeatureExtractorInceptionV3("random", ["2048"], "nothing")
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv2d | torch.nn.Linear):
            torch.nn.init.kaiming_normal_(layer.weight)
    network.fc.weight.data *= 20  # or every image gets the same classes, and any score is 1
    torch.save(network.state_dict(), path)


def scoring(path: Path, count: int, device: torch.device, half: bool, target: float) -> Row:
    rng = np.random.default_rng(0)
    pixels = (rng.random((count, 32, 32, 3)) * rng.uniform(0, 255, (count, 1, 1, 3))).astype(
        np.uint8
    )
    data = ImageSet(pixels, 0, 2, None)
    scorer = Scorer(ScoreOptions(samples=count, splits=1, weights=str(path), half=half), data)
    network = NoTrainInceptionV3(
        "inception-v3-compat", ["logits_unbiased"], str(path), antialias=False
    )
    stock, scores = InceptionScore(network, splits=1).to(device), {}

    def ours() -> None:
        scores["ours"] = scorer(scorer.real_images, device)["inception_score"]

    def theirs(batch: int) -> None:
        stock.reset()
        for images in data.take(slice(None)).contiguous().split(batch):
            stock.update(images.to(device))
        scores["stock"] = stock.compute()[0].item()

    batches = (8, 32) if device.type == "cpu" else (64, 256)
    mine, *peers = race(ours, *(lambda batch=batch: theirs(batch) for batch in batches), rounds=2)
    assert scores["stock"] > 1.02 and abs(scores["ours"] / scores["stock"] - 1) < 0.005, scores
    work = f"Inception scoring, an image, {device.type}{', `eval.half=true`' * half}"
    return versus(
        work, mine, "torchmetrics, at its better batch size", min(peers), target, count
    )._replace(first=None)


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        random_weights(path := Path(folder) / "weights.pth")
        for half in False, True:
            yield scoring(path, 32, torch.device("cpu"), half, 1.5)
        if torch.cuda.is_available():
            for half in False, True:
                yield scoring(path, 5120, torch.device("cuda"), half, 3)
        else:
            yield Row("Inception scoring, one GPU", "not measured", "torchmetrics", target=3)
