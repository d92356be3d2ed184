"""Sweeps on Hydra's own plugins."""

import math
import signal

import psutil
import pytest
import yaml

from commands import (
    QUIET,
    TINY_GAN,
    assert_same_run,
    finish,
    row_count,
    run,
    script,
    summary,
    train,
    wait_until,
)

pytestmark = pytest.mark.usefixtures("without_curves")


def test_joblib_jobs_equal_single_runs(tmp_path):
    launcher = "hydra/launcher=joblib hydra.launcher.n_jobs=2 hydra.sweep.dir=sweep"
    finish(script("-m", QUIET, launcher, "optimizer=ht steps=500 seed=0,1"))
    assert_same_run(
        tmp_path / "sweep" / "1", run(tmp_path / "one", "optimizer=ht steps=500 seed=1")
    )
    assert summary(tmp_path / "sweep" / "0")["rmse"] != summary(tmp_path / "one")["rmse"]


def test_a_requeued_job_resumes(tmp_path):
    setting, folder = f"{TINY_GAN} steps=300 model.log_every=1", tmp_path / "sweep" / "0"
    process = script("-m", QUIET, setting, "hydra/launcher=submitit_local hydra.sweep.dir=sweep")
    wait_until(lambda: row_count(folder) > 3, process)
    (job,) = (
        child
        for child in psutil.Process(process.pid).children(recursive=True)
        if "submitit.core._submit" in child.cmdline() and child.name().startswith("python")
    )
    job.send_signal(signal.SIGTERM)  # Slurm sends both when it pre-empts a job
    job.send_signal(signal.SIGUSR2)
    finish(process)
    logs = "".join(path.read_text() for path in (tmp_path / "sweep").rglob("*.out"))
    assert "interrupted at step" in logs and "finished at step 300" in logs
    assert_same_run(folder, run(tmp_path / "unbroken", setting))


@pytest.mark.filterwarnings("ignore")
def test_optuna_tunes_the_returned_metric_past_diverged_trials(tmp_path):
    sweeper = "hydra/sweeper=optuna hydra.sweeper.n_trials=8 hydra.sweeper.sampler.seed=0"
    stored = f"hydra.sweeper.storage=sqlite:///{tmp_path}/study.db hydra.sweep.dir={tmp_path}"
    search = "optimizer=sgd steps=2000 optimizer.lr=tag(log,interval(1e-4,3))"
    assert train("-m", QUIET, sweeper, stored, search).code == 0
    errors = [summary(tmp_path / str(job)).get("rmse", math.inf) for job in range(8)]
    best = yaml.safe_load((tmp_path / "optimization_results.yaml").read_text())
    assert math.inf in errors and best["best_value"] == min(errors) < 0.2
