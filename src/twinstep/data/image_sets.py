"""The image sets that a GAN can train on."""

from pathlib import Path

import numpy as np
import torch
from filelock import FileLock
from numpy.typing import NDArray
from platformdirs import user_cache_path

from twinstep.checks import whole
from twinstep.data import randomness

Pixels = NDArray[np.uint8]


def download_folder(root: str | None) -> Path:
    return user_cache_path("twinstep") if root is None else Path(root).expanduser()


class ImageSet:
    """Square images as (count, size, size, channels), visited in a new order each epoch."""

    identity = ""  # tells apart sets of one kind, so that a run resumes on its own images

    def __init__(self, pixels: Pixels, seed: int, batch_size: int, root: str | None) -> None:
        self.pixels, self.root = pixels, download_folder(root)
        self.batch_size = whole("batch_size", batch_size, least=2)
        _, self.size, _, self.channels = pixels.shape
        self._keys = randomness.keys(seed, "order")
        self._epoch, self._order = -1, np.empty(0, np.int64)

    def __len__(self) -> int:
        return len(self.pixels)

    def indices(self, start: int, stop: int) -> NDArray[np.int64]:
        """The images at places `start` to `stop` of the endless order of training."""
        epochs, places = np.divmod(np.arange(start, stop), len(self))
        for epoch in range(epochs[0], epochs[-1] + 1):
            if epoch != self._epoch:
                ranks = randomness.uniform(self._keys, epoch * len(self), (epoch + 1) * len(self))
                self._epoch, self._order = epoch, ranks[0].argsort(kind="stable")
            places[epochs == epoch] = self._order[places[epochs == epoch]]
        return np.asarray(places)

    def take(self, indices: NDArray[np.int64] | slice) -> torch.Tensor:
        """Those images as channels-last uint8, shaped (count, channels, size, size)."""
        return torch.from_numpy(np.array(self.pixels[indices])).permute(0, 3, 1, 2)


class Cifar10(ImageSet):
    """CIFAR-10's 50,000 training images (Krizhevsky 2009), downloaded once to `root`."""

    def __init__(self, seed: int, batch_size: int = 64, root: str | None = None) -> None:
        from torchvision.datasets import CIFAR10

        folder = download_folder(root)
        try:
            try:
                pixels = CIFAR10(folder).data
            except RuntimeError:
                folder.mkdir(parents=True, exist_ok=True)
                with FileLock(folder / "cifar10.lock"):  # the jobs of a sweep start together
                    pixels = CIFAR10(folder, download=True).data
        except (OSError, RuntimeError) as error:
            raise ValueError(
                f"CIFAR-10 is not in {folder} and could not be downloaded ({error}). Pass "
                "data.root=FOLDER, where FOLDER holds cifar-10-batches-py, or use data=digits."
            ) from error
        super().__init__(np.ascontiguousarray(pixels), seed, batch_size, root)


class Digits(ImageSet):
    """The 1,797 handwritten digits of 8×8 pixels that come with scikit-learn."""

    def __init__(self, seed: int, batch_size: int = 64, root: str | None = None) -> None:
        from sklearn.datasets import load_digits

        digits = load_digits()
        self.labels = digits.target
        pixels = np.rint(digits.images * (255 / 16)).astype(np.uint8)[..., None]
        super().__init__(pixels, seed, batch_size, root)
