"""The generator and critic, from torch's stock layers, for square images of 8 to 128 pixels."""

from typing import NamedTuple

from torch import nn

SIZES = (8, 16, 32, 64, 128)
LEAK = 0.2


class Stage(NamedTuple):
    """One convolution of the critic; the generator has its transpose."""

    outer: int  # channels on the image's side
    inner: int
    kernel: int = 4
    stride: int = 2
    padding: int = 1


def stages(channels: int, size: int, width: int) -> list[Stage]:
    """From the image down to a 4×4 map, doubling the channels at each stage."""
    if size not in SIZES:
        raise ValueError(f"images must be {', '.join(map(str, SIZES))} pixels wide, got {size}")
    if size == 8:  # one halving alone would leave a single hidden layer
        return [Stage(channels, width, kernel=3, stride=1), Stage(width, 2 * width)]
    widths = [width << i for i in range(SIZES.index(size) + 1)]
    return [Stage(outer, inner) for outer, inner in zip([channels, *widths], widths, strict=False)]


def generator(channels: int, size: int, width: int, latent: int) -> nn.Sequential:
    """Maps (n, latent, 1, 1) to images in [−1, 1]."""
    plan = stages(channels, size, width)
    layers: list[nn.Module] = [nn.ConvTranspose2d(latent, plan[-1].inner, 4)]
    for outer, inner, *window in reversed(plan):
        layers += [nn.BatchNorm2d(inner), nn.ReLU(inplace=True)]
        layers += [nn.ConvTranspose2d(inner, outer, *window)]  # type: ignore[arg-type]
    return nn.Sequential(*layers, nn.Tanh())


def critic(channels: int, size: int, width: int) -> nn.Sequential:
    """Maps images to one score each."""
    plan = stages(channels, size, width)
    layers: list[nn.Module] = []
    for stage in plan:
        layers += [nn.Conv2d(*stage), nn.InstanceNorm2d(stage.inner, affine=True)]
        layers += [nn.LeakyReLU(LEAK, inplace=True)]
    return nn.Sequential(*layers, nn.Conv2d(plan[-1].inner, 1, 4), nn.Flatten(0))
