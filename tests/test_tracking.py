"""What reaches wandb, read back from real offline runs."""

import itertools
import json
import socket
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import wandb
from PIL import Image

from commands import TINY_GAN, summary, train
from twinstep.training.loggers.album import Album

pytestmark = pytest.mark.usefixtures("without_curves")


def history(run, *keys):
    command = [sys.executable, "-m", "wandb", "leet", "history", str(run), "--keys", ",".join(keys)]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def records(folder):
    return sorted(folder.glob("wandb/offline-run-*"))


def test_each_job_of_a_sweep_is_its_own_offline_run(tmp_path, monkeypatch):
    monkeypatch.delenv("WANDB_MODE")
    monkeypatch.setattr(socket, "gethostname", lambda: "a-private-name")
    made, init = [], wandb.init
    monkeypatch.setattr(wandb, "init", lambda **options: made.append(options) or init(**options))
    result = train(
        f"-m {TINY_GAN} steps=4 eval.every=2 optimizer=adam3,sadam hydra.sweep.dir=sweep"
    )
    assert result.out.count("wandb sync") == 2
    first, second = made
    assert first["group"] == second["group"] == "sweep" and first["id"] != second["id"]
    assert first["mode"] == "offline" and second["config"]["optimizer"]["betas"] == [0.5, 0.9]
    for job in "0", "1":
        (record,) = records(tmp_path / "sweep" / job)
        assert len(list(record.glob("files/media/images/samples_*.png"))) == 2
        assert b"a-private-name" not in next(record.glob("*.wandb")).read_bytes()


def test_curves_carry_on_after_a_resume(tmp_path):
    folder = tmp_path / "run"
    train(f"steps=10 hydra.run.dir={folder}")
    train(f"resume={folder} steps=30")
    (record,), (earlier,) = records(folder), folder.glob("wandb/replaced/*")
    assert record.name.split("-")[3] == earlier.name.split("-")[3]
    rows = history(record, "step", "error")["rows"]
    written = pd.read_csv(folder / "metrics.csv")
    assert [row["step"] for row in rows] == written.step.tolist()
    assert [row["error"] for row in rows] == pytest.approx(written.error.tolist())


def broken(*_, **__):
    raise RuntimeError("wandb broke")


@pytest.mark.parametrize("part", ["wandb.init", "wandb.Run.log", "wandb.Run.finish"])
def test_a_failing_wandb_never_ends_training(part, tmp_path, monkeypatch):
    monkeypatch.setattr(part, broken)
    result = train("steps=100 hydra.run.dir=run")
    assert result.code == 0 and result.err.count("wandb broke") == 2  # it tries again at the end
    assert summary(tmp_path / "run")["status"] == "finished"


def test_a_record_that_fails_midway_is_written_again_at_the_end(tmp_path, monkeypatch):
    log, calls = wandb.Run.log, itertools.count()
    monkeypatch.setattr(
        wandb.Run, "log", lambda *a, **k: (broken if next(calls) == 3 else log)(*a, **k)
    )
    assert train("steps=10 hydra.run.dir=run").err.count("wandb broke") == 1
    (record,) = records(tmp_path / "run")
    steps = [row["step"] for row in history(record, "step")["rows"]]
    assert steps == pd.read_csv("run/metrics.csv").step.tolist()


def test_a_failure_spares_a_run_of_the_users_own(monkeypatch):
    with wandb.init(mode="offline") as own:
        monkeypatch.setattr(wandb, "init", broken)
        assert "wandb broke" in train("steps=3").err
        own.log({"alive": 1})
        assert own.summary["alive"] == 1


def test_the_album_keeps_every_kind_of_image(tmp_path):
    pixels = np.arange(48, dtype=np.uint8).reshape(4, 4, 3)
    Image.fromarray(pixels).save("file.png")
    kinds = ["file.png", pixels, Image.fromarray(pixels), wandb.Image(pixels, caption="a")]
    Album(tmp_path / "album").add(3, {"val/all": kinds, "one": pixels})
    found = Album(tmp_path / "album").at(3)
    kept = [np.asarray(Image.open(path)) for path in (*found["val/all"], found["one"])]
    np.testing.assert_array_equal(kept, [pixels] * 5)
    assert not Album(tmp_path / "album").at(4)


def test_online_without_a_key_stays_offline_and_does_not_prompt(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(wandb, "login", lambda **options: asked.append(options))
    result = train("steps=10 logger.mode=online hydra.run.dir=run")
    assert asked == [{"prompt": False, "verify": False}]
    assert "wandb login" in result.err and len(records(tmp_path / "run")) == 1
