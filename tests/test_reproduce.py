"""The presets, and the command that runs them all."""

import json
import math
import os
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from commands import QUIET, ROOT, call, row_count, summary, train, wait_until
from made_up_runs import read_csv, write_run
from twinstep.cli import reproduce
from twinstep.papers import plan, workers
from twinstep.papers.cifar import Comparison
from twinstep.training.command import CONF
from twinstep.training.folder import RunFolder

TINY = "steps=4 model.width=4 model.latent=4 data.batch_size=8 eval.samples=20 eval.splits=1 seed=0"
# The command, with fewer presets.
SHORT = """
from twinstep.papers import plan
from twinstep.cli import reproduce
if __name__ == "__main__":
    plan.GAN_PRESETS, plan.PRESETS = ("digits",), ("jumps",)
    reproduce.main()
"""


def jobs_of(work):
    found = {}
    workers.each_job(work, lambda settings, path: found.update({path.name: settings}))
    return found


@pytest.mark.parametrize(
    ("preset", "names"),
    [
        ("usual_adam", ["game", "bilinear"]),
        ("outliers", ["run"]),
        ("envelope", ["lr-0.046_noise-gaussian"]),
        ("acceleration", ["beta-0.95-lr-0.059"]),
        ("digits_tuned", ["adam3_seed-0", "adam3_seed-1", "adam3_seed-2", "oadagrad_seed-0"]),
    ],
)
def test_a_preset_runs_alone_with_the_jobs_that_the_reproduction_plans(preset, names, monkeypatch):
    ran, done = [], {"status": "finished", "objective": "error", "error": 0}
    monkeypatch.setattr("twinstep.training.launch.run", lambda s, _: ran.append(s) or done)
    assert train(f"experiment={preset} steps=7 trainer.threads=1").code == 0
    jobs, apart = jobs_of(plan.preset(preset, Path(), ["steps=7"])), {"logger": 0, "resume": 0}
    assert [s | apart for s in ran] == [settings | apart for settings in jobs.values()]
    assert list(jobs)[: len(names)] == names  # as in stored reproductions, which go on


@pytest.mark.parametrize(
    ("profile", "sizes"),
    [("small", (32, 6000, 1000)), ("long", (32, 40_000, 1000)), ("paper", (256, 40_000, 50_000))],
)
def test_the_profiles_have_the_papers_settings(profile, sizes):
    assert all((CONF / "experiment" / f"{name}.yaml").exists() for name in plan.PRESETS)
    works = Comparison(profile, Path(), ["data.root=here"]).arms({"oadagrad": 0.015})
    jobs = [settings for work in works[:3] for settings in jobs_of(work).values()]
    width, steps, samples = sizes
    short = jobs[0]["eval"]["every"]
    found = [(s["optimizer"]["lr"], s["seed"], s["steps"]) for s in jobs]
    assert found == [(5e-4, 0, steps), (0.015, 0, steps), (5e-4, 1, short), (5e-4, 2, short)]
    assert {(s["model"]["width"], s["eval"]["samples"]) for s in jobs} == {(width, samples)}
    assert {s["data"]["root"] for s in jobs} == {str(Path("here").absolute())}


@pytest.mark.parametrize(
    ("peaks", "tries", "arms"),
    [
        ((1.5e-3, 5e-3), 4, ["adam3-0.0015", "oadagrad-0.005"]),
        ((5e-4, 0.15), 6, ["oadagrad-0.15"]),
        ((1e-9, 5e-3), 7, ["adam3-5e-06", "oadagrad-0.005"]),
    ],
)
def test_a_winner_at_a_grids_end_extends_both_grids(peaks, tries, arms):
    best, tried = dict(zip(("adam3", "oadagrad"), peaks, strict=True)), Counter()
    for works in Comparison("long", Path(), ["seed=3"]).rounds():
        for work in (work for work in works if "seed=100" in work.overrides):
            given = dict(word.split("=") for word in work.overrides)
            miss = abs(math.log(float(given["optimizer.lr"]) / best[given["optimizer"]]))
            write_run(work.folder / work.name, {"step": [1], "inception_score": [30 - miss]})
            tried[given["optimizer"]] += 1
    assert tried == {"adam3": tries, "oadagrad": tries}
    assert [work.name for work in works] == ["adam3", "oadagrad", *arms]


@pytest.mark.parametrize(
    ("word", "cause"), [("model.widht=3", "model.widht"), ("small", "key=value")]
)
def test_a_bad_override_stops_it_before_any_work(word, cause):
    result = call(reproduce.main, word)
    assert result.code == 2 and cause in result.err and not Path("reproduction").exists()


def test_it_stops_on_a_signal_and_carries_on_without_redoing_finished_runs():
    Path("short.py").write_text(SHORT)

    def start(overrides):
        return subprocess.Popen(
            [sys.executable, "short.py", QUIET, *overrides.split()],
            env=os.environ | {"PYTHONPATH": str(ROOT / "src")},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )

    runs = Path("reproduction/runs")
    long, short = runs / "digits/adam3_seed-0", runs / "jumps/ht"
    process = start(f"{TINY} optimizer=adam3 steps=1000000 model.log_every=1 eval.every=1000000")
    wait_until(lambda: row_count(long) and (runs / "jumps/nesterov/summary.json").exists(), process)
    process.send_signal(signal.SIGTERM)
    output = process.communicate(timeout=120)[0]
    assert process.returncode == 130 and "carries on" in output
    stopped, written = summary(long), (short / "metrics.csv").stat().st_mtime_ns
    assert stopped["status"] == "interrupted"

    # One job is refused, for its folder holds other settings.
    refused = RunFolder(runs / "digits/oadagrad_seed-0")
    refused.write_settings(RunFolder(long).read_settings())
    process = start(f"{TINY} steps={stopped['steps'] + 2}")
    output = process.communicate(timeout=300)[0]
    assert process.returncode == 2 and "oadagrad_seed-0: error: cannot resume" in output
    assert f"page: {Path('reproduction/report.html').resolve()}" in output
    assert summary(long)["gradient_evaluations"] == stopped["steps"] + 2
    assert (short / "metrics.csv").stat().st_mtime_ns == written
    assert "holds" in {row["verdict"] for row in read_csv(Path("reproduction/claims.csv"))}
    real = json.loads((runs / "digits/real-scores.json").read_text())
    assert real["scores"]["digit_score"] > max(4, summary(long)["digit_score"])
