"""Inception Score, FID and KID, by torchmetrics, from one pass of a classifier."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torchmetrics.image import FrechetInceptionDistance, InceptionScore, KernelInceptionDistance

from twinstep import devices
from twinstep.checks import one_of, require_memory, whole
from twinstep.data.image_sets import Digits
from twinstep.data.images import Images
from twinstep.gan.classifier import Classifier, DigitClassifier

METRICS = ("score", "fid", "kid")

_GPU_BATCH = 256
_KID_SUBSET = 1000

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
        for metric in self.metrics:
            one_of("metrics", metric, METRICS)


class Scorer:
    """Scores images against `data`. Under DDP every rank must call it, and judges its share."""

    def __init__(self, options: ScoreOptions, data: Images) -> None:
        self._options, self._data = options, data
        self.classifier = _classifier(options.weights, data)
        require_memory(f"eval.samples={options.samples}", self.memory)
        self._real: Tensor | None = None
        prefix, score = self.classifier.prefix, self.classifier.score_name
        self.names = {"score": score, "fid": f"{prefix}fid", "kid": f"{prefix}kid"}
        self.columns = [self.names[metric] for metric in options.metrics]
        self.columns += [f"{score}_std", "score_samples", "score_weights"]

    @property
    def memory(self) -> int:
        """The most bytes that the scores take on the host, beside the classifier and a batch."""
        samples, metrics, width = (
            self._options.samples,
            self._options.metrics,
            self.classifier.num_features,
        )
        logits, features = (
            samples * self.classifier.num_classes,
            (samples + self.real_count) * width,
        )
        subset = min(self.real_count, _KID_SUBSET)
        kept = logits * ("score" in metrics) + features * self._needs_features
        # What torchmetrics' formulas hold at their peaks, in float64 numbers.
        working = {
            "score": int((4 + 2 / self._options.splits) * logits),
            "fid": 9 * width**2,
            "kid": features + 2 * subset * width + 4 * subset**2,
        }
        return 8 * (kept + max((working[metric] for metric in metrics), default=0))

    @property
    def _needs_features(self) -> bool:
        return bool({"fid", "kid"} & set(self._options.metrics))

    def batch_size(self, device: torch.device) -> int:
        """As large as is fast, within half of the free memory. The ranks agree on it."""
        fastest = self.classifier.cpu_batch if device.type == "cpu" else _GPU_BATCH
        fitting = devices.free_memory(device) // (2 * self.classifier.image_bytes)
        return max(-devices.most_of_ranks(-min(fastest, fitting))[0], 1)

    def __call__(
        self, source: Source, device: torch.device, poll: Callable[[], object] = lambda: None
    ) -> Scores:
        """Score the first `samples` images of `source`. `poll` may raise, to give up."""
        options, names = self._options, self.names
        self.classifier.to(device)
        features, logits = self._judge(
            source, options.samples, device, poll, "score" in options.metrics
        )
        if self._real is None and self._needs_features:
            self._real = self._judge(self.real_images, self.real_count, device, poll, False)[0]
        scores: Scores = {}
        # torchmetrics draws from torch's global generator, and warns of memory on every use.
        with torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):
            torch.default_generator.manual_seed(0)
            if "score" in options.metrics:
                inception = InceptionScore(
                    nn.Identity(), options.splits, process_group=devices.host_group()
                )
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
        given, group = nn.Identity(), devices.host_group()
        given.num_features = self.classifier.num_features  # type: ignore[assignment]
        metric = (
            FrechetInceptionDistance(given, process_group=group)
            if name == "fid"
            else KernelInceptionDistance(
                given,
                subsets=20,
                subset_size=min(self.real_count, _KID_SUBSET),
                process_group=group,
            )
        )
        metric.update(self._real, real=True)
        metric.update(features, real=False)
        value = metric.compute()
        return float(value[0] if isinstance(value, tuple) else value)

    @torch.no_grad()
    def _judge(
        self,
        source: Source,
        count: int,
        device: torch.device,
        poll: Callable[[], object],
        logits: bool,
    ) -> list[Tensor]:
        """Features and logits of this rank's share of `count` images, in float64 on the CPU.

        Those that no metric needs are left empty.
        """
        rank, ranks = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
        first, last = count * rank // ranks, count * (rank + 1) // ranks
        batch, kept = self.batch_size(device), [torch.empty(0), torch.empty(0)]
        # Every rank makes the same number of rounds, since `poll` may be a collective call.
        for start in range(first, first - (-count // ranks), batch):
            poll()
            if start >= last:
                continue
            images = source(start, min(start + batch, last)).to(device)
            with torch.autocast(device.type, enabled=self._options.half):
                outputs = self.classifier(images)
            for i in compress(range(2), (self._needs_features, logits)):
                if start == first:
                    kept[i] = torch.empty(last - first, outputs[i].shape[1], dtype=torch.float64)
                kept[i][start - first : start - first + batch] = outputs[i].cpu()
        return kept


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
