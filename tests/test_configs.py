"""Every config option and preset composes and runs."""

import subprocess
import sys

import numpy as np
import pytest
import yaml
from PIL import Image

from commands import QUIET, ROOT, summary, train
from twinstep.data.image_sets import Cifar10, ImageSet
from twinstep.papers.plan import PRESETS

CONF = ROOT / "conf"
# test_ddp.py runs ddp_cpu. test_cuda.py runs gpu, and test_mistakes.py its refusal and ddp's.
ELSEWHERE = {"trainer=ddp_cpu", "trainer=gpu", "trainer=ddp"}
ELSEWHERE |= {f"experiment={name}" for name in PRESETS}  # test_claims.py runs these
ADDITIONS = "callbacks", "loggers", "scheduler"


def options(group):
    return sorted(f"{group}={path.stem}" for path in (CONF / group).glob("*.yaml"))


@pytest.fixture(autouse=True)
def _small_inputs(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    pixels = rng.integers(256, size=(8, 32, 32, 3), dtype=np.uint8)

    def stand_in(self, seed: int, batch_size: int = 64, root: str | None = None):
        ImageSet.__init__(self, pixels, seed, batch_size, root)

    monkeypatch.setattr(Cifar10, "__init__", stand_in)
    Image.fromarray(pixels[0]).save(tmp_path / "one.png")
    np.savetxt(
        tmp_path / "log.csv", rng.normal(size=(300, 2)), delimiter=",", header="u,y", comments=""
    )


def shrunk(option):
    """Overrides that make `option` quick, and that give it the inputs it needs."""
    name = option.partition("=")[2]
    if option.startswith("model="):
        option += f" data={'digits' if name.endswith('gan') else name}"
    config = yaml.safe_load(train(option, "--cfg job").out)
    extra = {
        "images": "data.path=. data.root=.cache data.size=32",
        "dataset": "data.dataset._target_=conditional_gan.Digits",
        "own_game": "data._target_=matrix_game.MatrixGame",
        "file": "data.path=log.csv data.target=y",
    }.get(config["data"]["name"], "")
    if config["model"]["name"].endswith("gan"):
        extra += " model.width=2 data.batch_size=4 eval.samples=0 objective=null"
    if name in ("digits", "digits_tuned", "recipe_search") and option.startswith("experiment="):
        extra += " seed=0" + " optimizer.lr=5e-4 model.penalty=1" * (name == "recipe_search")
    return f"{option} {extra} steps={200 if name == 'file' else 2}"


@pytest.mark.parametrize(
    "option",
    [
        o
        for group in ("model", "data", "optimizer", "trainer", "experiment", *ADDITIONS)
        for o in options(group)
        if o not in ELSEWHERE
    ],
)
def test_option(option, tmp_path):
    result = train(QUIET, shrunk(option), "hydra.run.dir=out hydra.sweep.dir=out")
    assert result.code == 0, result.err
    folders = [path.parent for path in (tmp_path / "out").rglob("config.yaml")]
    assert folders and {summary(folder)["status"] for folder in folders} == {"finished"}


def test_the_real_cifar10(shared_data, tmp_path, monkeypatch):
    monkeypatch.undo()
    subprocess.run([sys.executable, shared_data / "cifar10" / "unpack.py", tmp_path], check=True)
    data = Cifar10(0, root=tmp_path)
    assert data.pixels.shape == (50_000, 32, 32, 3)
    # The channel means that are commonly used to normalise it.
    np.testing.assert_allclose(
        data.pixels.mean((0, 1, 2)) / 255, [0.4914, 0.4822, 0.4465], atol=1e-4
    )
