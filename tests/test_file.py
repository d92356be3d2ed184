"""`train.py data=file`."""

import shutil
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from commands import QUIET, ROOT, assert_same_run, run, summary, train
from twinstep import ARXRegressor, NLMSRegressor, RLSRegressor
from twinstep.data import file_free_run, file_results
from twinstep.data.file import FileStream
from twinstep.models.file import FileRegression

ARX = "data=file data.target=y data.na=2 data.nb=2"


@pytest.fixture(autouse=True)
def without_figures(request, monkeypatch):
    if "figures" not in request.node.name:
        monkeypatch.setattr("twinstep.training.job.draw_curves", mock.Mock())
        monkeypatch.setattr(file_results, "_draw_predictions", mock.Mock())
        monkeypatch.setattr(file_results, "_draw_coefficients", mock.Mock())
        monkeypatch.setattr(file_free_run, "draw", mock.Mock())


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("log") / "log.csv"
    u = rng.normal(size=700)
    y = lfilter([0, 0.5, 0.25], [1, -1.2, 0.5], u + 1e-3 * rng.normal(size=700))
    y[[100, 101, 500]], u[400] = np.nan, np.nan
    pd.DataFrame({"time": np.arange(700), "u": 1e3 * u, "y": y + 300}).to_csv(path, index=False)
    return path


def predictions(folder):
    return pd.read_csv(folder / "predictions.csv", engine="pyarrow").prediction


@pytest.mark.parametrize(
    ("name", "estimator"), [("ht", None), ("nlms", NLMSRegressor()), ("rls", RLSRegressor())]
)
def test_it_is_the_estimator_compiled_or_not(log, tmp_path, name, estimator):
    frame = pd.read_csv(log, engine="pyarrow")
    model = ARXRegressor(2, 2, estimator=estimator, skip_missing=True)
    expected = model.filter(frame.u, frame.y)
    fast = run(tmp_path / "fast", ARX, f"data.path={log} optimizer={name}")
    np.testing.assert_array_equal(predictions(fast)[3:], expected[3:])
    results = summary(fast)
    assert results["coefficients"] == model.coefficients_
    assert list(model.coef_) == pytest.approx([1.2, -0.5, 5e-4, 2.5e-4], rel=0.01)
    assert results["rmse"] == pytest.approx(np.sqrt(((expected - frame.y)[350:] ** 2).mean()))
    repeated = (frame.y.diff() + 0 * expected)[350:]
    assert results["rmse_last_value"] == pytest.approx(np.sqrt((repeated**2).mean()))
    assert results["skipped_rows"] == 4 + 3 + 2
    assert max(results["rmse_rls"], results["rmse_nlms"]) < 0.01

    slow = run(tmp_path / "slow", ARX, f"data.path={log} optimizer={name} model.compiled=false")
    np.testing.assert_allclose(predictions(slow), predictions(fast), atol=1e-7)


@pytest.mark.parametrize(
    "options", ["", "optimizer=rls", "model.compiled=false model.whiten=false"]
)
def test_resume_changes_no_bit(log, tmp_path, options):
    whole = run(tmp_path / "whole", ARX, f"data.path={log}", options)
    pieces = run(tmp_path / "pieces", ARX, f"data.path={log} steps=9", options)
    for steps in 103, 263, 700:
        assert train(f"resume={pieces} steps={steps}").code == 0
    assert_same_run(pieces, whole)


def test_the_free_run_and_its_figures(log, tmp_path):
    frame = pd.read_csv(log, engine="pyarrow")
    model = ARXRegressor(2, 2, skip_missing=True).fit(frame.u[:525], frame.y[:525])
    errors = (model.simulate(frame.u[523:], frame.y[523:525]) - frame.y[523:])[2:]
    folder = run(tmp_path / "run", ARX, f"data.path={log}")
    assert summary(folder)["free_run_rmse"] == pytest.approx(np.sqrt((errors**2).mean()))
    fit = 100 * (1 - np.sqrt((errors**2).mean()) / frame.y[525:].std(ddof=0))
    assert 99 < summary(folder)["free_run_fit"] == pytest.approx(fit)
    assert (folder / "figures" / "free_run.png").exists()


def test_a_free_run_starts_again_after_a_gap_and_outlasts_a_block(log):
    data = FileStream(str(log), "y", na=2, nb=2)
    whole = file_free_run.free_run(data, 520, intercept=True)  # u has a gap at row 400
    assert whole.results["free_run_fit"] > 99
    assert np.flatnonzero(np.isnan(whole.points[:, 2])).tolist() == [11, 12]
    data.block_rows = 7
    np.testing.assert_allclose(file_free_run.free_run(data, 520, True).points, whole.points)


def test_a_schedule_reaches_the_matrix_gain(log, tmp_path):
    stopping = "+scheduler={_target_:torch.optim.lr_scheduler.StepLR,step_size:50,gamma:0.0}"
    frozen = summary(run(tmp_path / "frozen", ARX, f"data.path={log} steps=300", stopping))
    short = summary(run(tmp_path / "short", ARX, f"data.path={log} steps=52"))
    assert frozen["coefficients"] == short["coefficients"]


@pytest.mark.parametrize("options", ["model.whiten=false", "optimizer=sgd"])
def test_a_scale_for_each_column_is_the_same_compiled_or_not(log, tmp_path, options):
    fast, slow = (
        run(tmp_path / flag, ARX, f"data.path={log} steps=300 model.compiled={flag}", options)
        for flag in ("true", "false")
    )
    np.testing.assert_allclose(predictions(slow), predictions(fast), atol=1e-7)


def test_a_run_keeps_its_model_when_a_hook_starts_to_read_its_gradients(log, tmp_path):
    whole = run(tmp_path / "whole", ARX, f"data.path={log} steps=300")
    folder, seen = run(tmp_path / "run", ARX, f"data.path={log} steps=250"), []

    def hook(self, optimizer):
        seen.append(self.theta.grad is not None)

    with mock.patch.object(FileRegression, "on_before_optimizer_step", hook):
        assert train(f"resume={folder} steps=300").code == 0
    assert len(seen) == 2 * 50 and all(seen)  # the tuner takes two gradients a step
    assert predictions(folder)[250] == pytest.approx(predictions(whole)[250], abs=1e-9)
    np.testing.assert_allclose(predictions(folder), predictions(whole), atol=0.01)


def test_a_first_release_checkpoint_opens_with_its_coefficients():
    stored, data = ROOT / "tests" / "stored" / "format1-file", ROOT / "examples" / "sunspots.csv"
    model = FileRegression.load_from_checkpoint(
        stored / "checkpoints" / "last.ckpt", data=FileStream(str(data), "SUNACTIVITY", na=3)
    )
    expected = pd.read_csv(stored / "coefficients.csv").coefficient
    assert model.theta[0].tolist() == pytest.approx(list(expected), rel=1e-12)


def test_rows_after_the_checkpoint_are_neither_lost_nor_doubled(log, tmp_path):
    whole, cut = run(tmp_path / "whole", ARX, f"data.path={log}"), tmp_path / "cut"
    advance = FileRegression.advance

    def failing(self, start, stop):
        advance(self, start, stop)
        if stop > 300:
            raise OSError("the disk has gone")

    with mock.patch.object(FileRegression, "advance", failing):
        arguments = f"data.path={log} hydra.run.dir={cut} checkpoint.every_seconds=0"
        assert train(ARX, QUIET, arguments).code
    assert 0 < summary(cut)["steps"] <= 300
    assert train(f"resume={cut}").code == 0
    assert_same_run(cut, whole)


def test_a_changed_file_is_refused_and_a_moved_one_is_not(log, tmp_path):
    copy = shutil.copy(log, tmp_path)
    folder = run(tmp_path / "run", ARX, f"data.path={copy} steps=50")
    (tmp_path / "log.csv").write_text(log.read_text().replace(",300.0\n", ",300.5\n"))
    refused = train(f"resume={folder} steps=60")
    assert refused.code and "has changed" in refused.err
    assert train(f"resume={folder} steps=60 data.path={log}").code == 0


def test_names_stay_text_in_tables_and_figures(tmp_path):
    x = np.random.default_rng(0).normal(size=(300, 2))
    frame = pd.DataFrame({"=1+1": x[:, 0], r"$\bad{$": x[:, 1], "y": x @ [2, -3] + 1})
    frame.to_csv(tmp_path / "log.csv", index=False)
    folder = run(tmp_path / "run", f"data=file data.target=y data.path={tmp_path / 'log.csv'}")
    written = pd.read_csv(folder / "coefficients.csv")
    assert list(written.name) == ["'=1+1", r"$\bad{$", "(intercept)"]
    assert list(written.coefficient) == pytest.approx([2, -3, 1])
    assert {"coefficients.png", "predictions.png"} < {p.name for p in folder.glob("figures/*")}


def test_the_example_prints_its_rivals(tmp_path):
    example = f"data.path={ROOT / 'examples' / 'sunspots.csv'} data.target=sunactivity data.na=9"
    printed = train("data=file", example, QUIET, f"hydra.run.dir={tmp_path}").out
    assert all(key in printed for key in ("rmse_nlms", "rmse_rls", "rmse_last_value", "YEAR"))
    assert summary(tmp_path)["rmse"] < 0.8 * summary(tmp_path)["rmse_last_value"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "needs data.path=FILE and data.target=COLUMN"),
        ("data.target=level", "no column 'level'"),
        ("data.target=y data.inputs=[]", "nothing to predict 'y' from"),
        ("data.target=y data.na=-1", "data.na must be a whole number"),
        ("data.target=y data.na=400", "'y' lacks 3 values"),
        ("data.target=y steps=701", "the table's 700 rows"),
        ("data.target=y optimizer.lr=5", "certified gain limit"),
        ("data.target=y data.na=2 optimizer=sgd optimizer.lr=1e3", "infinite at step"),
    ],
)
def test_mistakes(log, tmp_path, options, message):
    result = train(f"data=file data.path={log} hydra.run.dir={tmp_path}", QUIET, options)
    assert result.code and message in result.err


def test_rls_on_the_synthetic_stream_is_the_same_compiled_or_not(tmp_path):
    fast, slow = (
        summary(run(tmp_path / flag, f"optimizer=rls steps=200 model.compiled={flag}"))
        for flag in ("true", "false")
    )
    assert fast["param_error"] < 0.05
    assert slow["coefficients"] == pytest.approx(fast["coefficients"], rel=1e-8)
