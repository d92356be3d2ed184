"""Images as pictures to look at."""

import math

from PIL import Image
from torch import Tensor


def as_picture(image: Tensor) -> Image.Image:
    """One uint8 image, shaped (channels, height, width).

    Channels that are neither grey nor RGB are shown side by side.
    """
    pixels = image.cpu()
    pixels = pixels.permute(1, 2, 0) if len(pixels) == 3 else pixels.transpose(0, 1).flatten(1)
    return Image.fromarray(pixels.numpy())


def grid(images: Tensor, least_size: int = 64, classes: int | None = None) -> Image.Image:
    """uint8 images on one sheet; small ones are enlarged without smoothing.

    It is near to square. If the images take a few `classes` in turn, a column has one class.
    """
    tiles, columns = list(map(as_picture, images)), math.isqrt(len(images) - 1) + 1
    if classes and classes <= 2 * columns:
        columns = max(round(columns / classes), 1) * classes
    width, height = (side * max(least_size // max(tiles[0].size), 1) for side in tiles[0].size)
    across, down, rows = width + 2, height + 2, math.ceil(len(tiles) / columns)
    sheet = Image.new("RGB", (columns * across + 2, rows * down + 2), "white")
    for i, tile in enumerate(tiles):
        corner = i % columns * across + 2, i // columns * down + 2
        sheet.paste(tile.resize((width, height), Image.Resampling.NEAREST), corner)
    return sheet
