"""A transposed convolution that is less prone to checkerboards."""

import torch.nn.functional as F
from torch import Tensor, nn


class Doubling(nn.ConvTranspose2d):
    """Repeats half of each pixel as a 2×2 block, and then applies `kernel`, which is 3×3.

    That equals one 4×4 transposed convolution at stride 2, whose `weight` is the kernel summed over
    four shifts (Karras et al. 2018). A free 4×4 kernel costs as much, and gives each pixel of a
    block weights of its own.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 4, 2, 1)
        self.kernel = nn.Parameter(self.weight.data[:, :, :3, :3].clone())
        del self._parameters["weight"]

    @property
    def weight(self) -> Tensor:  # type: ignore[override]
        # Until there is a `kernel`, its AttributeError leads to the weight that torch made.
        return 2 * F.avg_pool2d(self.kernel, 2, 1, 1)
