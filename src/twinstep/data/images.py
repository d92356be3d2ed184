"""What every source of images does."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from platformdirs import user_cache_path
from torch import Tensor

from twinstep.data import randomness
from twinstep.data.source import Samples

Indices = NDArray[np.int64]

OVERSHOOT = 0.25  # past [0, 1], as resizing or added noise may leave; normalising goes further


def download_folder(root: str | None) -> Path:
    return user_cache_path("twinstep") if root is None else Path(root).expanduser()


def check_labels(labels: Tensor, classes: int) -> None:
    if labels.ndim != 1 or labels.is_floating_point():
        raise ValueError(f"labels must be one whole number for each image, got {labels[:2]}")
    low, high = map(int, labels.aminmax())
    if low < 0 or high >= classes:
        raise ValueError(
            f"with classes={classes} the labels must be from 0 to {classes - 1}, and the data have "
            f"{low if low < 0 else high}"
        )


class Images(Samples):
    """Images of one shape, visited in a new order on each pass.

    A batch is (count, channels, height, width), as uint8 or as floats in [0, 1]. For a model with
    `classes`, it is a pair of those and their labels.
    """

    shape: tuple[int, ...]  # of an image: channels, height and width
    has_labels: bool

    def __init__(self, seed: int, batch_size: int, root: str | None) -> None:
        super().__init__(batch_size)
        self.root = download_folder(root)
        self._keys = randomness.keys(seed, "order")
        self._pass, self._order = -1, np.empty(0, np.int64)

    def __len__(self) -> int:
        raise NotImplementedError

    def take(self, indices: Indices) -> Tensor:
        """Those images as uint8, always alike."""
        raise NotImplementedError

    @property
    def facts(self) -> dict[str, Any]:
        channels, height, width = self.shape
        size = height if height == width else (height, width)
        return {"channels": channels, "size": size, "images": len(self)}

    def indices(self, start: int, stop: int) -> Indices:
        """The images at places `start` to `stop` of the endless order of training."""
        passes, places = np.divmod(np.arange(start, stop), len(self))
        for number in range(passes[0], passes[-1] + 1):
            if number != self._pass:
                ranks = randomness.uniform(self._keys, number * len(self), (number + 1) * len(self))
                self._pass, self._order = number, ranks[0].argsort(kind="stable")
            places[passes == number] = self._order[places[passes == number]]
        return np.asarray(places)

    def check_fit(self, task: Any, *where: Any) -> None:
        if task.classes and not self.has_labels:
            raise ValueError(f"model.classes={task.classes} needs labels, and the data have none")
        super().check_fit(task, *where)
