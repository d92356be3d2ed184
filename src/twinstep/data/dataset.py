"""The user's own map-style `Dataset` of images, or of (image, label)."""

import operator
import signal
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from twinstep.checks import whole
from twinstep.data.images import OVERSHOOT, Images, Indices, check_labels
from twinstep.data.seeding import Seeder
from twinstep.data.source import Span

_AS_THEY_ARE = ("L", "LA", "RGB", "RGBA")


class DatasetImages(Images):
    """Each item is read under a seed that its place in the order fixes.

    So augmentations that draw from the global generators of torch, NumPy or `random` differ at
    each visit, and do not depend on the workers, the ranks or a resume.

    Args:
        workers: Processes that read batches ahead; with 0 the training process reads them.
    """

    def __init__(
        self,
        seed: int,
        dataset: Any,
        batch_size: int = 64,
        workers: int = 0,
        root: str | None = None,
    ) -> None:
        super().__init__(seed, batch_size, root)
        if not (hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__") and len(dataset)):
            raise ValueError("dataset must be a map-style Dataset, with a length above 0")
        self.dataset, self.workers = dataset, whole("workers", workers, least=0)
        self._seeder = Seeder(seed, "items")
        with self._seeder.at():
            image, label = _split(dataset[0])
        self.shape, self.has_labels = tuple(_as_tensor(image, 0).shape), label is not None
        self.identity = f"{len(dataset)} of {self.shape}"

    def __len__(self) -> int:
        return len(self.dataset)

    def read(self, indices: Indices, places: Any, classes: int | None = None) -> Any:
        images, labels = [], []
        with self._seeder.at():
            for index, place in zip(indices.tolist(), places, strict=True):
                self._seeder.move_to(place)
                image, label = _split(self.dataset[index])
                images.append(_as_tensor(image, index))
                labels.append(_as_label(label, index) if classes else 0)
                if images[-1].shape != self.shape:
                    raise ValueError(
                        f"item {index} of the Dataset has shape {tuple(images[-1].shape)}, and "
                        f"item 0 has {self.shape}. Give them one size and one number of channels."
                    )
        if len({image.dtype for image in images}) > 1:
            images = [i if i.is_floating_point() else i / 255 for i in images]
        batch = _within_range(torch.stack(images), indices)
        if not classes:
            return batch
        check_labels(tensor := torch.tensor(labels), classes)
        return batch, tensor

    def take(self, indices: Indices) -> Tensor:
        images: Tensor = self.read(indices, indices.tolist())
        return (images * 255).round().byte() if images.is_floating_point() else images

    def load(self, shares: Iterator[Span], task: Any) -> Iterator[Any]:
        loader = DataLoader(
            _Batches(self, task.classes),
            batch_size=None,
            sampler=shares,
            num_workers=self.workers,
            pin_memory=task.device.type == "cuda",
            worker_init_fn=_leave_signals,
            generator=torch.Generator(),  # or it draws from the global one
        )
        return iter(loader)


class _Batches(Dataset[Any]):
    def __init__(self, images: DatasetImages, classes: int | None) -> None:
        self._images, self._classes = images, classes

    def __getitem__(self, share: Span) -> Any:
        return self._images.read(self._images.indices(*share), range(*share), self._classes)


def _leave_signals(_: int) -> None:
    """A signal to the whole group must leave the workers alive until the run is saved."""
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.SIG_IGN)


def _split(item: Any) -> tuple[Any, Any]:
    return (item[0], [*item, None][1]) if isinstance(item, tuple | list) else (item, None)


def _as_tensor(image: Any, index: int) -> Tensor:
    """(channels, height, width), as uint8 or as floats."""
    last = not isinstance(image, Tensor)  # where channels stand, by each library's habit
    known = isinstance(image, Image.Image)
    if known:
        if image.mode not in _AS_THEY_ARE and not image.mode.startswith(("I", "F")):
            image = image.convert("L" if image.mode == "1" else "RGB")
        image = np.asarray(image)
    if isinstance(image, np.ndarray):
        image = torch.from_numpy(np.array(image))
    if not (isinstance(image, Tensor) and image.ndim in (2, 3)):
        shape = f" of shape {tuple(image.shape)}" if isinstance(image, Tensor) else ""
        raise ValueError(
            f"item {index} of the Dataset must be an image, or (image, label). It holds a "
            f"{type(image).__name__}{shape}."
        )
    if not (image.dtype is torch.uint8 or image.is_floating_point()):
        raise ValueError(
            f"item {index} of the Dataset holds {image.dtype}. Give uint8, or floats in [0, 1]."
        )
    plain: Tensor = image if type(image) is Tensor else image.as_subclass(Tensor)
    if plain.ndim == 2:
        return plain[None]
    first, middle, final = plain.shape
    if not known and first != final:  # the odd side out is the channels; failing that, the shorter
        last = first == middle or (middle != final and final < first)
    return plain.permute(2, 0, 1) if last else plain


def _within_range(images: Tensor, indices: Indices) -> Tensor:
    if not images.is_floating_point():
        return images
    low, high = map(float, images.aminmax())
    if not (low >= -OVERSHOOT and high <= 1 + OVERSHOOT):
        worst = int((images - 0.5).abs().flatten(1).amax(1).argmax())
        low, high = map(float, images[worst].aminmax())
        raise ValueError(
            f"item {indices[worst]} of the Dataset has values from {low:.3g} to {high:.3g}, and "
            "floats must lie in [0, 1]. Leave out Normalize: twinstep scales them to [−1, 1]."
        )
    return images.float().clamp_(0, 1)  # MPS has no float64


def _as_label(label: Any, index: int) -> int:
    try:
        return operator.index(label)
    except TypeError:
        raise ValueError(
            f"item {index} of the Dataset has the label {label!r}, which is no whole number"
        ) from None
