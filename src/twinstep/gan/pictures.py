"""Images as pictures to look at."""

import math

from PIL import Image
from torch import Tensor


def as_picture(image: Tensor) -> Image.Image:
    """One uint8 image, shaped (channels, size, size)."""
    return Image.fromarray(image.cpu().permute(1, 2, 0).squeeze(2).numpy())


def grid(images: Tensor, least_size: int = 64) -> Image.Image:
    """uint8 images on one near-square sheet; small ones are enlarged without smoothing."""
    count, size = len(images), images.shape[-1]
    columns, side = math.isqrt(count - 1) + 1, size * max(least_size // size, 1)
    cell = side + 2
    sheet = Image.new("RGB", (columns * cell + 2, math.ceil(count / columns) * cell + 2), "white")
    for i, image in enumerate(images):
        tile = as_picture(image).resize((side, side), Image.Resampling.NEAREST)
        sheet.paste(tile, (i % columns * cell + 2, i // columns * cell + 2))
    return sheet
