"""Finding the images in a folder, and reading one."""

import os
import re
import shlex
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from PIL.TiffImagePlugin import BITSPERSAMPLE, PLANAR_CONFIGURATION

SUFFIXES = (
    ".avif", ".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff",
    ".webp",
)  # fmt: skip
MOST_IMAGES = 10_000_000

# Images that Pillow does not know, or knows only with a plug-in.
_FOREIGN = (
    "heic heif hif jxl jxr wdp jp2 exr hdr svg psd xcf dcm dicom nii fits czi nd2 raw dng cr2 cr3 "
    "crw nef nrw arw sr2 raf orf rw2 pef srw 3fr iiq x3f"
)
_NO_PICTURES = ("BUFR", "GRIB", "HDF5", "MPEG")  # which Pillow identifies all the same
_NAMED = 5


def find_images(folder: Path) -> tuple[list[Path], list[str]]:
    """Those to train on, and a note on each kind that is left out."""
    files, hidden, others = list[Path](), list[Path](), defaultdict[str, list[Path]](list)
    for file, is_hidden in _walk(folder):
        if file.name.lower().endswith(SUFFIXES):
            (hidden if is_hidden else files).append(file)
        elif not is_hidden:
            others[file.suffix.lower()].append(file)
        if len(files) > MOST_IMAGES:
            raise ValueError(f"path={folder} holds more than {MOST_IMAGES:,} images")
    unread = [f for suffix, found in others.items() if _are_images(suffix, found) for f in found]
    # A camera's raw file beside its JPEG is no loss, and nor is an image that has been converted.
    stems = {file.with_suffix("") for file in files} if unread else set()
    if len(lost := [file for file in unread if file.with_suffix("") not in stems]) > len(files):
        kinds = sorted({file.suffix.lower() for file in lost})
        tests = " -o ".join(
            f"-iname {shlex.quote('*' + k)}" if k else "! -name '*.*'" for k in kinds
        )
        raise ValueError(
            f"path={folder} holds {len(files):,} images that can be read, and {len(lost):,} that "
            f"cannot: {name_some(lost, folder)}. Convert those to PNG or JPEG, or move them away. "
            f"With ImageMagick:\n  find {shlex.quote(str(folder))} -type f \\( {tests} \\) "
            "-exec mogrify -format png {} +"
        )
    if not files:
        raise ValueError(f"path={folder} holds no images ({' '.join(SUFFIXES)})")
    left_out = {"of an unread kind": unread, "hidden": hidden}
    return files, [
        f"{len(found):,} of the images left out, {why}: {name_some(found, folder)}"
        for why, found in left_out.items()
        if found
    ]


def name_some(files: list[Path], folder: Path) -> str:
    """The first few, with one of each suffix among them."""
    kinds = {file.suffix.lower(): file for file in reversed(files)}
    shown = sorted({*kinds.values(), *files[:_NAMED]})
    more = f" and {len(files) - len(shown):,} more" * (len(files) > len(shown))
    return ", ".join(str(file.relative_to(folder)) for file in shown) + more


def _walk(folder: Path) -> Iterator[tuple[Path, bool]]:
    """Each file, and whether it or a folder above it is hidden."""
    if not folder.is_dir():
        raise ValueError(f"path must be a folder of images, and {folder} is not a folder")

    def is_hidden(path: Path) -> bool:
        return any(part.startswith(".") for part in path.relative_to(folder).parts)

    def unreadable(error: OSError) -> None:
        if not is_hidden(Path(error.filename)):
            raise error

    seen = set()
    for parent, folders, names in os.walk(folder, onerror=unreadable, followlinks=True):
        here = Path(parent)
        # A run stored among the images has sample grids, which are not training data.
        if here.resolve() in seen or {"config.yaml", "metrics.csv"} <= set(names):
            folders.clear()
            continue
        if not (hidden := is_hidden(here)):
            seen.add(here.resolve())
        folders[:] = [
            name
            for name in sorted(folders)
            if not ((hidden or name.startswith(".")) and (here / name).is_symlink())
        ]
        for name in sorted(names):
            if not name.startswith("._"):  # what macOS keeps beside a file
                yield here / name, hidden or name.startswith(".")


def _are_images(suffix: str, files: list[Path]) -> bool:
    """By their suffix, or else by what the one in the middle holds."""
    if suffix[1:] in _FOREIGN.split():
        return True
    if not (file := files[len(files) // 2]).is_file():  # opening a pipe would wait
        return False
    try:
        with Image.open(file) as image:
            return image.format not in _NO_PICTURES
    except Exception:  # each of Pillow's decoders has errors of its own
        return False


def brightest(file: Path) -> int:
    """The largest value of an image with more than 8 bits to a channel; 0 for any other."""
    with _open(file) as image:
        if not (image.mode.startswith("I") or _has_low_bytes(image)):
            return 0
    values = _deep_values(file)
    return int((values[..., :3] if values.ndim == 3 else values).max())


def read_image(file: Path, size: int, bits: int = 16) -> Image.Image:
    """An RGB square. Transparent parts become white, and a file of 16 bits uses only `bits`."""
    with _open(file) as opened:
        opened.draft(None, (2 * size, 2 * size))  # lets JPEG decode at a fraction of its size
        deep = opened.mode.startswith(("I", "F")) or _has_low_bytes(opened)
        image = None if deep else ImageOps.exif_transpose(opened)
    if image is None:  # Pillow would clip these at 255, or keep only their high bytes
        values = _deep_values(file)
        top = 1.0 if values.dtype.kind == "f" else 2**bits - 1
        tops = np.array([top, top, top, 65535]) if values.shape[2:] == (4,) else top
        if not (values.min() >= 0 and (values <= tops).all()):
            raise ValueError(f"its values are not between 0 and {top}")
        image = Image.fromarray(np.rint(values * (255 / tops)).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return ImageOps.fit(image.convert("RGB"), (size, size), Image.Resampling.LANCZOS)


def has_more_frames(file: Path) -> bool:
    with _open(file) as image:  # the second frame of a JPEG is a preview
        return image.format != "MPO" and bool(getattr(image, "is_animated", False))


@contextmanager
def _open(file: Path) -> Iterator[Any]:
    with Image.open(file) as image:
        tags = getattr(image, "tag_v2", {})
        if tags.get(PLANAR_CONFIGURATION) == 2 and tags.get(BITSPERSAMPLE, ())[:2] == (16, 16):
            raise ValueError("its 16-bit colours lie in planes, which Pillow misreads")
        if image.format == "PPM" and image.tile[0][::3] == ("ppm", ("RGB", 65535)):
            image.tile = [image.tile[0]._replace(codec_name="raw", args="RGB;16B")]
        yield image


def _raw_mode(tile: Any) -> Any:
    return tile.args[0] if isinstance(tile.args, tuple) and tile.args else tile.args


def _has_low_bytes(image: Any) -> bool:
    """Whether it is in colour and has 16 bits to a channel."""
    return any(re.fullmatch(r"RGB[AX]?;16[BLN]", str(_raw_mode(tile))) for tile in image.tile[:1])


def _deep_values(file: Path) -> NDArray[Any]:
    with _open(file) as image:
        in_colour = _has_low_bytes(image)
        values = np.asarray(ImageOps.exif_transpose(image))
    if not in_colour:
        return values
    # Pillow has no mode for such pixels. Told the other byte order, it gives their low bytes.
    with _open(file) as image:
        for place, tile in enumerate(image.tile):
            mode = _raw_mode(tile)
            big = mode[-1] == "B" or (mode[-1] == "N" and sys.byteorder == "big")
            mode = mode[:-1] + ("L" if big else "B")
            args = (mode, *tile.args[1:]) if isinstance(tile.args, tuple) else mode
            image.tile[place] = tile._replace(args=args)
        low = np.asarray(ImageOps.exif_transpose(image))
    return np.asarray(256 * values.astype(np.uint16) + low)
