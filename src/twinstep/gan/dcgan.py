"""The generator and critic for square images, from torch's stock layers."""

from typing import NamedTuple

from torch import nn

LEAK = 0.2


class Stage(NamedTuple):
    """One convolution of the critic; the generator has its transpose."""

    outer: int  # channels on the image's side
    inner: int
    kernel: int = 4
    stride: int = 2
    padding: int = 1


class Shape(NamedTuple):
    """What fixes the two networks. `size` is a multiple of 8."""

    channels: int
    size: int
    width: int
    latent: int

    @property
    def base(self) -> int:
        """The side of the smallest map: 4 where the size is a power of two."""
        side = self.size
        while side % 2 == 0 and side >= 8:
            side //= 2
        return side

    @property
    def stages(self) -> list[Stage]:
        """From the image down to the smallest map, doubling the channels at each stage."""
        if self.size == 8:  # one halving alone would leave a single hidden layer
            return [Stage(self.channels, self.width, 3, 1), Stage(self.width, 2 * self.width)]
        widths = [self.width << i for i in range((self.size // self.base).bit_length() - 1)]
        return [Stage(*pair) for pair in zip([self.channels, *widths], widths, strict=False)]

    @property
    def parameter_count(self) -> int:
        """Of both networks' kernels."""
        body = sum(2 * s.outer * s.inner * s.kernel**2 for s in self.stages)
        return body + self.base**2 * self.stages[-1].inner * (self.latent + 1)

    @property
    def activation_count(self) -> int:
        """Of one network's maps, for one image."""
        return sum(s.inner * (self.base << i) ** 2 for i, s in enumerate(reversed(self.stages)))


def generator(shape: Shape) -> nn.Sequential:
    """Maps (n, latent, 1, 1) to images in [−1, 1]."""
    layers: list[nn.Module] = [nn.ConvTranspose2d(shape.latent, shape.stages[-1].inner, shape.base)]
    for s in reversed(shape.stages):
        layers += [nn.BatchNorm2d(s.inner), nn.ReLU(inplace=True)]
        layers += [nn.ConvTranspose2d(s.inner, s.outer, s.kernel, s.stride, s.padding)]
    return nn.Sequential(*layers, nn.Tanh())


def critic(shape: Shape) -> nn.Sequential:
    """Maps images to one score each."""
    layers: list[nn.Module] = []
    for stage in shape.stages:
        layers += [nn.Conv2d(*stage), nn.InstanceNorm2d(stage.inner, affine=True)]
        layers += [nn.LeakyReLU(LEAK, inplace=True)]
    return nn.Sequential(*layers, nn.Conv2d(shape.stages[-1].inner, 1, shape.base), nn.Flatten(0))
