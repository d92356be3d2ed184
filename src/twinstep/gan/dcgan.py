"""The generator and critic for square images, from torch's layers."""

from collections import OrderedDict
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from twinstep.checks import require_memory, whole
from twinstep.gan.modulation import Modulated, Modulation
from twinstep.gan.smooth import Doubling

LEAK = 0.2


class Stage(NamedTuple):
    """One convolution of the critic; the generator has its transpose."""

    outer: int  # channels on the image's side
    inner: int
    kernel: int
    stride: int
    padding: int = 1


def plan(channels: int, size: int, width: int) -> tuple[list[Stage], int]:
    """The stages from the image down, which double the channels, and the smallest map's side.

    They halve the side while it is even and at least 8. There are at least two of them: failing
    that, an odd side is halved too, and then stages that keep the side come first.
    """
    if isinstance(size, tuple | list):
        raise ValueError(
            f"the built-in networks need square images, and these are {size[0]}×{size[1]}. Crop "
            "them, or set model.generator._target_ and model.critic._target_."
        )
    side, shapes = whole("size", size, least=2), list[tuple[int, int]]()
    while side >= 8 and (side % 2 == 0 or len(shapes) < 2 or side > 16):
        shapes.append((4 - side % 2, 2))
        side = (side + 1) // 2
    shapes[:0] = [(3, 1)] * (2 - len(shapes))
    widths = [channels, *(whole("width", width) << i for i in range(len(shapes)))]
    stages = [Stage(widths[i], widths[i + 1], *shape) for i, shape in enumerate(shapes)]
    require_memory(f"width={width}", 48 * sum(s.outer * s.inner * s.kernel**2 for s in stages))
    return stages, side


def generator(
    channels: int, size: int, latent: int, width: int, classes: int | None = None
) -> nn.Module:
    """Maps (n, latent) to images in [−1, 1]."""
    (stages, side), inputs = plan(channels, size, width), latent + (classes or 0)
    require_memory(f"latent={latent}", 24 * inputs * stages[-1].inner * side**2)
    layers: list[nn.Module] = [nn.ConvTranspose2d(inputs, stages[-1].inner, side)]
    for s in reversed(stages):
        layers += [nn.BatchNorm2d(s.inner), nn.ReLU(inplace=True)]
        layers += [nn.ConvTranspose2d(s.inner, s.outer, s.kernel, s.stride, s.padding)]
    # Checkpoints hold each layer's weights under its number.
    numbered = [(str(i), layer) for i, layer in enumerate([*layers, nn.Tanh()])]
    body = nn.Sequential(OrderedDict([("map", nn.Unflatten(1, (inputs, 1, 1))), *numbered]))
    return LabelledGenerator(body, classes) if classes else body


def critic(
    channels: int,
    size: int,
    width: int,
    classes: int | None = None,
    norm: bool = True,
    leak: float = LEAK,
) -> nn.Module:
    """Maps images to one score each."""
    (stages, side), layers = plan(channels, size, width), list[nn.Module]()
    for stage in stages:
        layers += [nn.Conv2d(*stage), *[nn.InstanceNorm2d(stage.inner, affine=True)] * norm]
        layers += [nn.LeakyReLU(leak, inplace=True)]
    head = nn.Conv2d(stages[-1].inner, 1 + (classes or 0), side)
    body = nn.Sequential(*layers, head, nn.Flatten(0))
    return LabelledCritic(body) if classes else body


def fast_generator(
    channels: int, size: int, latent: int, width: int, classes: int | None = None
) -> nn.Module:
    """The same generator, with `Doubling` to double the side and `Modulation` after each norm."""
    inputs, body = latent + (classes or 0), Modulated()
    for layer in list[Any](generator(channels, size, inputs, width).children()):
        if type(layer) is nn.ConvTranspose2d and (layer.kernel_size[0], layer.stride[0]) == (4, 2):
            body.append(Doubling(layer.in_channels, layer.out_channels))
        else:
            body.append(layer)
        if type(layer) is nn.BatchNorm2d:
            body.append(Modulation(inputs, layer.num_features))
    return _drawn(LabelledGenerator(body, classes) if classes else body, width)


def fast_critic(channels: int, size: int, width: int, classes: int | None = None) -> nn.Module:
    """A critic without InstanceNorm, which would hide each image's colour and contrast from it."""
    return _drawn(critic(channels, size, width, classes, norm=False, leak=0.05), width)


def _drawn(network: nn.Module, width: int) -> nn.Module:
    """Normal kernels, scaled so that a hidden layer's gain does not depend on the width."""
    std = 0.04 * (32 / width) ** 0.5
    for layer in list[Any](network.modules()):
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
            nn.init.normal_(layer.kernel if type(layer) is Doubling else layer.weight, 0, std)
            nn.init.zeros_(layer.bias)  # type: ignore[arg-type]
    return network


class LabelledGenerator(nn.Module):
    """The label joins the latent, one-hot."""

    def __init__(self, body: nn.Module, classes: int) -> None:
        super().__init__()
        self.body, self.classes = body, classes

    def forward(self, latent: Tensor, labels: Tensor) -> Tensor:
        code = F.one_hot(labels, self.classes).to(latent.dtype) * self.classes**0.5
        return self.body(torch.cat([latent, code], 1))  # type: ignore[no-any-return]


class LabelledCritic(nn.Module):
    """A score for all classes, plus the label's own: Miyato and Koyama's projection (2018)."""

    def __init__(self, body: nn.Module) -> None:
        super().__init__()
        self.body = body

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        scores: Tensor = self.body(images).view(len(images), -1)
        return scores[:, 0] + scores.gather(1, labels[:, None] + 1)[:, 0]
