"""Users' own images in, and samples out."""

import os
import shutil
import struct
import zlib

import numpy as np
import pytest
import torch
from PIL import Image

from commands import QUIET, ROOT, TINY_GAN, call, checkpoint, run, train
from twinstep.cli import sample
from twinstep.data.image_files import read_image
from twinstep.data.image_folder import ImageFolder
from twinstep.gan.sampler import latents
from twinstep.sampling import load_generator

pytestmark = pytest.mark.usefixtures("without_curves")

# Dark on the left and light on the right, with a white top-left corner.
GREY = np.tile(np.linspace(20, 220, 32).round().astype(np.uint8), (32, 1))
GREY[:8, :8] = 255
PICTURE = Image.fromarray(GREY)


def turned(path):
    exif = Image.Exif()
    exif[0x0112] = 6  # to be shown turned clockwise
    PICTURE.transpose(Image.Transpose.ROTATE_90).save(path, exif=exif, quality=100)


def see_through(path):
    layers = np.dstack([np.where(GREY == 255, 0, GREY)] * 3 + [np.where(GREY == 255, 0, 255)])
    Image.fromarray(layers.astype(np.uint8)).save(path)


SPELLINGS = {
    "grey.png": PICTURE.save,
    "colour.PNG": PICTURE.convert("RGB").save,
    "palette.gif": PICTURE.convert("P").save,
    "print.JPG": lambda path: PICTURE.convert("CMYK").save(path, quality=100),
    "deep.png": Image.fromarray(GREY.astype(np.uint16) * 257).save,
    "deep.tiff": Image.fromarray((GREY.astype(np.uint16) * 257).astype(">u2")).save,
    "deep.pgm": Image.fromarray(GREY.astype(np.uint16) * 257).save,
    "float.tif": Image.fromarray(GREY.astype(np.float32) / 255).save,
    "turned.jpeg": turned,
    "see-through.png": see_through,
    "wide.bmp": Image.fromarray(np.pad(GREY, ((0, 0), (9, 9)), "edge")).save,
    "large.webp": lambda path: PICTURE.resize((96, 96), Image.Resampling.NEAREST).save(
        path, lossless=True
    ),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_gives_the_same_picture(name, tmp_path):
    SPELLINGS[name](tmp_path / name)
    pixels = np.asarray(read_image(tmp_path / name, 32), float)
    assert pixels.shape == (32, 32, 3) and np.abs(pixels - GREY[..., None]).mean() < 1


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "pictures"
    (folder / "sub" / "deeper").mkdir(parents=True)
    (folder / ".thumbnails").mkdir()
    for i, (name, save) in enumerate(SPELLINGS.items()):
        save(folder / ["", "sub", "sub/deeper"][i % 3] / name)
    for stray in "notes.txt", "Thumbs.db", "._grey.png", ".thumbnails/small.png":
        (folder / stray).write_text("not an image")
    (folder / "sub" / "loop").symlink_to(folder)
    return folder


def test_a_folder_is_decoded_once_and_read_from_disk(folder, tmp_path, monkeypatch):
    first = ImageFolder(0, folder, 32, root=tmp_path)
    assert len(first) == len(SPELLINGS) and isinstance(first.pixels, np.memmap)
    with monkeypatch.context() as patch:
        patch.setattr(Image, "open", None)
        assert np.array_equal(ImageFolder(0, folder, 32, root=tmp_path).pixels, first.pixels)
    Image.new("L", (9, 9)).save(folder / "grey.png")
    assert (ImageFolder(0, folder, 32, root=tmp_path).pixels == 0).all((1, 2, 3)).sum() == 1


def test_unreadable_images_are_named(folder, tmp_path):
    (folder / "cut.png").write_bytes((folder / "grey.png").read_bytes()[:-40])
    (folder / "sub" / "empty.jpg").touch()
    result = train(f"data=images data.path={folder} data.root={tmp_path}")
    assert result.code == 2 and "cut.png" in result.err and "empty.jpg" in result.err
    assert not list(tmp_path.glob("images/*.rgb*"))


def colour_png(path, values):
    """Pillow writes no colour with 16 bits."""
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    head = struct.pack(">2I5B", *values.shape[1::-1], 16, 2, 0, 0, 0)
    chunks = b"IHDR" + head, b"IDAT" + zlib.compress(rows), b"IEND"
    framed = (struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_the_whole_set_is_scaled_by_the_depth_that_it_uses(bits, tmp_path):
    bright = np.rint(GREY * (0.9 * (2**bits - 1) / 255)).astype(np.uint16)
    Image.fromarray(bright).save(tmp_path / "a.png")
    Image.fromarray(bright // 8).save(tmp_path / "b.tif", compression="tiff_lzw")
    colour_png(tmp_path / "c.png", np.dstack([bright, bright // 2, bright // 8]))
    PICTURE.save(tmp_path / "d.png")
    (tmp_path / "e.ppm").write_bytes(b"P6 32 32 65535\n" + bright.repeat(3).astype(">u2").tobytes())
    shares = np.array([[0.9] * 3, [0.9 / 8] * 3, [0.9, 0.9 / 2, 0.9 / 8], [1] * 3, [0.9] * 3])
    found = ImageFolder(0, tmp_path, 32, root=tmp_path)
    np.testing.assert_allclose(found.pixels, shares[:, None, None] * GREY[..., None], atol=1.5)


def test_images_that_are_left_out_are_counted_and_named(folder, tmp_path, capsys):
    PICTURE.save(folder / "scan.tga")
    PICTURE.save(folder / "download", "png")
    PICTURE.save(folder / "stack.tif", save_all=True, append_images=[PICTURE])
    (folder / "IMG_1.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    for _ in "decoding", "from the cache":
        ImageFolder(0, folder, 32, root=tmp_path)
        assert capsys.readouterr().err.splitlines() == [
            "note: 3 of the images left out, of an unread kind: IMG_1.HEIC, download, scan.tga",
            "note: 1 of the images left out, hidden: .thumbnails/small.png",
            "note: all frames but the first left out of 1 files: stack.tif",
        ]
    for k in range(20):
        (folder / f"DSC{k}.NEF").touch()
    with pytest.raises(ValueError, match=r"13 images that can be read, and 23 (.|\n)*'\*\.nef'"):
        ImageFolder(0, folder, 32, root=tmp_path)
    for k in range(20):
        PICTURE.save(folder / f"DSC{k}.jpg")
    assert len(ImageFolder(0, folder, 32, root=tmp_path)) == 33


def repaint(path):
    """Other pixels, under the same name, size and time."""
    before = path.stat()
    path.write_bytes(path.read_bytes()[:-300] + bytes(300))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_a_cache_is_whole_and_current_and_alone(folder, tmp_path):
    first = np.array(ImageFolder(0, folder, 32, root=tmp_path).pixels)
    for suffix in "rgb", "json":
        (stored,) = tmp_path.glob(f"images/*.{suffix}")
        stored.write_bytes(stored.read_bytes()[:-9])
        assert np.array_equal(ImageFolder(0, folder, 32, root=tmp_path).pixels, first)
    (
        ImageFolder(0, folder, 40, root=tmp_path),
        ImageFolder(0, folder / "sub" / "deeper", 32, root=tmp_path),
    )
    assert len(list(tmp_path.glob("images/*.rgb"))) == 3
    repaint(folder / "sub" / "wide.bmp")
    assert not np.array_equal(ImageFolder(0, folder, 32, root=tmp_path).pixels, first)
    assert len(list(tmp_path.glob("images/*.rgb"))) == 2


def test_a_run_on_images_from_the_first_release_resumes(tmp_path):
    shutil.copytree(ROOT / "tests" / "stored" / "format1-images", tmp_path, dirs_exist_ok=True)
    assert train("resume=run steps=2 data.path=in data.root=cache").code == 0
    assert checkpoint(tmp_path / "run")["iteration"] == 2


@pytest.mark.parametrize("size", [48, 128])
def test_training_resuming_and_sampling(size, folder, tmp_path):
    setting = f"data=images data.root={tmp_path} data.size={size} model.width=1 data.batch_size=2"
    stored = run(folder / "run", setting, f"data.path={folder} steps=1")
    moved = shutil.copytree(folder, tmp_path / "moved", symlinks=True, ignore=lambda *_: ["loop"])
    assert train(QUIET, f"resume={stored} steps=2 data.path={moved}").code == 0
    assert load_generator(stored).images(0, 3).shape == (3, 3, size, size)
    repaint(moved / "sub" / "wide.bmp")
    assert "other contents" in train(f"resume={stored} steps=3").err
    (moved / "grey.png").unlink()
    assert "not those of the run" in train(f"resume={stored} steps=3").err


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    setting = f"{TINY_GAN} steps=12 model.ema_decay=0.5 optimizer.lr=0.01"
    return run(tmp_path_factory.mktemp("stored"), setting)


def test_an_image_is_the_same_in_any_batch(stored):
    whole, generator = load_generator(stored).images(0, 300, seed=5), load_generator(stored)
    for batch in 1, 7, 200:
        parts = [generator.images(i, min(i + batch, 300), seed=5) for i in range(0, 300, batch)]
        assert torch.equal(torch.cat(parts), whole)
    assert not torch.equal(generator.images(0, 300, seed=6), whole)


def test_the_command_writes_grids_and_single_images(stored, tmp_path):
    sheet = call(sample.main, stored).out.strip()
    assert np.array_equal(Image.open(sheet), Image.open(stored / "figures" / "samples-0000012.png"))
    call(sample.main, stored, "--single --count 3 --seed 4 --iterate average --out few")
    expected = load_generator(stored, "average").images(0, 3, seed=4)[:, 0]
    assert np.array_equal([Image.open(path) for path in sorted(tmp_path.glob("few/*"))], expected)
    assert "no generator" in call(sample.main, run(tmp_path / "game", "steps=1")).err
    assert "no checkpoint" in call(sample.main, "nowhere").err


@pytest.mark.parametrize("iterate", ["z", "x", "average"])
def test_batchnorm_statistics_fit_the_chosen_weights(stored, iterate):
    generator = load_generator(stored, iterate)
    inputs = latents(9, "test", 0, 4000, generator.latent)
    frozen = generator(inputs)
    assert (frozen - generator.train()(inputs)).abs().mean() < 0.05 * frozen.std()


def test_the_average_is_exponential(tmp_path):
    folder, setting = tmp_path / "run", f"{TINY_GAN} model.ema_decay=0.5 optimizer.lr=0.01"
    before = checkpoint(run(folder, setting, "steps=10"))["state_dict"]
    train(f"resume={folder} steps=11")
    after = checkpoint(folder)["state_dict"]
    expected = (before["average.0.weight"] + after["generator.0.weight"]) / 2
    torch.testing.assert_close(after["average.0.weight"], expected)
