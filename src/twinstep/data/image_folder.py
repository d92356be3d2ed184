"""A folder of the user's own images, decoded once into a file that is read from disk."""

import hashlib
import json
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from filelock import FileLock
from pytorch_lightning.utilities import rank_zero_only
from tqdm import tqdm

from twinstep.data.image_files import brightest, find_images, has_more_frames, name_some, read_image
from twinstep.data.image_sets import ImageSet
from twinstep.data.images import download_folder
from twinstep.storage.atomic import replacing

T = TypeVar("T")

_AT_ONCE = 256  # images being decoded
_NAMED = 10  # unreadable ones, in the error
_DEPTHS = (8, 10, 12, 14, 16)


class ImageFolder(ImageSet):
    """Every image at any depth under `path`, upright, cropped to its centre and scaled to `size`.

    Hidden images, and those of kinds that are not read, are left out and named in `notes`. If all
    images lie in subfolders, the place of each one's first folder in sorted order is its label.
    """

    def __init__(
        self, seed: int, path: str, size: int = 64, batch_size: int = 64, root: str | None = None
    ) -> None:
        if size % 8 or not 32 <= size <= 128:
            raise ValueError(f"size must be a multiple of 8 from 32 to 128, got {size}")
        folder = Path(path).expanduser().resolve()
        files, self.notes = find_images(folder)
        names, state = hashlib.sha256(), hashlib.sha256()
        for file in files:
            status = file.stat()
            names.update(os.fsencode(f"{file.relative_to(folder).as_posix()}\0{status.st_size}\0"))
            # A copy may keep the time of the last change to the contents, but not to the file.
            state.update(f"{status.st_mtime_ns}\0{status.st_ctime_ns}\0".encode())
        self.identity = names.hexdigest()
        state.update(names.digest())

        caches, shape = download_folder(root) / "images", (len(files), size, size, 3)
        caches.mkdir(parents=True, exist_ok=True)
        place = hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]
        current = f"{place}-{state.hexdigest()[:16]}-"
        cache = caches / f"{current}{size}.rgb"
        with FileLock(caches / f"{place}.lock"):
            for other in caches.glob(f"{place}-*"):
                if not other.name.startswith(current):
                    with suppress(OSError):  # a run that has it open keeps it, or keeps its pixels
                        other.unlink()
            record = _record_of(cache, shape) or _decode_all(folder, files, size, cache)
            pixels = np.memmap(cache, np.uint8, "r", shape=shape)
        self._contents = record["contents"]
        self.notes += record["notes"]
        for note in self.notes:
            rank_zero_only(print)(f"note: {note}", file=sys.stderr)
        tops = [file.relative_to(folder).parts[:-1][:1] for file in files]
        labels = np.unique(np.ravel(tops), return_inverse=True)[1] if all(tops) else None
        super().__init__(pixels, seed, batch_size, root, labels)

    def check_resume(self, checkpoint: dict[str, Any]) -> None:
        super().check_resume(checkpoint)
        # A checkpoint of format 1 knows the images by their names and sizes alone.
        if checkpoint[type(self).__qualname__].get("contents") not in (None, self._contents):
            raise ValueError(
                "cannot resume: the images have the names and sizes of the run's, but other "
                "contents. Point data.path to the old ones, or start a new run."
            )

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"contents": self._contents}


def _record_of(cache: Path, shape: tuple[int, ...]) -> dict[str, Any] | None:
    """What was found when the cache was written, if both are whole."""
    with suppress(OSError, ValueError):
        if cache.stat().st_size == np.prod(shape):
            return dict(json.loads(cache.with_suffix(".json").read_bytes()))
    return None


def _decode_all(folder: Path, files: list[Path], size: int, cache: Path) -> dict[str, Any]:
    cache.unlink(missing_ok=True)
    needed, free = len(files) * size * size * 3, shutil.disk_usage(cache.parent).free
    if needed > free:
        raise ValueError(
            f"the decoded images need {needed / 2**30:.1f} GiB in {cache.parent}, which has "
            f"{free / 2**30:.1f} GiB free. Pass another data.root."
        )
    contents, top, films, notes = hashlib.sha256(), 0, [], []

    def inspect(file: Path) -> tuple[Path, bytes, int, bool]:
        with file.open("rb") as opened:
            digest = hashlib.file_digest(opened, "sha256").digest()
        return file, digest, brightest(file), has_more_frames(file)

    failures: dict[Path, str] = {}
    for file, digest, value, more in _each(inspect, files, "checking images", failures):
        contents.update(digest)
        top = max(top, value)
        films += [file] * more
    bits = next((bits for bits in _DEPTHS if top < 2**bits), 16)
    if top and bits < 16:
        notes.append(f"the 16-bit images reach {top:,}, so they are scaled as {bits}-bit")
    if films:
        named = name_some(films, folder)
        notes.append(f"all frames but the first left out of {len(films):,} files: {named}")

    with replacing(cache) as out:
        images = _each(
            lambda f: read_image(f, size, bits).tobytes(), files, "reading images", failures
        )
        out.writelines(images)
        if failures:
            raise ValueError(
                f"{len(failures)} of the images cannot be read; mend or remove them: "
                + "; ".join(sorted(failures.values())[:_NAMED])
            )
    record = {"contents": contents.hexdigest(), "notes": notes}
    with replacing(cache.with_suffix(".json")) as out:
        out.write(json.dumps(record).encode())
    return record


def _each(
    read: Callable[[Path], T], files: list[Path], what: str, failures: dict[Path, str]
) -> Iterator[T]:
    """What `read` gives for each file, in order. Its errors go to `failures`."""

    def attempt(file: Path) -> list[T]:
        try:
            return [read(file)]
        except Exception as error:  # each of Pillow's decoders has errors of its own
            failures[file] = f"{file} ({error})"
            return []

    bar = tqdm(total=len(files), desc=what, unit="image", delay=2)
    with ThreadPoolExecutor(os.cpu_count()) as pool, bar:
        for start in range(0, len(files), _AT_ONCE):
            for found in pool.map(attempt, files[start : start + _AT_ONCE]):
                yield from found
                bar.update()
