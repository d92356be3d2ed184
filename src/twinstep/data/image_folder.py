"""A folder of the user's own images, decoded once into a file that is read from disk."""

import hashlib
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from filelock import FileLock
from PIL import Image, ImageOps
from tqdm import tqdm

from twinstep.data.image_sets import ImageSet
from twinstep.data.images import download_folder
from twinstep.storage.atomic import replacing

SUFFIXES = (
    ".avif", ".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff",
    ".webp",
)  # fmt: skip
MOST_IMAGES = 10_000_000

_AT_ONCE = 256  # images being decoded
_NAMED = 10  # unreadable ones, in the error


class ImageFolder(ImageSet):
    """Every image at any depth under `path`, upright, cropped to its centre and scaled to `size`.

    Hidden files and folders, and files that are not images by their suffix, are left out. If all
    images lie in subfolders, the place of each one's first folder in sorted order is its label.
    """

    def __init__(
        self, seed: int, path: str, size: int = 64, batch_size: int = 64, root: str | None = None
    ) -> None:
        if size % 8 or not 32 <= size <= 128:
            raise ValueError(f"size must be a multiple of 8 from 32 to 128, got {size}")
        folder = Path(path).expanduser().resolve()
        files = _find(folder)
        names, stamps = hashlib.sha256(), hashlib.sha256(os.fsencode(folder))
        for file in files:
            status = file.stat()
            names.update(os.fsencode(f"{file.relative_to(folder).as_posix()}\0{status.st_size}\0"))
            stamps.update(f"{status.st_mtime_ns}\0".encode())
        self.identity = names.hexdigest()
        stamps.update(names.digest())
        cache = download_folder(root) / "images" / f"{stamps.hexdigest()[:24]}-{size}.rgb"
        cache.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(cache.with_suffix(".lock")):
            if not cache.exists():
                _decode_all(files, size, cache)
        pixels = np.memmap(cache, np.uint8, "r", shape=(len(files), size, size, 3))
        tops = [file.relative_to(folder).parts[:-1][:1] for file in files]
        labels = np.unique(np.ravel(tops), return_inverse=True)[1] if all(tops) else None
        super().__init__(pixels, seed, batch_size, root, labels)


def _find(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise ValueError(f"path must be a folder of images, and {folder} is not a folder")

    def unreadable(error: OSError) -> None:
        raise error

    files, seen = [], set()
    for parent, folders, names in os.walk(folder, onerror=unreadable, followlinks=True):
        here = Path(parent)
        # A run stored among the images has sample grids, which are not training data.
        if here.resolve() in seen or {"config.yaml", "metrics.csv"} <= set(names):
            folders.clear()
            continue
        seen.add(here.resolve())
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        files += [
            here / name
            for name in sorted(names)
            if name.lower().endswith(SUFFIXES) and not name.startswith(".")
        ]
        if len(files) > MOST_IMAGES:
            raise ValueError(f"path={folder} holds more than {MOST_IMAGES:,} images")
    if not files:
        raise ValueError(f"path={folder} holds no images ({' '.join(SUFFIXES)})")
    return files


def _decode_all(files: list[Path], size: int, cache: Path) -> None:
    needed, free = len(files) * size * size * 3, shutil.disk_usage(cache.parent).free
    if needed > free:
        raise ValueError(
            f"the decoded images need {needed / 2**30:.1f} GiB in {cache.parent}, which has "
            f"{free / 2**30:.1f} GiB free. Pass another data.root."
        )
    failures: list[str] = []

    def decode(file: Path) -> bytes:
        try:
            return read_image(file, size).tobytes()
        except Exception as error:  # each of Pillow's decoders has errors of its own
            failures.append(f"{file} ({error})")
            return b""

    bar = tqdm(total=len(files), desc="reading images", unit="image", delay=2)
    with replacing(cache) as out, ThreadPoolExecutor(os.cpu_count()) as pool, bar:
        for start in range(0, len(files), _AT_ONCE):
            out.writelines(pool.map(decode, files[start : start + _AT_ONCE]))
            bar.update(min(_AT_ONCE, len(files) - start))
        if failures:
            raise ValueError(
                f"{len(failures)} of the images cannot be read; mend or remove them: "
                + "; ".join(sorted(failures)[:_NAMED])
            )


def read_image(file: Path, size: int) -> Image.Image:
    """An RGB square. Transparent parts become white, and 16 bits are scaled to 8."""
    with Image.open(file) as opened:
        opened.draft(None, (2 * size, 2 * size))  # lets JPEG decode at a fraction of its size
        image = ImageOps.exif_transpose(opened)
    if image.mode.startswith(("I", "F")):  # Pillow would clip these at 255
        values, top = np.asarray(image), 1.0 if image.mode == "F" else 65535
        if not (values.min() >= 0 and values.max() <= top):
            raise ValueError(f"its values are not between 0 and {top}")
        image = Image.fromarray(np.rint(values * (255 / top)).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return ImageOps.fit(image.convert("RGB"), (size, size), Image.Resampling.LANCZOS)
