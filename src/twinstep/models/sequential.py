"""Models whose steps are too small for Lightning: a batch is some chunks of the stream."""

import math
from bisect import bisect_right

import torch

from twinstep.checks import whole
from twinstep.loops.chunk import Chunk
from twinstep.models.task import Diverged, OptimizerFactory, Task
from twinstep.optim import RuleOptimizer
from twinstep.optim.lookahead import unwrap

_VALUES_PER_CHUNK = 2**21  # of data
_STEPS_ONE_BY_ONE = 100  # a chunk
_CHUNKS_PER_BATCH = 6  # enough to hide Lightning's overhead; signals wait for a batch's end
_MOST_STEPS = 10**15


class SequentialTask(Task):
    """Float64 on the CPU, with rows at log-spaced steps.

    Args:
        compiled: Run each chunk as one compiled loop. Otherwise, and for optimizers that have no
            such loop, take the same steps one by one through autograd.
        logs_per_decade: Rows for each tenfold increase of the step.
    """

    values_per_step: int

    def __init__(
        self, optimizer: OptimizerFactory, steps: int, compiled: bool, logs_per_decade: int
    ) -> None:
        super().__init__(optimizer, steps)
        if steps > _MOST_STEPS:
            raise ValueError(f"steps must be at most {_MOST_STEPS:.0e}, got {steps}")
        if whole("logs_per_decade", logs_per_decade) > 10_000:
            raise ValueError(f"logs_per_decade must be at most 10000, got {logs_per_decade}")
        self.compiled = compiled
        exponents = range(math.ceil(math.log10(steps) * logs_per_decade) + 2)
        self._marks = sorted({round(10 ** (i / logs_per_decade)) for i in exponents})

    @property
    def runs_compiled(self) -> bool:
        return self.compiled and isinstance(unwrap(self.trainer.optimizers[0]), RuleOptimizer)

    @property
    def _longest_span(self) -> int:
        if not self.runs_compiled:
            return _STEPS_ONE_BY_ONE
        return max(_VALUES_PER_CHUNK // self.values_per_step, 1)

    def span_end(self, start: int) -> int:
        later = bisect_right(self._marks, start)
        return min([start + self._longest_span, *self._marks[later : later + 1]])

    def batch_end(self, start: int) -> int:
        # Early rows lie close together, so a decade of them shares a batch.
        return min(start + _CHUNKS_PER_BATCH * self._longest_span, max(10 * start, 1))

    def logs_at(self, step: int) -> bool:
        return step > 0 and self._marks[bisect_right(self._marks, step) - 1] == step

    def run_chunk(self, chunk: Chunk, start: int, stop: int) -> None:
        reached = start + self.stepper.step(chunk=chunk)
        if reached < stop:
            raise Diverged(reached + 1)

    def zeros(self, *shape: int) -> torch.Tensor:
        return torch.zeros(shape, dtype=torch.float64)
