"""Users' own networks, losses and Datasets, by config alone."""

import json
import re
import shlex
import shutil
import sys

import numpy as np
import pytest
import torch
import yaml
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import own
from commands import (
    QUIET,
    ROOT,
    TINY_GAN,
    assert_same_run,
    assert_same_state,
    call,
    checkpoint,
    run,
    summary,
    train,
)
from twinstep.cli import evaluate, sample
from twinstep.data.dataset import DatasetImages
from twinstep.data.image_folder import ImageFolder
from twinstep.gan import dcgan
from twinstep.gan.sampler import Sampler
from twinstep.models import GAN
from twinstep.sampling import load_generator

pytestmark = pytest.mark.usefixtures("without_curves")

DATA = "data=dataset data.dataset._target_=own.Pictures data.batch_size=4 model.latent=3"
OWN = f"{DATA} model.generator._target_=own.Generator model.critic._target_=own.Critic"


@pytest.mark.parametrize(
    "setting",
    [
        "model.loss=own.hinge +model.generator.dropout=0.3 model.ema_decay=0.9 "
        "eval.iterate=average",
        "optimizer=extra_adam +trainer.accumulate_grad_batches=2 +trainer.gradient_clip_val=0.1",
        "optimizer=alt_adam model.loss=non_saturating model.penalty=1 +data.dataset.shape=[5,5,2] "
        "+data.dataset.form=array",
    ],
)
def test_random_layers_and_augmentations_resume_to_the_same_bits(setting, tmp_path):
    common = f"{OWN} {setting} model.log_every=2 eval.every=4"
    whole = run(tmp_path / "whole", common, "steps=7")
    torch.manual_seed(1)
    parts = run(tmp_path / "parts", common, "steps=3")
    assert train(f"resume={parts} steps=7 trust=[own] data.workers=2").code == 0
    assert_same_run(parts, whole)
    grid = call(sample.main, parts, "--trust own").out.strip()
    assert np.array_equal(Image.open(grid), Image.open(whole / "figures" / "samples-0000007.png"))


def test_a_function_of_scores_is_the_named_loss(tmp_path):
    mine, named = (
        run(tmp_path / loss, TINY_GAN, f"steps=3 model.loss={loss}")
        for loss in ("own.hinge", "hinge")
    )
    assert_same_state(mine, named)
    assert summary(mine)["penalty"] == 0
    assert load_generator(mine).images(0, 1).shape == (1, 1, 8, 8)  # sampling needs no loss


def test_the_example_as_the_manual_runs_it(tmp_path):
    text = (ROOT / "docs" / "build-on-it.md").read_text("utf-8")
    block = re.search(r"```bash\nexport PYTHONPATH=examples\n(.*?)```", text, re.S)[1]
    start, resume, sampling, _ = (
        " ".join(shlex.split(line.removeprefix("python "))[1:])
        for line in block.replace("\\\n", "").splitlines()
    )
    assert len((ROOT / "examples" / "conditional_gan.py").read_text().splitlines()) < 80
    assert train(start, QUIET, "steps=150 eval.every=100").code == 0
    assert train(resume, "steps=300").code == 0
    assert train(start, QUIET, "steps=300 eval.every=100 hydra.run.dir=whole").code == 0
    (folder,) = tmp_path.glob("outputs/*")
    assert_same_run(folder, tmp_path / "whole")
    assert call(sample.main, sampling).code == 0

    # Each class's samples lie nearest to that class's mean image.
    digits = sys.modules["conditional_gan"].Digits()
    means = [digits.images[digits.labels == k, :, 1:-1, 1:-1].mean(0) for k in range(10)]
    made = load_generator(folder, trust=["conditional_gan"]).images(0, 200) / 255
    nearest = torch.cdist(made.flatten(1), torch.stack(means).flatten(1)).argmin(1)
    assert (nearest == torch.arange(200) % 10).float().mean() > 0.7


def test_the_built_in_networks_take_labels_and_are_scored_as_stored(tmp_path):
    folder = run(tmp_path / "run", TINY_GAN, "model.classes=10 steps=5 eval.samples=40")
    assert checkpoint(folder)["state_dict"]["class_counts"].sum() == 5 * 8
    generator = load_generator(folder)
    assert torch.equal(generator.images(0, 20, label=3)[13], generator.images(0, 20)[13])
    assert not torch.equal(generator.images(0, 1, label=3), generator.images(0, 1, label=4))
    assert json.loads(call(evaluate.main, folder).out)["digit_fid"] == summary(folder)["digit_fid"]
    assert "no label 10" in call(sample.main, folder, "--label 10").err


def test_scores_meet_each_class_as_often_as_training_did():
    class Showing(torch.nn.Linear):
        def forward(self, latent, labels):
            return labels.view(-1, 1, 1, 1) / 127.5 - 1

    sampler = Sampler(Showing(1, 1), 2, torch.tensor([700, 0, 200, 100]))
    counts = sampler.images(0, 1000, as_trained=True).flatten().bincount()
    assert counts.tolist() == pytest.approx([700, 0, 200, 100], abs=3)


def test_a_folders_subfolders_are_its_classes(tmp_path):
    for name in "dog/a", "cat/deep/b", "cat/c":
        (path := tmp_path / "pets" / f"{name}.png").parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4), 255 * name.startswith("dog")).save(path)
    pets = ImageFolder(0, tmp_path / "pets", 32, root=tmp_path)
    assert pets.labels.tolist() == (pets.pixels[:, 0, 0, 0] // 255).tolist() == [0, 0, 1]


@given(size=st.integers(2, 70), channels=st.integers(1, 5))
def test_the_built_in_networks_fit_any_square(size, channels):
    images = dcgan.generator(channels, size, 3, 1)(torch.zeros(2, 3))
    assert images.shape == (2, channels, size, size)
    assert dcgan.critic(channels, size, 1)(images).shape == (2,)


@pytest.mark.parametrize("shape", [(10, 6, 3), (28, 28, 1), (8, 8, 4)], ids=str)
@pytest.mark.parametrize("form", ["pil", "array", "channels first", "float", "float array"])
def test_every_form_of_an_item_gives_the_same_image(form, shape):
    pictures, indices = own.Pictures(shape, "uint8"), np.arange(20)
    expected = DatasetImages(0, pictures).take(indices)
    pictures.form = form
    assert expected.shape == (20, shape[2], *shape[:2])
    assert torch.equal(DatasetImages(0, pictures).take(indices), expected)


def test_augmentations_differ_at_each_visit():
    images = DatasetImages(0, own.Pictures(count=1)).read(np.zeros(64, int), range(64))
    assert len(images.unique(dim=0)) == 8


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        (f"{OWN} +data.dataset.form=normalised", "Leave out Normalize"),
        (f"{OWN} +data.dataset.form=unscaled", "floats must lie in [0, 1]"),
        (f"{OWN} +data.dataset.form=dict", "It holds a dict"),
        (f"{OWN} +data.dataset.form=ragged", "Give them one size"),
        (f"{OWN} +data.dataset.shap=1", "Did you mean data.dataset.shape?"),
        (f"{OWN} +model.generator.size=9", "the generator made a batch of shape (4, 3, 9, 9)"),
        (f"{OWN} model.graph=true", "model.graph needs torch's own layers"),
        (f"{DATA} +data.dataset.shape=[8,8,3] model.classes=2", "which is no whole number"),
        (f"{OWN} +data.dataset.shape=[8,8,4] eval.samples=20", "these have 4 channels"),
        (f"{OWN} +callbacks.a._target_=own.Hoarding", "numpy"),
        (f"{OWN} objective=nothing", "nothing logged its objective"),
        (DATA, "need square images, and these are 10×6"),
    ],
)
def test_mistakes(setting, message):
    result = train(QUIET, setting, "steps=3")
    assert result.code == 2 and message in result.err, result.err
    assert "Traceback" not in result.err


def test_an_error_in_the_users_code_shows_its_traceback(tmp_path, monkeypatch):
    (tmp_path / "lacking.py").write_text("import a_library_that_is_missing")
    monkeypatch.syspath_prepend(tmp_path)
    for setting, line in [
        ("model.critic._target_=own.Broken", 'int("not a number")'),
        ("data.dataset._target_=own.Broken", 'int("not a number")'),
        ("data.dataset._target_=lacking.Data", "import a_library_that_is_missing"),
    ]:
        result = train(QUIET, OWN, setting)
        assert result.code == 1 and "Traceback" in result.err and line in result.err


def test_any_error_shows_its_traceback_on_request(monkeypatch):
    monkeypatch.setenv("HYDRA_FULL_ERROR", "1")
    for mistake in "steps=0", "optimizer=adam4", "-m steps=0":
        assert "Traceback" in train(mistake).err
    assert "Traceback" in call(sample.main, "nowhere").err


def test_a_stored_run_imports_only_what_trust_names(tmp_path, monkeypatch):
    folder = run(tmp_path / "run", OWN, "steps=2")
    monkeypatch.delitem(sys.modules, "own")
    for result in (
        train(f"resume={folder} steps=3"),
        *(call(c.main, folder) for c in (sample, evaluate)),
    ):
        assert result.code == 2 and "--trust own" in result.err
    for load in load_generator, lambda run: GAN.load_from_checkpoint(run / "checkpoints/last.ckpt"):
        with pytest.raises(ValueError, match=r"own\.Generator"):
            load(folder)
    assert "own" not in sys.modules
    assert train(f"resume={folder} steps=3 trust=[own]").code == 0
    assert train(f"resume={folder} steps=4").code == 2  # the run does not remember the trust
    assert train(OWN, f"resume={folder} steps=4").code == 0  # naming them again is trust too


@pytest.mark.parametrize(
    "planted",
    [
        {"_target_": "own.os.mkdir", "path": "ran"},
        {"_target_": "twinstep.data.image_folder.os.mkdir", "path": "ran"},
        {"_target_": "twinstep.data.image_folder.FileLock", "lock_file": "ran"},
        {"_target_": "twinstep.data.file_results.write"},
        {"_target_": "pytorch_lightning.loggers.WandbLogger"},
        {
            "_target_": "pytorch_lightning.callbacks.Timer",
            "duration": [{"_target_": "os.mkdir", "path": "ran"}],
        },
    ],
    ids=lambda planted: planted["_target_"],
)
def test_trust_does_not_reach_what_a_module_has_imported(planted, tmp_path):
    folder = shutil.copytree(ROOT / "tests" / "stored" / "format1-gan", tmp_path / "run")
    config = yaml.safe_load((folder / "config.yaml").read_text())
    config |= {"format_version": 2, "scheduler": {}, "loggers": {}, "callbacks": {"a": planted}}
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    assert "imports nothing foreign" in train(f"resume={folder} steps=4 trust=[own]").err
    assert not (tmp_path / "ran").exists()


def test_an_interpolation_in_a_stored_config_makes_nothing(tmp_path):
    folder = run(tmp_path / "run", "steps=1")
    config = yaml.safe_load((folder / "config.yaml").read_text())
    hidden = ["${oc.create:{_target_:os.mkdir,path:ran}}"]
    config["callbacks"]["a"] = {"_target_": "pytorch_lightning.callbacks.Timer", "_args_": hidden}
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    assert "cannot take the text" in train(f"resume={folder} steps=2").err
    assert not (tmp_path / "ran").exists()


def test_a_model_and_data_of_ones_own(tmp_path):
    for group, text in {
        "model/counting": "{_target_: own.Counting, name: counting}",
        "data/goal": "# @package _global_\ndata: {_target_: own.Goal, name: goal, place: 8}",
        "optimizer/default/counting": "# @package _global_\ndefaults: [/optimizer/custom]",
    }.items():
        (path := tmp_path / "mine" / f"{group}.yaml").parent.mkdir(parents=True)
        path.write_text(text)
    options = "model=counting data=goal optimizer._target_=torch.optim.SGD optimizer.lr=0.5"
    folder = run(tmp_path / "run", options, "steps=3 --config-dir mine")
    assert train(f"resume={folder} steps=5 trust=[own]").code == 0
    assert (folder / "metrics.csv").read_text() == "step,distance\n2,2.0\n4,0.5\n5,0.25\n"
