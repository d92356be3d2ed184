"""Real processes that are killed, signalled or starved of disk."""

import os
import random
import resource
import signal
import time
from functools import partial
from pathlib import Path

import pytest
import torch

from commands import (
    QUIET,
    TINY_GAN,
    assert_same_run,
    checkpoint,
    row_count,
    run,
    start,
    summary,
    train,
    wait_until,
)

GAN = f"{TINY_GAN} steps=250 model.log_every=1 eval.every=50"


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return run(tmp_path_factory.mktemp("unbroken"), GAN)


def test_twenty_kills_lose_nothing(unbroken, tmp_path):
    folder, log, rng = tmp_path / "run", tmp_path / "log", random.Random(0)
    arguments = f"{QUIET} {GAN} hydra.run.dir={folder} checkpoint.every_seconds=0.01"
    reached, config = [], folder / "config.yaml"
    for kill in range(20):
        process = start(log, arguments)
        # The first dies before it has a checkpoint. The others die in a step, a save or a row.
        goal = row_count(folder) + rng.randint(1, 8)
        begun = (lambda goal=goal: row_count(folder) >= goal) if kill else config.exists
        wait_until(begun, process)
        time.sleep(rng.uniform(0, 0.02) * bool(kill))
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL, log.read_text()
        reached += [checkpoint(folder)["iteration"]] if kill else []
        arguments = f"resume={folder}"
    assert reached == sorted(reached) and reached[-1] > 20
    assert train(arguments).code == 0
    assert_same_run(folder, unbroken)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_saves_at_a_step_boundary(number, unbroken, tmp_path):
    folder, log = tmp_path / "run", tmp_path / "log"
    process = start(log, QUIET, GAN, f"hydra.run.dir={folder}")
    wait_until(lambda: row_count(folder) > 5, process)
    os.kill(process.pid, signal.SIGSTOP)  # it keeps its folder while another run tries to take it
    second = train(f"resume={folder}")
    os.kill(process.pid, number)
    os.kill(process.pid, signal.SIGCONT)
    process.join()
    assert second.code == 2 and "another run is using" in second.err
    assert process.exitcode == 128 + number and "Traceback" not in log.read_text()
    assert summary(folder)["status"] == "interrupted"
    assert 5 < summary(folder)["steps"] == checkpoint(folder)["iteration"] < 250
    assert train(f"resume={folder}").code == 0
    assert_same_run(folder, unbroken)


def test_a_save_that_runs_out_of_room_keeps_the_last_checkpoint(unbroken, tmp_path):
    folder, log = run(tmp_path / "run", GAN, "steps=10"), tmp_path / "log"
    before = (folder / "checkpoints" / "last.ckpt").read_bytes()
    full = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (len(before) // 2,) * 2)
    process = start(log, f"resume={folder} steps=20", prepare=full)
    process.join()
    assert process.exitcode == 2
    assert "could not save" in log.read_text() and "Traceback" not in log.read_text()
    assert [path.read_bytes() for path in (folder / "checkpoints").iterdir()] == [before]
    assert train(f"resume={folder} steps=250").code == 0
    assert_same_run(folder, unbroken)


def test_a_full_disk_is_named(tmp_path):
    if not Path("/dev/full").exists():
        pytest.skip("this system has no /dev/full")
    folder = run(tmp_path / "run", "steps=10")
    (folder / "checkpoints" / "last.ckpt.partial").symlink_to("/dev/full")
    assert "No space left" in train(f"resume={folder} steps=20").err
    assert checkpoint(folder)["iteration"] == summary(folder)["steps"] == 10


class Planted:
    def __reduce__(self):
        return open, ("ran", "w")


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[content.index(b"iteration")] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:2000]), "truncated or damaged"),
        (lambda path: path.write_bytes(b""), "truncated or damaged"),
        (flip_a_byte, "truncated or damaged"),
        (lambda path: path.unlink(), "is missing"),
        (lambda path: torch.save({"format_version": 99}, path), "Upgrade twinstep"),
        (lambda path: torch.save({"format_version": 2, "x": Planted()}, path), "more than tensors"),
    ],
)
def test_a_bad_checkpoint_is_refused_and_the_run_is_kept(damage, message, tmp_path):
    folder = run(tmp_path / "run", "steps=10")
    damage(folder / "checkpoints" / "last.ckpt")
    rows = (folder / "metrics.csv").read_text()
    result = train(f"resume={folder} steps=20")
    assert result.code == 2 and message in result.err
    assert (folder / "metrics.csv").read_text() == rows and not (tmp_path / "ran").exists()


def test_a_new_run_never_overwrites_an_old_one(tmp_path):
    folder = run(tmp_path / "run", "steps=10")
    before = {path: path.read_bytes() for path in folder.rglob("*.*")}
    result = train(QUIET, f"hydra.run.dir={folder} optimizer=ht")
    assert result.code == 2 and "already holds a run" in result.err
    assert {path: path.read_bytes() for path in folder.rglob("*.*")} == before


@pytest.mark.parametrize(
    "setting",
    [
        "optimizer=sgd optimizer.lr=5",
        "data=game optimizer=sgd optimizer.fits=[game] optimizer.lr=5",
    ],
)
def test_divergence_is_found_at_the_same_step_on_both_paths(setting, tmp_path):
    steps = set()
    for compiled in "true", "false":
        folder = tmp_path / compiled
        options = f"hydra.run.dir={folder} model.compiled={compiled} checkpoint.every_seconds=0"
        result = train(QUIET, setting, options)
        told = summary(folder)
        assert result.code == 3 and told["status"] == "diverged"
        assert f"at step {told['steps']}" in result.err
        assert 0 < checkpoint(folder)["iteration"] == told["checkpoint_step"] < told["steps"]
        assert all(tensor.isfinite().all() for tensor in checkpoint(folder)["state_dict"].values())
        steps.add(told["steps"])
    assert len(steps) == 1


def test_a_sweep_carries_on_past_a_diverged_gan(tmp_path):
    assert (
        train(
            "-m", QUIET, TINY_GAN, f"hydra.sweep.dir={tmp_path} steps=9 optimizer.lr=1e30,1e-3"
        ).code
        == 0
    )
    assert summary(tmp_path / "0")["status"] == "diverged" and summary(tmp_path / "0")["steps"] == 2
    assert checkpoint(tmp_path / "0")["iteration"] == 0
    assert summary(tmp_path / "1")["status"] == "finished"
