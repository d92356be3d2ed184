"""N steps equal k steps, a resume, and N − k more."""

import shutil

import pandas as pd
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from commands import (
    QUIET,
    ROOT,
    TINY_GAN,
    assert_same_run,
    assert_same_state,
    checkpoint,
    run,
    summary,
    train,
)
from twinstep.sampling import load_generator

pytestmark = pytest.mark.usefixtures("without_curves")

GAME_METHODS = ["adam3", "oadagrad", "sadam", "amsgrad", "oadam", "extra_adam", "alt_adam"]
GAN = f"{TINY_GAN} model.log_every=2 eval.every=4"


def check(folder, setting, cut, steps):
    whole = run(folder / "whole", setting, f"steps={steps}")
    parts = run(folder / "parts", setting, f"steps={cut}")
    assert train(f"resume={parts} steps={steps}").code == 0
    assert_same_run(parts, whole)
    assert checkpoint(parts)["global_step"] == steps


@pytest.mark.parametrize(
    "setting",
    [
        *(f"data=game optimizer={name} data.replicas=3" for name in GAME_METHODS),
        *(f"optimizer={name}" for name in ["ht", "sgd", "nlms", "nesterov", "rls"]),
        "data=bilinear optimizer=alt_adam optimizer.critic_steps=2 lookahead.period=5",
        "optimizer=ht model.compiled=false",
        "data=game optimizer=custom",
        "data=control data.replicas=2 data.period=20 model.settling=5",
    ],
)
def test_streams_and_games(setting, tmp_path):
    check(tmp_path, setting, 37, 60)


@pytest.mark.parametrize(
    "setting",
    [
        *(f"{GAN} optimizer={name}" for name in GAME_METHODS),
        f"{GAN} lookahead.period=2 model.ema_decay=0.9 eval.iterate=average eval.samples=20",
        f"{GAN} model.loss=relativistic model.graph=true",
        f"{GAN} data.batch_size=600",  # the cut falls just after an epoch's end
        "data=ring model.log_every=2 model.ema_decay=0.9",
    ],
)
def test_gans(setting, tmp_path):
    check(tmp_path, setting, 3, 6)


def test_a_gan_cut_at_a_step_that_is_logged_and_scored(tmp_path):
    check(tmp_path, f"{GAN} eval.samples=20 eval.iterate=x", 4, 6)


@settings(max_examples=8)
@given(cut=st.integers(1, 19_999), setting=st.sampled_from(["data=game", "optimizer=ht"]))
def test_at_any_step(cut, setting, tmp_path_factory):
    check(tmp_path_factory.mktemp("cut"), setting, cut, 20_000)


@pytest.fixture
def stored(tmp_path):
    return run(tmp_path / "run", "optimizer=ht data.dim=3 steps=100")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("optimizer.lr=0.2", "optimizer.lr=0.2 (the run has 0.1)"),
        ("optimizer=nlms", "optimizer=nlms (the run has ht)"),
        ("seed=1", "seed=1"),
        ("data.dim=16", "data.dim=16 (the run has 3)"),
        ("steps=50", "the run is at step 100"),
    ],
)
def test_a_contradiction_is_refused_by_name(stored, change, message):
    before = contents(stored)
    result = train(f"resume={stored} steps=200", change)
    assert result.code == 2 and message in result.err
    assert contents(stored) == before


def test_an_edited_config_is_a_contradiction_too(stored):
    config = stored / "config.yaml"
    config.write_text(config.read_text().replace("beta: 0.5", "beta: 0.6"))
    assert "optimizer.beta=0.6" in train(f"resume={stored} steps=200").err


def test_a_stored_config_imports_nothing_foreign(stored, tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("open('ran', 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    config = yaml.safe_load((stored / "config.yaml").read_text())
    config["optimizer"]["_target_"] = "planted.Optimizer"
    (stored / "config.yaml").write_text(yaml.safe_dump(config))
    assert "planted.Optimizer" in train(f"resume={stored}").err
    assert not (tmp_path / "ran").exists()


def test_the_first_command_may_be_repeated_and_its_results_are_kept(stored, tmp_path):
    first = summary(stored)
    assert train("optimizer=ht data.dim=3 steps=200", QUIET, f"resume={stored}").code == 0
    assert summary(stored)["steps"] == 200
    assert yaml.safe_load((stored / "summary-at-100.json").read_text())["rmse"] == first["rmse"]
    assert not (tmp_path / "outputs").exists()


@pytest.mark.parametrize(
    "how",
    ["resume={}", f"{QUIET} optimizer=ht data.dim=3 steps=100 resume=auto hydra.run.dir={{}}"],
)
def test_a_finished_run_is_left_as_it_is(stored, how):
    before = contents(stored)
    assert "already finished" in train(how.format(stored)).out
    assert contents(stored) == before


def test_a_run_goes_on_as_a_copy_in_another_folder(stored, tmp_path):
    before = contents(stored)
    fork = run(tmp_path / "fork", f"resume={stored} steps=200")
    assert_same_run(fork, run(tmp_path / "whole", "optimizer=ht data.dim=3 steps=200"))
    assert contents(stored) == before


def test_a_sweep_resumes_several_runs(stored, tmp_path):
    game = run(tmp_path / "game", "steps=10")
    assert train(f"-m resume={stored},{game} steps=150").code == 0
    assert summary(stored)["steps"] == summary(game)["steps"] == 150


@pytest.mark.parametrize(
    "name", sorted(p.parent.name for p in (ROOT / "tests" / "stored").glob("*/config.yaml"))
)
def test_runs_stored_by_earlier_releases_go_on(name, tmp_path):
    """Each folder holds half a run, and in expected.json what that release made of the whole."""
    folder = shutil.copytree(ROOT / "tests" / "stored" / name, tmp_path / name)
    rows = (folder / "metrics.csv").read_text()
    expected = yaml.safe_load((folder / "expected.json").read_text())
    table = f"data.path={ROOT / 'examples' / 'sunspots.csv'}" * name.endswith("file")
    assert train(f"resume={folder} steps={expected['steps']}", table).code == 0
    if table:  # today's learner takes over from that model, and does better
        assert 15 < summary(folder)["rmse"] < expected.pop("rmse")
        stored = ROOT / "tests" / "stored" / name
        old, new = (pd.read_csv(f / "predictions.csv") for f in (stored, folder))
        pd.testing.assert_frame_equal(new[:150], old)
        model = pd.read_csv(stored / "coefficients.csv").coefficient
        assert new.prediction[150] == pytest.approx(model.to_numpy() @ [*old.measured[:-4:-1], 1])
    assert {key: summary(folder)[key] for key in expected} == pytest.approx(expected, rel=1e-3)
    assert (folder / "metrics.csv").read_text().startswith(rows[: rows.rindex("\n", 0, -1)])


def test_what_the_first_release_sampled_is_as_it_was():
    folder = ROOT / "tests" / "stored" / "format1-objects"
    expected = yaml.safe_load((folder / "expected.json").read_text())
    for iterate, pixels in expected.pop("images").items():
        made = load_generator(folder.parent / "format1-gan", iterate).images(0, 2, seed=3)
        assert made.flatten().tolist() == pytest.approx(pixels, abs=1)


def test_the_command_that_made_a_first_release_run_carries_it_on(tmp_path):
    folder = shutil.copytree(ROOT / "tests" / "stored" / "format1-gan", tmp_path / "run")
    command = f"{TINY_GAN} model.width=2 model.ema_decay=0.9 optimizer.eps=0.01 resume=auto steps=4"
    assert summary(run(folder, command))["gradient_evaluations"] == 4


def test_scores_that_are_turned_on_at_a_resume_reach_the_table(tmp_path):
    whole = run(tmp_path / "whole", GAN, "steps=8 eval.samples=20")
    late = run(tmp_path / "late", GAN, "steps=3")
    assert train(f"resume={late} steps=8 eval.samples=20").code == 0
    assert_same_state(late, whole)
    pd.testing.assert_frame_equal(
        *(pd.read_csv(f / "metrics.csv") for f in (late, whole)), check_like=True
    )


def test_a_refused_resume_leaves_no_copy(stored, tmp_path):
    assert train(f"resume={stored} optimizer.lr=0.5 hydra.run.dir=other").code == 2
    assert {path.name for path in (tmp_path / "other").iterdir()} <= {".lock"}
    assert train(f"resume={stored} steps=200 hydra.run.dir=other").code == 0
    assert "already holds a run" in train(f"resume={stored} steps=300 hydra.run.dir=other").err
