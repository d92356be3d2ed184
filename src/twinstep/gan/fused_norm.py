"""The critic's normalisation and activation, with a differentiable way back through them."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from twinstep.gan import norm_kernels
from twinstep.optim.threads import use_threads


def _launch(kernel: Any, *tensors: Tensor) -> None:
    """Run a kernel. It sees a channels-last feature map as (images, pixels, channels)."""
    arrays = [t.numpy(force=True) for t in tensors]
    views = [
        a.transpose(0, 2, 3, 1).reshape(len(a), -1, a.shape[1]) if a.ndim == 4 else a
        for a in arrays
    ]
    use_threads(len(arrays[0]))
    kernel(*map(np.ascontiguousarray, views))


def _map_like(h: Tensor) -> Tensor:
    return torch.empty_like(h, memory_format=torch.channels_last)


class TorchNormAct:
    """One use of InstanceNorm and LeakyReLU on the feature map `h`; `output` is the result."""

    def __init__(self, h: Tensor, norm: nn.InstanceNorm2d, leak: float) -> None:
        h, self._gamma, self._leak = h.to(norm.weight.dtype), norm.weight[:, None, None], leak
        centred = h - _mean(h)
        self._scale = (_mean(centred * centred) + norm.eps).rsqrt()
        self._normal = centred * self._scale
        self.output = F.leaky_relu(self._normal * self._gamma + norm.bias[:, None, None], leak)

    def pull(self, g: Tensor) -> Tensor:
        """Carry a gradient from the output back to `h`, as a differentiable operation."""
        g = torch.where(self.output > 0, g, self._leak * g) * self._gamma
        return self._scale * (g - _mean(g) - self._normal * _mean(g * self._normal))


def _mean(h: Tensor) -> Tensor:
    return h.mean((2, 3), keepdim=True)


class NormAct:
    """The same, by numba's kernels."""

    def __init__(self, h: Tensor, norm: nn.InstanceNorm2d, leak: float) -> None:
        self._h, self._gamma = h, norm.weight
        self._constants = h.new_tensor([norm.eps, leak, 1 / (h.shape[2] * h.shape[3]), 1])
        self._moments = h.new_empty(len(h), 2, h.shape[1])
        self.output: Tensor = _Forward.apply(
            h, norm.weight, norm.bias, self._constants, self._moments
        )

    def pull(self, g: Tensor) -> Tensor:
        a = self.output.detach()
        return _Pull.apply(self._h, a, g, self._gamma, self._constants, self._moments)  # type: ignore[no-any-return]


def _pull(*inputs: Tensor) -> tuple[Tensor, Tensor]:
    by_h, sums = _map_like(inputs[0]), torch.empty_like(inputs[-1])
    _launch(norm_kernels.pull, *inputs, sums, by_h)
    return by_h, sums


class _Forward(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, h: Tensor, gamma: Tensor, beta: Tensor, constants: Tensor, moments: Tensor
    ) -> Tensor:
        a = _map_like(h)
        _launch(norm_kernels.forward, h, torch.stack([gamma, beta]), constants, moments, a)
        ctx.save_for_backward(h, a, gamma, constants, moments)
        return a

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, g: Tensor) -> tuple[Tensor | None, ...]:
        h, a, *rest = ctx.saved_tensors
        by_h, sums = _pull(h, a, g, *rest)
        return by_h, *sums.sum(0), None, None


class _Pull(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> Tensor:
        by_h, sums = _pull(*inputs)
        ctx.save_for_backward(*inputs, sums)
        return by_h

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, w: Tensor) -> tuple[Tensor | None, ...]:
        h, a, g, *rest = ctx.saved_tensors
        by_gamma, by_h, by_g = h.new_empty(h.shape[:2]), _map_like(h), _map_like(h)
        _launch(norm_kernels.pull_derivative, h, a, g, w, *rest, by_gamma, by_h, by_g)
        return by_h, None, by_g, by_gamma.sum(0), None, None
