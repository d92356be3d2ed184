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


class Shape(NamedTuple):
    """What fixes the two networks."""

    channels: int
    size: int
    width: int
    latent: int

    @property
    def stages(self) -> list[Stage]:
        """From the image down to a 4×4 map, doubling the channels at each stage."""
        if self.size == 8:  # one halving alone would leave a single hidden layer
            return [Stage(self.channels, self.width, 3, 1), Stage(self.width, 2 * self.width)]
        widths = [self.width << i for i in range(SIZES.index(self.size) + 1)]
        return [Stage(*pair) for pair in zip([self.channels, *widths], widths, strict=False)]

    @property
    def parameter_count(self) -> int:
        """Of both networks' kernels."""
        body = sum(2 * s.outer * s.inner * s.kernel**2 for s in self.stages)
        return body + 16 * self.stages[-1].inner * (self.latent + 1)

    @property
    def activation_count(self) -> int:
        """Of one network's maps, for one image."""
        return sum(s.inner * (4 << i) ** 2 for i, s in enumerate(reversed(self.stages)))


def generator(shape: Shape) -> nn.Sequential:
    """Maps (n, latent, 1, 1) to images in [−1, 1]."""
    plan = shape.stages
    layers: list[nn.Module] = [nn.ConvTranspose2d(shape.latent, plan[-1].inner, 4)]
    for outer, inner, *window in reversed(plan):
        layers += [nn.BatchNorm2d(inner), nn.ReLU(inplace=True)]
        layers += [nn.ConvTranspose2d(inner, outer, *window)]  # type: ignore[arg-type]
    return nn.Sequential(*layers, nn.Tanh())


def critic(shape: Shape) -> nn.Sequential:
    """Maps images to one score each."""
    plan = shape.stages
    layers: list[nn.Module] = []
    for stage in plan:
        layers += [nn.Conv2d(*stage), nn.InstanceNorm2d(stage.inner, affine=True)]
        layers += [nn.LeakyReLU(LEAK, inplace=True)]
    return nn.Sequential(*layers, nn.Conv2d(plan[-1].inner, 1, 4), nn.Flatten(0))
