"""Gradients as one graph, for GPUs, where launching their many kernels rules the time."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import make_fx

Field = Callable[..., list[Tensor]]

_WARM_UP = 3  # calls that compile and pick cuDNN's algorithms, which capture does not allow


class Traced:
    """Calls `field` through its trace, backward passes included.

    `torch.compile` cannot follow a gradient of a gradient, but it can compile the trace of one. On
    CUDA the compiled trace is then replayed as one CUDA graph, whose outputs each call overwrites.
    Elsewhere the trace runs as it is. It reads the weights from their own memory, so they must be
    updated in place. `buffers` are those that `field` changes; tracing leaves them as they were.
    """

    def __init__(self, field: Field, buffers: list[Tensor]) -> None:
        self._field, self._buffers = field, buffers
        self._run: Field | None = None

    def __call__(self, *batch: Tensor) -> list[Tensor]:
        before = [] if self._run else [buffer.clone() for buffer in self._buffers]
        trace = self._run or make_fx(lambda inputs: self._field(*inputs))(list(batch))
        # The trace holds autocast's casts and autograd's work already.
        with torch.no_grad(), torch.autocast(batch[0].device.type, enabled=False):
            if self._run is None:
                self._run = _captured(torch.compile(trace), batch) if batch[0].is_cuda else trace
                for buffer, value in zip(self._buffers, before, strict=True):
                    buffer.copy_(value)
            return self._run(list(batch))


def _captured(function: Field, example: tuple[Tensor, ...]) -> Field:
    inputs = [tensor.clone() for tensor in example]
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(_WARM_UP):
            function(inputs)
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = function(inputs)

    def replay(batch: list[Tensor]) -> list[Tensor]:
        torch._foreach_copy_(inputs, batch)
        graph.replay()
        return outputs

    return replay
