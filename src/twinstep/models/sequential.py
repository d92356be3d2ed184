"""Models whose steps are too small for Lightning: a batch is some chunks of the stream."""

import math
from bisect import bisect_right
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from pytorch_lightning.utilities.model_helpers import is_overridden
from torch import Tensor

from twinstep.checks import whole
from twinstep.loops.chunk import Array, Chunk
from twinstep.models.task import Diverged, OptimizerFactory, SchedulerFactory, Task
from twinstep.optim import RuleOptimizer
from twinstep.optim.lookahead import unwrap

_VALUES_PER_CHUNK = 2**21  # of data
_STEPS_ONE_BY_ONE = 100  # a chunk
_CHUNKS_PER_BATCH = 24  # enough to hide Lightning's overhead; signals wait for a batch's end
_MOST_STEPS = 10**15


class SequentialTask(Task):
    """Float64 on the CPU, with rows at log-spaced steps.

    Args:
        compiled: Run each chunk as one compiled loop. Otherwise, and wherever that loop would leave
            something out, take the same steps one by one through autograd.
        logs_per_decade: Rows for each tenfold increase of the step.
    """

    cpu_only = log_spaced = True
    values_per_step: int

    def __init__(
        self,
        optimizer: OptimizerFactory,
        steps: int | None = None,
        compiled: bool = True,
        logs_per_decade: int = 20,
        scheduler: SchedulerFactory | None = None,
    ) -> None:
        super().__init__(optimizer, steps, scheduler)
        if (steps or 0) > _MOST_STEPS:
            raise ValueError(f"steps must be at most {_MOST_STEPS:.0e}, got {steps}")
        if whole("logs_per_decade", logs_per_decade) > 10_000:
            raise ValueError(f"logs_per_decade must be at most 10000, got {logs_per_decade}")
        self.compiled = compiled
        exponents = range(math.ceil(math.log10(steps or _MOST_STEPS) * logs_per_decade) + 2)
        self._marks = sorted({round(10 ** (i / logs_per_decade)) for i in exponents})
        self._given: tuple[int, list[Array]] | None = None  # a loader's batch, after its first step

    def check_trainer(self, trainer: pl.Trainer) -> None:
        if trainer.world_size > 1:
            raise ValueError(
                "one stream or one game is sequential, and cannot use several ranks. Run a sweep "
                "instead: -m seed=0,1,2 hydra/launcher=joblib"
            )
        if trainer.strategy.root_device.type != "cpu":
            raise ValueError(
                "streams and games run as compiled loops on the CPU; use trainer=cpu, or "
                'Trainer(accelerator="cpu")'
            )
        if trainer.precision not in ("32-true", "64-true"):
            raise ValueError(
                f"precision={trainer.precision} is for GANs; streams and games run in float64"
            )
        super().check_trainer(trainer)

    def on_fit_start(self) -> None:
        trainer: Any = self.trainer
        self._optimizer = trainer.optimizers[0]
        optimizer = unwrap(self._optimizer)
        hooked = is_overridden("on_before_optimizer_step", self, pl.LightningModule) or any(
            is_overridden("on_before_optimizer_step", callback) for callback in trainer.callbacks
        )
        for layer in self._optimizer, optimizer:
            hooked |= bool(layer._optimizer_step_pre_hooks or layer._optimizer_step_post_hooks)
        self.needs_gradients = not (
            isinstance(optimizer, RuleOptimizer)
            and optimizer.takes_chunks
            and type(optimizer).step.__module__.startswith("twinstep.")
            and not (hooked or trainer.gradient_clip_val)
        )
        one_by_one = self.needs_gradients or trainer.lr_scheduler_configs
        self.runs_compiled = self.compiled and not one_by_one
        saving = (getattr(callback, "_every_n_train_steps", 0) for callback in trainer.callbacks)
        self._periods = [period for period in saving if period]  # of ModelCheckpoint

    @property
    def _longest_span(self) -> int:
        if not self.runs_compiled:
            return _STEPS_ONE_BY_ONE
        return max(_VALUES_PER_CHUNK // self.values_per_step, 1)

    def span_end(self, start: int) -> int:
        later = bisect_right(self._marks, start)
        return min([start + self._longest_span, *self._marks[later : later + 1]])

    def batch_end(self, start: int) -> int:
        if self.watched:
            return min([self.span_end(start), *(start - start % p + p for p in self._periods)])
        # Early rows lie close together, so a decade of them shares a batch.
        chunks = _CHUNKS_PER_BATCH if self.runs_compiled else 1
        return min(start + chunks * self._longest_span, max(10 * start, 1))

    def logs_at(self, step: int) -> bool:
        return step > 0 and self._marks[bisect_right(self._marks, step) - 1] == step

    def keep(self, *parts: Tensor) -> int:
        """Hold a loader's batch, whose parts have a step in each row, and return their number."""
        arrays = [part.detach().double().numpy() for part in parts]
        if not all(np.isfinite(array).all() for array in arrays):
            raise ValueError(f"the batch after step {self.iteration} has a NaN or an infinity")
        self._given = self.iteration, arrays
        return len(arrays[0])

    def given(self, start: int, stop: int) -> list[Array] | None:
        """The held batch's rows for those steps, unless the data come from the model's source."""
        if self._given is None or self._paced:
            return None
        first, arrays = self._given
        return [array[start - first : stop - first] for array in arrays]

    def run_chunk(self, chunk: Chunk, start: int, stop: int) -> None:
        reached = start + self._optimizer.step(chunk=chunk)
        if reached < stop:
            raise Diverged(reached + 1)

    def clip(self, weights: list[Tensor], limit: float) -> None:
        if self.trainer.gradient_clip_algorithm == "value":
            return super().clip(weights, limit)
        for weight in weights:  # each replica's norm is its own
            assert weight.grad is not None
            weight.grad = weight.grad.reshape(self.replicas, -1).renorm(2, 0, limit).view_as(weight)

    def zeros(self, *shape: int) -> Tensor:
        return torch.zeros(shape, dtype=torch.float64)
