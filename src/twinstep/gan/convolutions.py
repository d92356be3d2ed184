"""The built-in networks' convolutions, on channels-last maps and with padding 1."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

_FEW_CHANNELS = 4


def matrix(weight: Tensor) -> Tensor:
    """A kernel's rows in channels-last order, which is how the kernel is stored."""
    return weight.permute(0, 2, 3, 1).flatten(1)


def as_map(rows: Tensor, window: Any) -> Tensor:
    return rows.reshape(len(rows), *window, -1).permute(0, 3, 1, 2)


def convolved(x: Tensor, weight: Tensor, stride: Any) -> Tensor:
    if _is_narrow(weight):
        return _FromImage.apply(x, weight, stride)  # type: ignore[no-any-return]
    return F.conv2d(x, weight, None, stride, 1)


def transposed(x: Tensor, weight: Tensor, stride: Any) -> Tensor:
    """The transposed convolution, which undoes a stage's change of size."""
    if _is_narrow(weight):
        return _ToImage.apply(x, weight, stride)  # type: ignore[no-any-return]
    return F.conv_transpose2d(x, weight, None, stride, 1)


def _is_narrow(weight: Tensor) -> bool:
    return weight.is_cpu and weight.shape[1] <= _FEW_CHANNELS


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


def weight_gradient(outer: Tensor, inner: Tensor, weight: Tensor, stride: Any) -> Tensor:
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
        by_weight = weight_gradient(g, x, weight, ctx.stride)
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
        return by_images, weight_gradient(images, g, weight, ctx.stride), None
