"""Gradients as one graph, for GPUs, where launching their many kernels rules the time."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import make_fx

Field = Callable[..., list[Tensor]]

_WARM_UP = 3  # calls that compile and pick cuDNN's algorithms, which capture does not allow
_PATIENCE = 200  # calls that a change must last before it is worth a new trace


class Traced:
    """Calls `field` through its trace, backward passes included.

    `torch.compile` cannot follow a gradient of a gradient, but it can compile the trace of one. On
    CUDA the compiled trace is then replayed as one CUDA graph, whose outputs each call overwrites.
    Elsewhere the trace runs as it is. It reads the weights from their own memory.

    Args:
        depends_on: Gives all that `field` reads beside tensors' values, or None if that cannot be
            told. A trace serves only calls that agree with its own; the others go to `field`.
        buffers: Gives those that `field` changes. Tracing leaves them as they were.
    """

    def __init__(
        self,
        field: Field,
        depends_on: Callable[[], object],
        buffers: Callable[[], list[Tensor]],
    ) -> None:
        self._field, self._depends_on, self._buffers = field, depends_on, buffers
        self._traced_for: object = None
        self._last: object = None
        self._repeats = 0

    def __call__(self, *batch: Tensor) -> list[Tensor]:
        if (state := self._depends_on()) is None:
            return self._field(*batch)
        key = state, [(tensor.shape, tensor.dtype) for tensor in batch]
        self._repeats, self._last = self._repeats + 1 if key == self._last else 0, key
        if key != self._traced_for:
            if self._traced_for is not None and self._repeats < _PATIENCE:
                return self._field(*batch)
            self._run, self._traced_for = self._trace(batch), key
        return self._run(list(batch))

    def _trace(self, batch: tuple[Tensor, ...]) -> Field:
        device, buffers = batch[0].device, self._buffers()
        before = [buffer.clone() for buffer in buffers]
        with torch.random.fork_rng([device] * (device.type == "cuda")):
            trace = make_fx(lambda inputs: self._field(*inputs))(list(batch))
            fused = torch.compile(trace, dynamic=False) if device.type == "cuda" else trace
            # The trace holds autocast's casts and autograd's work already.
            run: Field = torch.no_grad()(torch.autocast(device.type, enabled=False)(fused))
            run = _captured(run, batch) if device.type == "cuda" else run
        for buffer, value in zip(buffers, before, strict=True):
            buffer.copy_(value)
        return run


def _captured(function: Field, example: tuple[Tensor, ...]) -> Field:
    inputs = [tensor.clone() for tensor in example]
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(_WARM_UP):
            function(inputs)
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):  # loaders' threads go on
        outputs = function(inputs)

    def replay(batch: list[Tensor]) -> list[Tensor]:
        torch._foreach_copy_(inputs, batch)
        graph.replay()
        return outputs

    return replay
