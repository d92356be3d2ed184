"""The built-in networks' function, computed faster than layer by layer.

Maps are channels-last. Layers that meet a 1×1 map are matrix products. The critic's slope is
written out as a forward computation, so the penalty needs no second-order convolution.
"""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from twinstep.gan import piecewise
from twinstep.gan.convolutions import as_map, convolved, matrix, transposed
from twinstep.gan.fused_norm import NormAct, TorchNormAct
from twinstep.gan.modulation import Modulated, Modulation, through
from twinstep.gan.smooth import Doubling
from twinstep.gan.stock import is_stock

_STAGES = (4, 2, 1), (3, 1, 1)  # the kernel, stride and padding that the code below is written for


def _convolves(layer: Any, kind: Any, *shapes: tuple[int, int, int]) -> bool:
    """Whether `layer` is a dense convolution with one of those (kernel, stride, padding)."""
    computes = nn.ConvTranspose2d if type(layer) is Doubling else type(layer)
    if computes is not kind or layer.bias is None:
        return False
    rest = layer.dilation, layer.output_padding, layer.groups, layer.padding_mode
    sides = [tuple((side, side) for side in shape) for shape in shapes]
    return rest == ((1, 1), (0, 0), 1, "zeros") and (
        (layer.kernel_size, layer.stride, layer.padding) in sides
    )


def _meets_a_point(layer: Any, kind: Any) -> bool:
    return type(layer) is kind and _convolves(layer, kind, (layer.kernel_size[0], 1, 0))


def _stages(body: list[Any]) -> list[tuple[Any, Any, Any]]:
    """Each convolution, with its normalisation (or None, in a critic without) and activation."""
    if nn.InstanceNorm2d in map(type, body):
        return list(zip(body[::3], body[1::3], body[2::3], strict=False))
    return [(conv, None, act) for conv, act in zip(body[::2], body[1::2], strict=False)]


def _is_stage(conv: Any, norm: Any, activation: Any) -> bool:
    return (
        _convolves(conv, nn.Conv2d, *_STAGES)
        and (norm is None or _is_affine_instance_norm(norm))
        and type(activation) is nn.LeakyReLU
        and activation.negative_slope >= 0  # the input's sign is read off the output
    )


def _is_affine_instance_norm(norm: Any) -> bool:
    return (
        type(norm) is nn.InstanceNorm2d
        and norm.weight is not None
        and norm.bias is not None
        and not norm.track_running_stats
    )


class FastPlayers:
    """Evaluates the networks of `dcgan`, whose weights should be channels-last.

    InstanceNorm cancels the bias of the convolution before it, so those biases are left out. Their
    gradient is exactly zero.

    Args:
        kernels: Normalise with numba's kernels, which run on a CPU and cannot be traced.
    """

    separable = True

    def __init__(self, generator: Any, critic: Any, kernels: bool = True) -> None:
        _, self._first, *self._hidden, self._last, _ = list[Any](generator)
        *body, self._head, _ = list[Any](critic)
        self._stages, self._norm_act = _stages(body), NormAct if kernels else TorchNormAct

    @staticmethod
    def fit(generator: Any, critic: Any, samples: Tensor) -> bool:
        """Whether this class computes just what those networks would, on such samples."""
        if not (samples.is_cuda or (samples.is_cpu and not torch.is_autocast_enabled("cpu"))):
            return False
        if type(generator) not in (nn.Sequential, Modulated) or type(critic) is not nn.Sequential:
            return False
        if len(generator) < 4 or len(critic) < 4 or not (is_stock(generator) and is_stock(critic)):
            return False
        to_map, first, *hidden, last, squash = list[Any](generator)
        *body, head, flatten = list[Any](critic)
        stages = _stages(body)
        if not (
            type(to_map) is nn.Unflatten
            and tuple(to_map.unflattened_size)[1:] == (1, 1)
            and _meets_a_point(first, nn.ConvTranspose2d)
            and _convolves(last, nn.ConvTranspose2d, *_STAGES)
            and type(squash) is nn.Tanh
            and sum(layer is not None for stage in stages for layer in stage) == len(body)
            and all(_is_stage(*stage) for stage in stages)
            and _meets_a_point(head, nn.Conv2d)
            and type(flatten) is nn.Flatten
        ):
            return False
        side = head.kernel_size[0] * math.prod(conv.stride[0] for conv, *_ in stages)
        made = first.kernel_size[0] * last.stride[0]
        for layer in hidden:
            if _convolves(layer, nn.ConvTranspose2d, *_STAGES):
                made *= layer.stride[0]
            elif type(layer) not in (nn.BatchNorm2d, Modulation, nn.ReLU, nn.Tanh):
                return False
        shape = last.out_channels, side, side
        return head.out_channels == 1 and made == side and samples.shape[1:] == shape

    def generate(self, latent: Tensor) -> Tensor:
        first, last = self._first, self._last
        bias = first.bias.repeat(first.kernel_size[0] ** 2)
        x = as_map(torch.addmm(bias, latent, matrix(first.weight)), first.kernel_size)
        x = through(self._hidden, x, latent)
        return torch.tanh(transposed(x, last.weight, last.stride) + last.bias[:, None, None])

    def score(self, samples: Tensor) -> Tensor:
        return self._forward(samples)[0]

    def score_and_slope(self, samples: Tensor) -> tuple[Tensor, Tensor]:
        samples = samples.detach().contiguous(memory_format=torch.channels_last)
        if self._stages[0][1] is None:
            return piecewise.score_and_slope(samples, self._stages, self._head)
        scores, norms = self._forward(samples)
        g = as_map(matrix(self._head.weight).expand(len(samples), -1), self._head.kernel_size)
        for (conv, *_), norm in zip(reversed(self._stages), reversed(norms), strict=True):
            g = transposed(norm.pull(g), conv.weight, conv.stride)
        return scores, g.to(samples.dtype)

    def _forward(self, images: Tensor) -> tuple[Tensor, list[NormAct | TorchNormAct]]:
        x, norms = images.contiguous(memory_format=torch.channels_last), []
        for conv, norm, activation in self._stages:
            h, leak = convolved(x, conv.weight, conv.stride), activation.negative_slope
            if norm is None:
                x = F.leaky_relu(h + conv.bias[:, None, None], leak)
            else:
                norms.append(self._norm_act(h, norm, leak))
                x = norms[-1].output
        scores = F.linear(matrix(x), matrix(self._head.weight), self._head.bias)
        return scores[:, 0].to(images.dtype), norms
