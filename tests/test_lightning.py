"""Callbacks, loggers and Trainer arguments, by config alone."""

import shutil
import warnings

import numpy as np
import pandas as pd
import pytest
import torch
import wandb
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from commands import QUIET, ROOT, TINY_GAN, assert_same_run, call, checkpoint, run, summary, train
from twinstep.cli import sample

pytestmark = pytest.mark.usefixtures("without_curves")

GAN = f"{TINY_GAN} model.log_every=2 eval.every=2"
STOCK = "_target_=pytorch_lightning"
PARABOLA = "+callbacks.mine._target_=own.Parabola objective=parabola"
TABLE = f"data=file data.path={ROOT / 'examples/sunspots.csv'} data.target=SUNACTIVITY data.na=3"


def table(folder, name="metrics.csv"):
    return pd.read_csv(folder / name, index_col="step", float_precision="round_trip")


def best_step(folder):
    return torch.load(folder / "checkpoints" / "best.ckpt", weights_only=True)["global_step"]


@pytest.mark.parametrize(
    ("setting", "metric", "pick"),
    [
        (f"{GAN} steps=12 eval.samples=40 optimizer.lr=0.05", "digit_score", "idxmax"),
        (f"{GAN} steps=12 eval.samples=40 callbacks.best.monitor=digit_fid", "digit_fid", "idxmin"),
        ("data=ring steps=12 model.log_every=2", "missing_mass", "idxmin"),
        ("data=bilinear optimizer=sadam steps=500", "error", "idxmin"),
        (TABLE, "prediction_error", "idxmin"),
    ],
)
def test_the_best_checkpoint_is_the_best_row(setting, metric, pick, tmp_path):
    folder = run(tmp_path / "run", "callbacks=best", setting)
    values = table(folder)[metric]
    if metric == "prediction_error":  # of a few rows, it is noise
        values = values[(values.index.diff() >= 16) | (values.index == values.index[-1])]
    assert values[best_step(folder)] == values[getattr(values, pick)()]
    assert checkpoint(folder)["global_step"] == summary(folder)["steps"]


def test_the_best_checkpoint_outlives_a_move_and_can_be_sampled(tmp_path):
    first = run(tmp_path / "first", GAN, PARABOLA, "callbacks=best steps=8")
    moved = shutil.move(first, tmp_path / "moved")
    assert train(f"resume={moved} steps=12 trust=[own]").code == 0
    assert best_step(moved) == 6 and set(table(moved).seen) == {1}
    assert "step6-" in call(sample.main, moved / "checkpoints" / "best.ckpt").out


@pytest.mark.parametrize("cut", [7, 8])
def test_early_stopping_counts_on_through_a_resume(cut, tmp_path):
    common = f"{GAN} {PARABOLA} callbacks=early_stopping callbacks.early_stopping.patience=3"
    whole = run(tmp_path / "whole", common, "steps=50")
    assert (summary(whole)["steps"], summary(whole)["stopped_early"]) == (12, True)
    assert "already finished" in train(f"resume={whole} trust=[own]").out

    extended = run(tmp_path / "extended", common, f"steps={cut}")
    halting = f"+callbacks.halt._target_=own.Halting +callbacks.halt.step={cut}"
    assert train(QUIET, common, halting, "steps=50 hydra.run.dir=halted").code == 143
    for folder in extended, tmp_path / "halted":
        assert train(f"resume={folder} steps=50 trust=[own]").code == 0
        assert_same_run(folder, whole)

    assert train(f"resume={whole} trust=[own] +callbacks.early_stopping.patience=4").code == 0
    assert summary(whole)["steps"] == 14 and table(whole).parabola[12] == 36


@pytest.mark.parametrize("setting", [f"{GAN} steps=4 eval.samples=20", "steps=50000"])
def test_stock_loggers_get_every_row_once_at_its_step(setting, tmp_path):
    loggers = f"loggers=tensorboard +loggers.csv.{STOCK}.loggers.CSVLogger"
    folder = run(tmp_path / "run", setting, loggers)
    ours = table(folder).select_dtypes("number")
    theirs = table(folder, "lightning_logs/version_0/metrics.csv").groupby("step").sum()
    pd.testing.assert_frame_equal(theirs[ours.columns], ours, check_dtype=False)
    events = EventAccumulator(str(folder / "tensorboard")).Reload()
    first = events.Scalars(ours.columns[0])
    assert [event.step for event in first] == ours.index.tolist()
    np.testing.assert_allclose([event.value for event in first], ours.iloc[:, 0], rtol=1e-6)
    assert events.Tags()["images"] == ["samples"] * ("eval" in setting)


@pytest.mark.parametrize("setting", [f"{GAN} optimizer=extra_adam", "optimizer=ht", "data=ring"])
def test_lightning_counts_the_algorithms_steps(setting, tmp_path):
    each = f"+callbacks.c.{STOCK}.callbacks.ModelCheckpoint +callbacks.c.save_top_k=-1"
    each += " +callbacks.c.every_n_train_steps=17"
    folder = run(tmp_path / "run", setting, each, "steps=40")
    found = sorted(path.stem.partition("step=")[2] for path in folder.glob("checkpoints/epoch*"))
    assert found == ["17", "34"]


def test_a_schedule_shows_in_the_table_by_the_stock_monitor(tmp_path):
    monitor = (
        f"+callbacks.lr.{STOCK}.callbacks.LearningRateMonitor +callbacks.lr.logging_interval=step"
    )
    options = "scheduler=cosine optimizer.critic_lr=1e-3 steps=8 +trainer.accumulate_grad_batches=3"
    rows = table(run(tmp_path / "run", GAN, monitor, options))
    expected = (1 + np.cos(np.pi * (rows.index - 1) / 8)) / 2
    assert rows.index.tolist() == [2, 4, 6, 8]
    np.testing.assert_allclose(
        rows[["lr-Adam3/pg1", "lr-Adam3/pg2"]], np.outer(expected, [5e-4, 1e-3])
    )


def test_trainer_arguments_take_effect(tmp_path):
    profiler = (
        "+trainer.profiler={_target_:pytorch_lightning.profilers.SimpleProfiler,filename:times}"
    )
    options = "+trainer.enable_progress_bar=false +trainer.log_every_n_steps=3 trainer.devices=auto"
    result = train(QUIET, TINY_GAN, profiler, options, "steps=7 hydra.run.dir=run")
    assert result.code == 0 and "step/s" not in result.err
    assert "training_step" in (tmp_path / "run" / "fit-times.txt").read_text()
    assert table(tmp_path / "run").index.tolist() == [3, 6, 7]
    timed = run(tmp_path / "timed", GAN, "+trainer.max_time={milliseconds:50} steps=100000")
    assert (
        summary(timed)["stopped_early"] and table(timed).index[-1] == checkpoint(timed)["iteration"]
    )


def test_the_compiled_loop_never_skips_a_callbacks_hook(tmp_path):
    folder = run(tmp_path / "run", "steps=20 +callbacks.f._target_=own.Freezing")
    assert summary(folder)["error"] == 1


def test_wandb_gets_tags_and_notes(monkeypatch):
    made, init = [], wandb.init
    monkeypatch.setattr(wandb, "init", lambda **options: made.append(init(**options)) or made[0])
    monkeypatch.setattr(wandb.Run, "finish", lambda *_, **__: None)
    assert train("steps=3 logger.tags=[wide,2] logger.notes=first").code == 0
    assert (made[0].tags, made[0].notes) == (("wide", "2"), "first")
    monkeypatch.undo()
    made[0].finish()


def test_only_warnings_that_we_can_name_are_silenced(tmp_path, caplog):
    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("always")
        folder = run(tmp_path / "run", GAN, "steps=2 callbacks=best")
        assert train(f"resume={folder} steps=4").code == 0
        assert not [w for w in shown if "lightning" in w.filename] and not caplog.text
        run(tmp_path / "other", GAN, "steps=1 trainer.precision=bf16")
        assert any("historical reasons" in str(warning.message) for warning in shown)


def test_a_stream_that_stops_early_has_its_error(tmp_path):
    folder = run(tmp_path / "run", "optimizer=ht callbacks=early_stopping steps=10000000")
    steps, errors = summary(folder)["steps"], table(folder).prediction_error
    assert 500 < steps < 10**6 and errors[steps] < 0.15
    windows = np.diff(errors.index, prepend=0)
    assert summary(folder)["rmse"] == pytest.approx(np.sqrt(errors**2 @ windows / steps))


def test_a_stream_that_a_callback_steered_is_not_replayed_without_it(tmp_path):
    folder = run(tmp_path / "run", "optimizer=sgd steps=30 +callbacks.f._target_=own.Freezing")
    assert train(f"resume={folder} steps=40 +callbacks.f=null").code == 0
    assert table(folder).param_error[32] > 0.95


def test_torchs_profiler_outlasts_the_scoring(tmp_path):
    assert summary(run(tmp_path / "run", GAN, "steps=3 +trainer.profiler=pytorch"))["steps"] == 3
