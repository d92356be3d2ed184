"""The stock networks' function, computed the way that suits a CPU.

Maps are channels-last. Layers that meet a 1×1 map are matrix products. The critic's slope is
written out as a forward computation, so the penalty needs no second-order convolution.
"""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from twinstep.gan.fused_norm import NormAct
from twinstep.gan.stock import is_stock

_FEW_CHANNELS = 4
_STAGES = (4, 2, 1), (3, 1, 1)  # the kernel, stride and padding that the code below is written for


def _matrix(weight: Tensor) -> Tensor:
    """A kernel's rows in channels-last order, which is how the kernel is stored."""
    return weight.permute(0, 2, 3, 1).flatten(1)


def _as_map(rows: Tensor, window: Any) -> Tensor:
    return rows.reshape(len(rows), *window, -1).permute(0, 3, 1, 2)


def _transposed(x: Tensor, weight: Tensor, stride: Any) -> Tensor:
    """The transposed convolution, with padding 1, that undoes a stage's change of size."""
    if weight.shape[1] > _FEW_CHANNELS:
        return F.conv_transpose2d(x, weight, None, stride, 1)
    return _ToImage.apply(x, weight, stride)  # type: ignore[no-any-return]


def _to_image(x: Tensor, weight: Tensor, stride: Any) -> Tensor:
    """`conv_transpose2d` onto few channels, where oneDNN's own leaves most vector lanes idle."""
    if stride[0] == 1:
        return F.conv2d(x, weight.transpose(0, 1).flip(2, 3), padding=1)
    # Each of the four pixel parities is an ordinary 2×2 convolution; run them as channels.
    (images, inner, height, width), outer = x.shape, weight.shape[1]
    kernel = weight.reshape(inner, outer, 2, 2, 2, 2).flip(2, 4).permute(3, 5, 1, 0, 2, 4)
    parts = F.conv2d(x, kernel.reshape(4 * outer, inner, 2, 2), padding=1).permute(0, 2, 3, 1)
    rows = parts.reshape(images, height + 1, width + 1, 2, 2 * outer).transpose(2, 3)
    whole = rows.reshape(images, 2 * height + 2, 2 * width + 2, outer)
    return whole[:, 1:-1, 1:-1].contiguous().permute(0, 3, 1, 2)


def _weight_gradient(outer: Tensor, inner: Tensor, weight: Tensor, stride: Any) -> Tensor:
    wanted = [False, True, False]
    return torch.ops.aten.convolution_backward(  # type: ignore[no-any-return]
        inner, outer, weight, None, stride, (1, 1), (1, 1), False, (0, 0), 1, wanted
    )[1]


class _ToImage(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, stride: Any) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.stride = stride
        return _to_image(x, weight, stride)

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        by_weight = _weight_gradient(g, x, weight, ctx.stride)
        return F.conv2d(g, weight, None, ctx.stride, 1), by_weight, None


class _FromImage(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, weight: Tensor, stride: Any) -> Tensor:
        ctx.save_for_backward(images, weight)
        ctx.stride = stride
        return F.conv2d(images, weight, None, stride, 1)

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[Tensor | None, ...]:
        images, weight = ctx.saved_tensors
        by_images = _to_image(g, weight, ctx.stride) if ctx.needs_input_grad[0] else None
        return by_images, _weight_gradient(images, g, weight, ctx.stride), None


def _convolves(layer: Any, kind: Any, *shapes: tuple[int, int, int]) -> bool:
    """Whether `layer` is a dense convolution with one of those (kernel, stride, padding)."""
    if type(layer) is not kind or layer.bias is None:
        return False
    rest = layer.dilation, layer.output_padding, layer.groups, layer.padding_mode
    sides = [tuple((side, side) for side in shape) for shape in shapes]
    return rest == ((1, 1), (0, 0), 1, "zeros") and (
        (layer.kernel_size, layer.stride, layer.padding) in sides
    )


def _meets_a_point(layer: Any, kind: Any) -> bool:
    return type(layer) is kind and _convolves(layer, kind, (layer.kernel_size[0], 1, 0))


def _is_stage(conv: Any, norm: Any, activation: Any) -> bool:
    return (
        _convolves(conv, nn.Conv2d, *_STAGES)
        and type(norm) is nn.InstanceNorm2d
        and norm.weight is not None
        and norm.bias is not None
        and not norm.track_running_stats
        and type(activation) is nn.LeakyReLU
        and activation.negative_slope >= 0  # the kernels read the input's sign off the output
    )


class FastPlayers:
    """Evaluates the networks of `dcgan`, whose weights should be channels-last.

    InstanceNorm cancels the bias of the convolution before it, so those biases are left out. Their
    gradient is exactly zero.
    """

    separable = True

    def __init__(self, generator: Any, critic: Any) -> None:
        _, self._first, *self._hidden, self._last, _ = list[Any](generator)
        *body, self._head, _ = list[Any](critic)
        self._stages = list(zip(body[::3], body[1::3], body[2::3], strict=True))

    @staticmethod
    def fit(generator: Any, critic: Any, samples: Tensor) -> bool:
        """Whether this class computes just what those networks would, on such samples."""
        if not (type(generator) is type(critic) is nn.Sequential and samples.is_cpu):
            return False
        if torch.is_autocast_enabled("cpu") or not (is_stock(generator) and is_stock(critic)):
            return False
        if samples.ndim != 4 or len(generator) < 4 or len(critic) < 5 or len(critic) % 3 != 2:
            return False
        as_map, first, *_, last, squash = list[Any](generator)
        *body, head, flatten = list[Any](critic)
        if not (
            type(as_map) is nn.Unflatten
            and tuple(as_map.unflattened_size)[1:] == (1, 1)
            and _meets_a_point(first, nn.ConvTranspose2d)
            and _convolves(last, nn.ConvTranspose2d, *_STAGES)
            and type(squash) is nn.Tanh
            and all(map(_is_stage, body[::3], body[1::3], body[2::3]))
            and _meets_a_point(head, nn.Conv2d)
            and type(flatten) is nn.Flatten
        ):
            return False
        side = head.kernel_size[0] * math.prod(conv.stride[0] for conv in body[::3])
        made = first.kernel_size[0]
        for layer in list[Any](generator)[2:]:
            if type(layer) is nn.ConvTranspose2d and _convolves(layer, type(layer), *_STAGES):
                made *= layer.stride[0]
            elif type(layer) not in (nn.BatchNorm2d, nn.ReLU, nn.Tanh):
                return False
        shape = last.out_channels, side, side
        return head.out_channels == 1 and made == side and samples.shape[1:] == shape

    def generate(self, latent: Tensor) -> Tensor:
        first, last = self._first, self._last
        bias = first.bias.repeat(first.kernel_size[0] ** 2)
        x = _as_map(torch.addmm(bias, latent, _matrix(first.weight)), first.kernel_size)
        for layer in self._hidden:
            x = layer(x)
        return torch.tanh(_transposed(x, last.weight, last.stride) + last.bias[:, None, None])

    def score(self, samples: Tensor) -> Tensor:
        return self._forward(samples)[0]

    def score_and_slope(self, samples: Tensor) -> tuple[Tensor, Tensor]:
        scores, norms = self._forward(samples.detach())
        g = _as_map(_matrix(self._head.weight).expand(len(samples), -1), self._head.kernel_size)
        for (conv, *_), norm in zip(reversed(self._stages), reversed(norms), strict=True):
            g = _transposed(norm.pull(g), conv.weight, conv.stride)
        return scores, g

    def _forward(self, images: Tensor) -> tuple[Tensor, list[NormAct]]:
        x, norms = images.contiguous(memory_format=torch.channels_last), []
        for conv, norm, activation in self._stages:
            if conv.in_channels > _FEW_CHANNELS:
                h = F.conv2d(x, conv.weight, None, conv.stride, 1)
            else:
                h = _FromImage.apply(x, conv.weight, conv.stride)
            norms.append(NormAct(h, norm, activation.negative_slope))
            x = norms[-1].output
        return F.linear(_matrix(x), _matrix(self._head.weight), self._head.bias)[:, 0], norms
