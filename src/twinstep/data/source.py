"""Data as LightningDataModules whose batches depend on the seed and the model's step alone."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice, tee
from typing import Any, NamedTuple

import pytorch_lightning as pl
import torch

from twinstep.checks import whole
from twinstep.config.recipes import Remembering


class Span(NamedTuple):
    """The steps, or the samples, after number `start` and up to `stop`."""

    start: int
    stop: int


@dataclass
class Several:
    """The batches of a span of steps, which pass through Lightning's loop as one."""

    batches: list[Any]


class Epochs:
    """A loader that starts each epoch from where the model stands, and so has no state to save."""

    def __init__(self, batches: Callable[[], Iterator[Any]]) -> None:
        self._batches = batches

    def __iter__(self) -> Iterator[Any]:
        return self._batches()


class Source(Remembering, pl.LightningDataModule):
    """Its batches are spans of steps. The model reads their data chunk by chunk."""

    identity = ""  # tells apart data of one kind, so that a run resumes on its own

    @property
    def facts(self) -> dict[str, Any]:
        """What a model's constructor gets, if it names it."""
        return {}

    def train_dataloader(self) -> Epochs:
        assert self.trainer is not None
        task = self.trainer.lightning_module
        return Epochs(lambda: self.batches(task))

    def batches(self, task: Any) -> Iterator[Any]:
        """Those of the epoch that `task` is about to begin."""
        yield from task.spans()

    def check_fit(self, task: Any, ranks: int, device: torch.device) -> None:
        """Raise `ValueError` unless `task` can train on these data, on that many such devices."""

    def check_resume(self, checkpoint: dict[str, Any]) -> None:
        """Raise `ValueError` unless these are the data that `checkpoint` was trained on."""
        if checkpoint.get(type(self).__qualname__, {}).get("identity", "") != self.identity:
            raise ValueError("cannot resume: these data are not those of the run")

    def state_dict(self) -> dict[str, Any]:
        return {"identity": self.identity} if self.identity else {}


class Samples(Source):
    """An endless order of samples, in batches. Under DDP each rank takes its part of each batch."""

    def __init__(self, batch_size: int) -> None:
        super().__init__()
        self.batch_size = whole("batch_size", batch_size, least=2)

    def load(self, shares: Iterator[Span], task: Any) -> Iterator[Any]:
        """A batch for each span of places in the order."""
        raise NotImplementedError

    def batches(self, task: Any) -> Iterator[Any]:
        size, first = self.batch_size, task.drawn
        share = size // task.trainer.world_size
        first += task.global_rank * share
        counts, again = tee((stop - start) * task.batches_per_step for start, stop in task.spans())
        places = enumerate(None for count in again for _ in range(count))
        loaded = self.load(
            (Span(first + i * size, first + i * size + share) for i, _ in places), task
        )
        for count in counts:
            yield next(loaded) if count == 1 else Several(list(islice(loaded, count)))

    def check_fit(self, task: Any, ranks: int, device: torch.device) -> None:
        if self.batch_size % ranks or self.batch_size < 2 * ranks:
            raise ValueError(
                f"data.batch_size={self.batch_size} is the global batch, and must give each of the "
                f"{ranks} ranks the same number of samples, at least 2"
            )
        task.check_batch(self.batch_size // ranks, device)
