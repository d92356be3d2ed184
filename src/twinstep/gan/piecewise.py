"""The scores, slopes and gradients of a critic that has no normalisation.

Such a critic is linear around each image. So one pass back gives each layer's sensitivity δ, and
the gradient of any loss of the scores and slopes is δ times one mixed input. A gradient penalty
then costs a single further pass, forward.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from twinstep.gan.convolutions import as_map, matrix, transposed, weight_gradient


def score_and_slope(images: Tensor, stages: list[Any], head: nn.Conv2d) -> tuple[Tensor, Tensor]:
    """Both are differentiable by the weights, and not by the images."""
    shapes = [(conv.stride, activation.negative_slope) for conv, _, activation in stages]
    layers = [*(conv for conv, *_ in stages), head]
    weights = [weight for layer in layers for weight in (layer.weight, layer.bias)]
    scores, slope = _Critic.apply(images, shapes, *weights)
    return scores.to(images.dtype), slope.to(images.dtype)


def _through(g: Tensor, output: Tensor, leak: float) -> Tensor:
    """`g` times the slope of the LeakyReLU that gave `output`."""
    return torch.ops.aten.leaky_relu_backward(g, output, leak, True)  # type: ignore[no-any-return]


class _Critic(torch.autograd.Function):
    @staticmethod
    @torch.amp.custom_fwd(device_type="cuda", cast_inputs=torch.bfloat16)
    def forward(ctx: Any, images: Tensor, shapes: Any, *weights: Tensor) -> tuple[Tensor, Tensor]:
        *kernels, head = weights[::2]
        maps, deltas = [images], list[Tensor]()
        for kernel, bias, (stride, leak) in zip(kernels, weights[1::2], shapes, strict=False):
            maps.append(F.leaky_relu_(F.conv2d(maps[-1], kernel, bias, stride, 1), leak))
        scores = torch.addmv(weights[-1], matrix(maps[-1]), matrix(head)[0])
        g = as_map(matrix(head).expand(len(images), -1), head.shape[2:])
        for i, (stride, leak) in reversed(list(enumerate(shapes))):
            deltas.insert(0, _through(g, maps[i + 1], leak))
            g = transposed(deltas[0], kernels[i], stride)
        ctx.kept = shapes, kernels, maps, deltas
        return scores, g

    @staticmethod
    @torch.amp.custom_bwd(device_type="cuda")
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, by_score: Tensor, by_slope: Tensor) -> tuple[Tensor | None, ...]:
        shapes, kernels, maps, deltas = ctx.kept
        each, gradients = by_score.view(-1, 1, 1, 1), list[Tensor]()
        tangent = by_slope.contiguous(memory_format=torch.channels_last)
        for i, (stride, leak) in enumerate(shapes):
            mixed = torch.addcmul(tangent, each, maps[i])
            gradients.append(weight_gradient(mixed, deltas[i], kernels[i], stride))
            gradients.append(by_score @ deltas[i].sum((2, 3)))
            tangent = _through(F.conv2d(tangent, kernels[i], None, stride, 1), maps[i + 1], leak)
        by_head = torch.addcmul(tangent, each, maps[-1]).sum(0, keepdim=True)
        return None, None, *gradients, by_head, by_score.sum(0, keepdim=True)
