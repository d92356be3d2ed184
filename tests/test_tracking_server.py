"""What reaches wandb's server, here a mock: live, through `wandb sync` and under `wandb agent`."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
import wandb
import yaml

from commands import ROOT, TINY_GAN, call, row_count, start, summary, train, wait_until
from twinstep.cli import report
from twinstep.training.folder import RunFolder
from twinstep.training.loggers import tracking
from wandb_server import ENTITY, Server, pause_after

pytestmark = pytest.mark.usefixtures("without_curves")

RUN = Path("run")
GAN = f"{TINY_GAN} model.log_every=1 eval.every=2 hydra.run.dir=run"


@pytest.fixture
def server(monkeypatch, tmp_path):
    wandb.teardown()  # it reads the environment only once
    server = Server()
    homes = dict.fromkeys(["WANDB_CONFIG_DIR", "WANDB_DATA_DIR", "WANDB_CACHE_DIR"], str(tmp_path))
    for name, value in (server.environment | homes).items():
        monkeypatch.setenv(name, value)
    yield server
    wandb.teardown()
    server.close()


def wandb_command(*words, first="", **options):
    command = [sys.executable, "-c", f"{first}\nfrom wandb.cli.cli import cli; cli()", *words]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200, **options)
    assert done.returncode == 0 and "ERROR" not in done.stderr, done.stderr
    return done


def sync_as_told(result):
    assert result.code == 0, result.err
    wandb_command("sync", *shlex.split(result.out.partition("wandb sync ")[2]))


def assert_has_every_row_once(server, folder=RUN):
    (run,) = server.runs.values()
    written = pd.read_csv(folder / "metrics.csv").dropna(axis=1, how="all")
    synced = pd.DataFrame(run.history)[written.columns]
    pd.testing.assert_frame_equal(synced, written, check_dtype=False, rtol=1e-12, atol=0)
    assert [row["_step"] for row in run.history] == written.step.tolist()
    assert (run.summary["status"], run.exit_code) == ("finished", 0)
    return run


def assert_has_every_sample(run):
    shown = {row["step"]: row["samples"]["path"] for row in run.history if "samples" in row}
    assert len(shown) == len(list(RUN.glob("figures/samples*"))) > 1
    assert set(shown.values()) <= run.uploads


def test_a_run_that_cannot_go_online_goes_on_offline(server, monkeypatch):
    monkeypatch.setattr(tracking, "START_SECONDS", 1)
    server.fault, began = "silence", time.monotonic()
    result = train("steps=30 logger.mode=online hydra.run.dir=run")
    assert time.monotonic() - began < 30 and result.err.count("wandb stays offline") == 1
    server.fault = None
    sync_as_told(result)
    assert_has_every_row_once(server)


@pytest.mark.parametrize("fault", [503, 401])
def test_an_outage_at_the_end_leaves_a_whole_record_to_sync(fault, server, monkeypatch):
    train(f"{GAN} steps=2 logger.mode=online")
    finish = tracking.Tracker.finish

    def finish_in_an_outage(*arguments):
        server.fault = fault
        finish(*arguments)

    monkeypatch.setattr(tracking.Tracker, "finish", finish_in_an_outage)
    monkeypatch.setattr(tracking, "FINISH_SECONDS", 1)
    result = train("resume=run steps=6")
    assert "wandb did not get all of this run" in result.err
    server.fault = None
    sync_as_told(result)
    assert_has_every_sample(assert_has_every_row_once(server))


@pytest.mark.parametrize("after", ["offline", "online"])
@pytest.mark.parametrize("before", ["offline", "online"])
def test_a_killed_run_ends_up_with_every_row_once(before, after, server):
    train(f"{GAN} steps=4 logger.mode={before}")
    wandb.teardown()
    environment = {key: value for key, value in os.environ.items() if key.startswith("WANDB_")}
    prepare = partial(pause_after, 7, environment)  # past the checkpoint of step 4
    process = start(Path("log").absolute(), f"resume={RUN.absolute()} steps=10", prepare=prepare)
    try:
        wait_until(lambda: row_count(RUN) == 7, process)
        wait_until(lambda: all(len(run.history) == 7 for run in server.runs.values()), process)
    finally:
        process.kill()
        process.join()
    result = train(f"resume=run logger.mode={after}")
    assert "warning" not in result.err.lower()
    if after == "offline":
        sync_as_told(result)
    assert_has_every_sample(run := assert_has_every_row_once(server))
    if (before, after) != ("online", "offline"):  # no row was even sent twice
        assert len(run.text("history.jsonl")) == 10
    assert len(list(RUN.glob("wandb/offline-run-*"))) == (after == "offline")


def test_a_kill_while_wandb_finishes_is_mended_by_resuming(server, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(tracking.Tracker, "finish", lambda *_: sys.exit(137))
        assert train(f"{GAN} steps=4").code == 137
    wandb.teardown()
    sync_as_told(train("resume=run"))
    assert_has_every_sample(assert_has_every_row_once(server))


def test_syncing_after_each_raise_of_steps_adds_no_row_twice(server):
    sync_as_told(train("steps=1234 hydra.run.dir=run"))
    sync_as_told(train("resume=run steps=3000"))
    (run,), written = server.runs.values(), pd.read_csv(RUN / "metrics.csv")
    # metrics.csv drops the old last row, as an unbroken run has none there. The server cannot.
    assert [row["step"] for row in run.history] == sorted([*written.step, 1234])
    assert [row["_step"] for row in run.history] == [row["step"] for row in run.history]


def test_a_stored_run_that_had_no_record_gets_its_whole_history(server):
    shutil.copytree(ROOT / "tests" / "stored" / "format1-game", RUN)
    result = train(f"resume=run steps={2 * summary(RUN)['steps']} logger.mode=online")
    assert f"{server.url}/{ENTITY}/twinstep/runs/" in result.out
    assert_has_every_row_once(server)


def test_the_reports_run_stays_offline_if_it_must(server, monkeypatch):
    train("steps=30 logger.mode=disabled hydra.run.dir=run")
    monkeypatch.setenv("WANDB_MODE", "online")
    server.fault = 401
    result = call(report.main, "run --wandb --out out")
    assert "wandb sync" in result.out and list(Path("out").glob("wandb/offline-*/files/media/*/*"))


def test_wandb_agent_drives_the_example_sweep(server, tmp_path):
    server.sweep = (ROOT / "examples" / "wandb_sweep.yaml").read_text()
    sweep = yaml.safe_load(server.sweep)
    chosen = dict(zip(sweep["parameters"], [{"value": 5e-05}, {"value": 2}], strict=True))
    program = str(ROOT / sweep["program"])
    server.orders = [{"type": "run", "run_id": "chosen", "program": program, "args": chosen}]
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    del environment["WANDB_MODE"]
    hurry = "from wandb.wandb_agent import Agent; Agent.POLL_INTERVAL = 0.1"
    done = wandb_command("agent", "--count=1", f"{ENTITY}/tuning/s1", first=hurry, env=environment)
    assert list(server.runs) == ["chosen"], done.stdout + done.stderr
    (folder,) = tmp_path.glob("outputs/*/*")
    run, metric = assert_has_every_row_once(server, folder), sweep["metric"]["name"]
    assert (run.given["sweep"], run.given["project"]) == ("s1", "tuning")
    assert run.summary[metric] == run.history[-1][metric] == summary(folder)[metric]
    assert json.loads(run.given["config"])["optimizer.lr"] == {"value": 5e-05}
    settings = RunFolder(folder).read_settings()
    assert (settings["optimizer"]["lr"], settings["seed"]) == (5e-05, 2)
    assert train(f"resume={folder} steps=1000000").code == 0  # without the agent
    assert assert_has_every_row_once(server, folder).given["project"] == "tuning"


def test_a_hydra_sweep_under_an_agent_is_refused(monkeypatch):
    monkeypatch.setenv("WANDB_SWEEP_ID", "sweep1")
    monkeypatch.setenv("WANDB_RUN_ID", "chosen")
    result = train("-m steps=3 seed=0")
    assert result.code == 2 and "one run at a time" in result.err
