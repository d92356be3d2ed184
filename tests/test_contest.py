import numpy as np
import pandas as pd
import pytest
import yaml
from scipy import stats

from commands import QUIET, call, summary
from twinstep.cli.contest import main
from twinstep.papers import contest, workers
from twinstep.papers.claims.contest import interval

pytestmark = pytest.mark.usefixtures("without_curves")


@pytest.mark.parametrize("task", contest.TASKS)
def test_every_entrant_tries_equally_many_settings(task):
    tried = [contest.candidates(name, contest.TASKS[task]) for name in contest.ENTRANTS]
    assert len({len({tuple(settings) for settings in each}) for each in tried}) == 1


def test_the_interval_is_students_on_the_logarithms():
    values = np.array([0.5, 1.0, 1.5, 3.0, 0.7])
    expected = stats.ttest_1samp(np.log(values), 0).confidence_interval(0.95)
    np.testing.assert_allclose(interval(values), [stats.gmean(values), *np.exp(expected)])


def test_a_small_contest(tmp_path, monkeypatch):
    entrants = {name: contest.ENTRANTS[name] for name in ("amsgrad", "extra_adam")}
    monkeypatch.setattr(contest, "ENTRANTS", entrants)
    monkeypatch.setitem(contest.TASKS, "bilinear", contest.Search(0.03, 1))
    monkeypatch.setattr(workers, "run_all", lambda works, _: (workers.do(w) for w in works))
    result = call(main, f"--tasks bilinear --out {tmp_path} steps=4000", QUIET)
    assert result.code == 0, result.err

    runs = tmp_path / "contest" / "bilinear"
    assert [summary(runs / "final" / f"{name}-1")["steps"] for name in entrants] == [4000, 2000]
    for name in entrants:
        best = min(runs.glob(f"tuning/{name}-*"), key=lambda folder: summary(folder)["error"])
        tuned, final = (
            yaml.safe_load((f / "config.yaml").read_text())
            for f in (best, runs / "final" / f"{name}-1")
        )
        assert final["optimizer"] == tuned["optimizer"] and final["seed"] != tuned["seed"]
    ranking = pd.read_csv(tmp_path / "contest-bilinear.csv")
    assert ranking.method.tolist() == ["extra_adam", "amsgrad"] and set(ranking.seeds) == {8}
    curves = pd.read_csv(tmp_path / "figures" / "contest-bilinear-curves.csv")
    assert set(curves[curves.panel == "error by work"].groupby("series").x.max()) == {4000}
    assert "error by time" in set(curves.panel)
