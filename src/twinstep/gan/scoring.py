"""Inception Score, FID and KID, by torchmetrics, from one pass of a classifier."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torchmetrics.image import FrechetInceptionDistance, InceptionScore, KernelInceptionDistance

from twinstep.checks import one_of, require_memory, whole
from twinstep.data.image_sets import Digits
from twinstep.data.images import Images
from twinstep.gan.classifier import Classifier, DigitClassifier

METRICS = ("score", "fid", "kid")

Source = Callable[[int, int], Tensor]  # (start, stop) -> uint8 images
Scores = dict[str, float | int | str]


@dataclass
class ScoreOptions:
    """The `eval` section.

    Args:
        every: Steps between scores and sample grids. The last step has both too.
        samples: Images for each score; 0 turns scoring off.
        splits: The score is the mean over this many parts of the samples.
        weights: "tf2015", "torchvision" or a file. Digits have a classifier of their own.
        metrics: Any of "score", "fid" and "kid".
        iterate: The generator to judge: its weights "z", ADAM³'s "x", or the "average".
        half: Run the classifier in 16 bits: float16 on CUDA, bfloat16 on a CPU.
    """

    every: int = 2000
    samples: int = 50_000
    splits: int = 10
    weights: str = "tf2015"
    metrics: tuple[str, ...] = ("score",)
    iterate: str = "z"
    half: bool = False

    def __post_init__(self) -> None:
        whole("every", self.every)
        if 0 < whole("samples", self.samples, 0) < 2 * whole("splits", self.splits):
            raise ValueError(f"samples must be 0, or at least twice eval.splits={self.splits}")
        require_memory(f"samples={self.samples}", 64_000 * self.samples)
        for metric in self.metrics:
            one_of("metrics", metric, METRICS)


class Scorer:
    """Scores images against `data`. Under DDP every rank must call it, and judges its share."""

    def __init__(self, options: ScoreOptions, data: Images) -> None:
        self._options, self._data = options, data
        self.classifier = _classifier(options.weights, data)
        self._real: Tensor | None = None
        prefix, score = self.classifier.prefix, self.classifier.score_name
        self.names = {"score": score, "fid": f"{prefix}fid", "kid": f"{prefix}kid"}
        self.columns = [self.names[metric] for metric in options.metrics]
        self.columns += [f"{score}_std", "score_samples", "score_weights"]

    def __call__(
        self, source: Source, device: torch.device, poll: Callable[[], object] = lambda: None
    ) -> Scores:
        """Score the first `samples` images of `source`. `poll` may raise, to give up."""
        options, names = self._options, self.names
        self.classifier.to(device)
        features, logits = self._judge(source, options.samples, device, poll)
        if self._real is None and {"fid", "kid"} & set(options.metrics):
            self._real = self._judge(self.real_images, self.real_count, device, poll)[0]
        scores: Scores = {}
        # torchmetrics draws from torch's global generator, and warns of memory on every use.
        with torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):
            torch.default_generator.manual_seed(0)
            if "score" in options.metrics:
                inception = InceptionScore(nn.Identity(), options.splits)
                inception.update(logits)
                mean, spread = inception.compute()
                scores[names["score"]] = mean.item()
                if options.splits > 1:
                    scores[f"{names['score']}_std"] = spread.item()
            for name in sorted({"fid", "kid"} & set(options.metrics)):
                scores[names[name]] = self._distance(name, features)
        return scores | {"score_samples": options.samples, "score_weights": self.classifier.weights}

    @property
    def real_count(self) -> int:
        """How many real images FID and KID compare with: as many as the samples, or all."""
        return min(self._options.samples, len(self._data))

    def real_images(self, start: int, stop: int) -> Tensor:
        """Real images, spread evenly over the set in case it is sorted."""
        return self._data.take(np.arange(start, stop) * len(self._data) // self.real_count)

    def _distance(self, name: str, features: Tensor) -> float:
        assert self._real is not None
        given = nn.Identity()
        given.num_features = self.classifier.num_features  # type: ignore[assignment]
        metric = (
            FrechetInceptionDistance(given)
            if name == "fid"
            else KernelInceptionDistance(given, subsets=20, subset_size=min(self.real_count, 1000))
        ).to(features.device)
        metric.update(self._real, real=True)
        metric.update(features, real=False)
        value = metric.compute()
        return float(value[0] if isinstance(value, tuple) else value)

    @torch.no_grad()
    def _judge(
        self, source: Source, count: int, device: torch.device, poll: Callable[[], object]
    ) -> tuple[Tensor, Tensor]:
        """Features and logits of this rank's share of `count` images, in float64."""
        rank, ranks = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
        first, last = count * rank // ranks, count * (rank + 1) // ranks
        batch = 8 if device.type == "cpu" and self.classifier.num_features > 64 else 256
        parts = []
        # Every rank makes the same number of rounds, since `poll` may be a collective call.
        for start in range(first, first - (-count // ranks), batch):
            poll()
            if start < last:
                images = source(start, min(start + batch, last)).to(device)
                with torch.autocast(device.type, enabled=self._options.half):
                    parts.append(self.classifier(images))
        features, logits = (torch.cat(part).double() for part in zip(*parts, strict=True))
        return features, logits


def _classifier(weights: str, data: Images) -> Classifier:
    if isinstance(data, Digits):
        return DigitClassifier(data)
    if data.shape[0] not in (1, 3):
        raise ValueError(
            f"Inception scores grey or RGB images, and these have {data.shape[0]} channels. Set "
            "eval.samples=0."
        )
    from twinstep.gan.inception import Inception  # torchvision takes seconds to import

    return Inception(weights, data.root)
