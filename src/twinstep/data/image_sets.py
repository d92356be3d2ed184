"""The image sets that are held as one array of pixels."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from filelock import FileLock
from numpy.typing import NDArray
from torch import Tensor

from twinstep.data.images import Images, Indices, check_labels, download_folder
from twinstep.data.source import Span
from twinstep.devices import send

Pixels = NDArray[np.uint8]

_MOST_BYTES_ON_DEVICE = 2**31


class ImageSet(Images):
    """`pixels` are (count, height, width, channels). On a GPU they are kept there, if they fit."""

    def __init__(
        self,
        pixels: Pixels,
        seed: int,
        batch_size: int,
        root: str | None,
        labels: Indices | None = None,
    ) -> None:
        super().__init__(seed, batch_size, root)
        self.pixels, self.labels, self.has_labels = pixels, labels, labels is not None
        self.shape = pixels.shape[3], *pixels.shape[1:3]
        self._on_device: Tensor | None = None

    def __len__(self) -> int:
        return len(self.pixels)

    def take(self, indices: Indices | slice) -> Tensor:
        return torch.from_numpy(np.array(self.pixels[indices])).permute(0, 3, 1, 2)

    def load(self, shares: Iterator[Span], task: Any) -> Iterator[Any]:
        fits = task.device.type != "cpu" and self.pixels.nbytes < _MOST_BYTES_ON_DEVICE
        if fits and self._on_device is None:
            self._on_device = torch.tensor(self.pixels).to(task.device)
        for share in shares:
            indices = self.indices(*share)
            if fits and self._on_device is not None:
                chosen = send(torch.from_numpy(indices), task.device)
                images = self._on_device[chosen].permute(0, 3, 1, 2)
            else:
                images = self.take(indices)
            labelled = task.classes and self.labels is not None
            yield (images, torch.from_numpy(self.labels[indices])) if labelled else images  # type: ignore[index]

    def check_fit(self, task: Any, *where: Any) -> None:
        super().check_fit(task, *where)
        if task.classes:
            check_labels(torch.tensor(self.labels), task.classes)

    def teardown(self, stage: str) -> None:
        self._on_device = None


class Cifar10(ImageSet):
    """CIFAR-10's 50,000 training images (Krizhevsky 2009), downloaded once to `root`."""

    def __init__(self, seed: int, batch_size: int = 64, root: str | None = None) -> None:
        from torchvision.datasets import CIFAR10

        folder = download_folder(root)
        try:
            try:
                found = CIFAR10(folder)
            except RuntimeError:
                folder.mkdir(parents=True, exist_ok=True)
                with FileLock(folder / "cifar10.lock"):  # the jobs of a sweep start together
                    found = CIFAR10(folder, download=True)
        except (OSError, RuntimeError) as error:
            raise ValueError(
                f"CIFAR-10 is not in {folder} and could not be downloaded ({error}). Pass "
                "data.root=FOLDER, where FOLDER holds cifar-10-batches-py, or use data=digits."
            ) from error
        pixels, labels = np.ascontiguousarray(found.data), np.array(found.targets)
        super().__init__(pixels, seed, batch_size, root, labels)


class Digits(ImageSet):
    """The 1,797 handwritten digits of 8×8 pixels that come with scikit-learn."""

    def __init__(self, seed: int, batch_size: int = 64, root: str | None = None) -> None:
        from sklearn.datasets import load_digits

        digits = load_digits()
        pixels = np.rint(digits.images * (255 / 16)).astype(np.uint8)[..., None]
        super().__init__(pixels, seed, batch_size, root, digits.target)
