"""What reaches wandb, read back from real offline runs."""

import json
import socket
import subprocess
import sys

import pandas as pd
import pytest
import wandb

from commands import TINY_GAN, summary, train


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
    parts = records(folder)
    assert len(parts) == 2 and len({part.name.split("-")[3] for part in parts}) == 1
    rows = [row for part in parts for row in history(part, "step", "error")["rows"]]
    written = pd.read_csv(folder / "metrics.csv")
    assert [row["step"] for row in rows] == written.step.tolist()
    assert [row["error"] for row in rows] == pytest.approx(written.error.tolist())


def broken(*_, **__):
    raise RuntimeError("wandb broke")


@pytest.mark.parametrize("part", ["wandb.init", "wandb.Run.log", "wandb.Run.finish"])
def test_a_failing_wandb_never_ends_training(part, tmp_path, monkeypatch):
    monkeypatch.setattr(part, broken)
    result = train("steps=100 hydra.run.dir=run")
    assert result.code == 0 and result.err.count("wandb broke") == 1
    assert summary(tmp_path / "run")["status"] == "finished"


def test_online_without_a_key_stays_offline_and_does_not_prompt(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(wandb, "login", lambda **options: asked.append(options))
    result = train("steps=10 logger.mode=online hydra.run.dir=run")
    assert asked == [{"prompt": False, "verify": False}]
    assert "wandb login" in result.err and len(records(tmp_path / "run")) == 1
