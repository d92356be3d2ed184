"""Verdicts come from the runs: real ones of every preset, broken methods, and made-up scores."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import transcriptions
from commands import ROOT
from made_up_runs import read_csv, write_run
from twinstep import optim, rules
from twinstep.data.synthetic import SyntheticStream
from twinstep.papers import plan, workers
from twinstep.papers.claims import SECTIONS, game, gans, tuner_theorems, tuner_uses
from twinstep.report import build, page
from twinstep.report.groups import Runs
from twinstep.report.publish import publish
from twinstep.report.reading import find
from twinstep.report.section import Section
from twinstep.rules.adam3 import adam3
from twinstep.rules.arithmetic import jitable

pytestmark = pytest.mark.usefixtures("without_curves")

SMALLER = {
    "gain_map": "steps=1000 model.betas=9 model.gains=16",
    "theorem1": "steps=100000 data.batch_size=4,16,64 data.replicas=8",
    "outliers": "steps=1000000 data.replicas=4",
    "control": "steps=600 data.period=200 data.hold=150",
    "bilinear": "data.replicas=1",
    "envelope": "steps=20000 data.noise=gaussian,biased data.replicas=8",
    "noise_size": "steps=10000 data.noise_std=0.1,10,100",
    "gain_limits": "steps=5000 data.regressors=white data.replicas=32",
    "nlms_steps": "data.regressors=white optimizer.lr=1.0,1.4 data.replicas=32",
}
QUALIFIED = {
    "bound_holds": build.LOOSE,
    "mean_under_envelope": build.LOOSE,
    "keeps_up_with_nlms": build.NOT_SHOWN,
}
FAILING = {
    "usual_adam_misses",
    "paths_stay_bounded",
    "paths_stay_inside",
    "accelerates_within_limit",
}


def run_preset(preset, root, overrides=""):
    words = f"logger.mode=disabled data.replicas=1 {overrides}".split()
    outcomes = workers.do(plan.preset(preset, Path(root), words))
    assert not any(outcome.failed for outcome in outcomes), outcomes


def verdicts(root, sections=SECTIONS):
    """By the name of each judge; the GANs' are numbered."""
    runs, claims = Runs(*find([Path(root)])), [c for s in sections for c in s.claims]
    return {getattr(c.judge, "__name__", i): build.judge(c, runs) for i, c in enumerate(claims)}


def test_the_presets_decide_every_claim_and_draw_every_figure():
    for preset in plan.PRESETS:
        run_preset(preset, "runs", SMALLER.get(preset, ""))
    found = verdicts("runs")
    for name, verdict in found.items():
        wanted = "not run" if isinstance(name, int) else "fails" if name in FAILING else "holds"
        assert verdict.verdict == QUALIFIED.get(name, wanted), verdict
    assert found["adam3_converges"].seeds == 1 and found["shape_holds"].seeds == 8

    report = build.build(Runs(*find([Path("runs")])), Path("out"), SECTIONS, ranked=False)
    assert [problem.partition(";")[0] for problem in report.problems] == [
        "jumps/nesterov: diverged",
        "jumps/sgd: diverged",
    ]
    assert len(report.plots) == 14 and not any(p.name.startswith("sweep") for p in report.plots)
    for plot in report.plots:
        assert report.path(plot, ".pdf").exists() and read_csv(report.path(plot, ".csv"))
    drawn = [r for r in read_csv(Path("out/figures/figure1.csv")) if r["series"] == "ADAM³: eₖ"]
    summary = json.loads(Path("runs/figure1/adam3/summary.json").read_text())
    assert float(drawn[-1]["y"]) == pytest.approx(summary["error"])
    html = page.write_page(report).read_text(encoding="utf-8")
    assert html.count('class="verdict fails"') == len(FAILING)
    assert all(link.startswith(("data:", "#")) for link in re.findall('(?:src|href)="(.{5})', html))


@jitable
def forgetful(z, g, state, gains):
    """ADAM³ whose ṽ is no running maximum."""
    return adam3(z, g, (state[0], state[1], state[1]), gains)


def test_adam3_without_its_running_maximum_fails(monkeypatch):
    broken = rules.ADAM3._replace(name="forgetful", rules=(forgetful,))
    monkeypatch.setattr(optim.Adam3, "method", broken)
    run_preset("figure1", "runs", "optimizer=adam3")
    found = verdicts("runs", [game.SECTION])
    assert found["adam3_converges"].verdict == "fails"
    assert found["adam_misses"].verdict == "not run"


def test_a_tuner_without_its_normaliser_fails(monkeypatch):
    broken = rules.TUNER._replace(name="unnormalised", normalized=False)
    monkeypatch.setattr(optim.HighOrderTuner, "method", broken)
    run_preset("jumps", "runs")
    run_preset(
        "envelope", "runs", "steps=5000 optimizer.lr=0.046 data.noise=gaussian data.scale=10"
    )
    found = verdicts("runs", [tuner_theorems.SECTION, tuner_uses.SECTION])
    for name in "survives_jumps", "mean_under_envelope", "drift_inequality":
        assert found[name].verdict == "fails"


def test_a_v_above_the_bounds_fails_without_diverging():
    run_preset("envelope", "runs", "steps=1000 optimizer.lr=0.046 data.noise=gaussian")
    table = Path("runs/envelope/lr-0.046_noise-gaussian/metrics.csv")
    rows = read_csv(table)
    rows[-1] |= {"lyapunov": 1e14, "expected_lyapunov": 1e14}
    table.write_text(
        "".join(",".join(map(str, r)) + "\n" for r in [rows[0], *map(dict.values, rows)])
    )
    found = verdicts("runs", [tuner_theorems.SECTION])
    assert found["mean_under_envelope"].verdict == found["drift_inequality"].verdict == "fails"
    assert found["drift_inequality"].measured.startswith("Broken at 1 of")


@pytest.mark.parametrize("preset", ["figure1", "jumps"])
def test_runs_too_short_for_a_claim_do_not_decide_it(preset):
    run_preset(preset, "runs", "steps=20")
    assert {verdict.verdict for verdict in verdicts("runs").values()} == {"not run"}


def test_the_probe_logs_the_expectation_and_a_value_that_v_reached():
    small = "steps=6 data.replicas=1 data.noise_std=0 model.vartheta0=0 data.regressors=white"
    run_preset("outliers", ".", f"{small} data.dim=3")
    rows = read_csv(Path("outliers/run/metrics.csv"))
    now, then, peak = (
        np.array([float(row[key]) for row in rows])
        for key in ("lyapunov", "expected_lyapunov", "peak_lyapunov")
    )
    np.testing.assert_allclose(then[:-1], now[1:])  # without noise, nothing is left to chance
    assert (peak[1:] > 0).all() and (peak[1:] <= now[:-1]).all()


def test_the_map_of_gains_agrees_with_a_transcription():
    grid = "model.betas=3 model.gains=5 +model.gain_range=[0.5,20]"
    run_preset("gain_map", ".", f"steps=400 data.regressors=white data.replicas=1 {grid}")
    summary = json.loads(Path("gain_map/regressors-white/summary.json").read_text())
    (phi,), (y,) = SyntheticStream(seed=0).rows(0, 400)

    def diverges(beta, lr):
        def gradient(w, k):
            return phi[k] * (phi[k] @ w - y[k]) / (1 + phi[k] @ phi[k])

        with np.errstate(all="ignore"):
            last = transcriptions.after(
                400, transcriptions.ht(np.zeros(16), gradient, lr, beta, 1e-6)
            )
            return not np.linalg.norm(last) < 4e6

    wanted = [[diverges(beta, lr) for lr in summary["gains"]] for beta in summary["betas"]]
    assert (np.array(summary["diverged_by"]) > 0).tolist() == wanted and 0 < np.mean(wanted) < 1


def gan(name, lr, scores, status="finished", **changes):
    settings = dict(
        data__name="cifar10", model__name="gan", model__width=32, optimizer__name=name,
        optimizer__lr=lr, steps=6000, eval__samples=1000, eval__splits=1, eval__iterate="z",
        eval__weights="torchvision", eval__metrics=["score"], data__batch_size=64,
    )  # fmt: skip
    columns = {"step": [3000, 6000][: len(scores)], "inception_score": scores}
    path = f"runs/{name}-{lr}-{changes.get('seed', 0)}"
    write_run(path, columns, status, **settings | changes)


def seeds(name, lr, scores, status="finished"):
    """Two seeds, 0.1 apart."""
    for seed in 0, 1:
        gan(name, lr, [score + 0.1 * seed for score in scores], status, seed=seed)


def small_verdicts():
    return [verdict.verdict for verdict in verdicts("runs", [gans.SECTION]).values()][2:4]


@pytest.mark.parametrize(
    ("ours", "tuned", "wanted"),
    [
        (([2.0, 3.0],), ([1.8, 2.8],), ["holds", "holds"]),
        (([2.0, 3.0],), ([1.8, 2.95],), ["holds", "not shown"]),
        (([2.0, 3.0],), ([2.05, 2.8],), ["holds", "not shown"]),
        (([2.0, 3.0],), ([2.2, 2.95],), ["holds", "fails"]),
        (([1.0, 3.0],), ([1.9, 2.9],), ["fails", "fails"]),
        (([2.0], "diverged"), ([1.9, 2.9],), ["fails", "fails"]),
        (([2.0], "interrupted"), ([1.9, 2.9],), ["not run", "not run"]),
        (([2.0, 3.0],), ([1.9], "interrupted"), ["holds", "not run"]),
    ],
)
def test_the_gans_verdicts_follow_the_scores(ours, tuned, wanted):
    seeds("adam3", 5e-4, *ours)
    seeds("adam3", 1e-2, [1.0, 1.0])
    seeds("oadagrad", 5e-4, [1.5, 1.8])
    seeds("oadagrad", 1e-2, *tuned)
    assert small_verdicts() == wanted


@pytest.mark.parametrize(("apart", "wanted"), [(0.1, "holds"), (0.7, "not shown")])
def test_one_seed_shows_nothing_until_shorter_runs_give_the_spread(apart, wanted):
    arms = {"adam3": [3.0, 3.0], "oadagrad": [1.5, 2.4]}
    for name, scores in arms.items():
        gan(name, 5e-4, scores)
    assert small_verdicts()[0] == "not shown"
    for name, scores in arms.items():
        gan(name, 5e-4, [scores[0] + apart], seed=1, steps=3000)
    assert small_verdicts()[0] == wanted


@pytest.mark.parametrize("samples", [1000, 2000])
def test_figure3_shows_three_stages_and_real_images_scored_alike(samples):
    wanted = {}
    for name, label, blue in ("adam3", "ADAM³", 0), ("oadagrad", "OAdagrad", 9):
        gan(name, 5e-4, [2.0, 3.0])
        (folder := Path(f"runs/{name}-0.0005-0/figures")).mkdir(exist_ok=True)
        for i in range(1, 7):
            Image.new("RGB", (2, 2), (i, 0, blue)).save(folder / f"samples-{1000 * i:07}.png")
        wanted |= {f"{label}, η = 0.0005: iteration {i},000": [i, 0, blue] for i in (1, 3, 6)}
    real = {"protocol": {"eval.samples": samples}, "scores": {"inception_score": 9.25}}
    Path("runs/real-scores.json").write_text(json.dumps(real))
    Image.new("RGB", (2, 2), (7, 7, 7)).save("runs/real-scores.png")
    if samples == 1000:
        wanted["Real images"] = [7, 7, 7]
    runs, small = Runs(*find([Path("runs")])), gans._SIZES[1]
    (scores,), (grids,) = gans._figure2(small, runs), gans._figure3(small, runs)
    shown = {a.get_title(): i.get_array()[0, 0].tolist() for a in grids.axes for i in a.images}
    assert shown == wanted
    assert ("The real images score 9.25" in scores.caption) == (samples == 1000)


def test_the_published_runs_give_the_published_verdicts():
    found = verdicts(ROOT / "docs" / "runs", [gans.SECTION])
    manual = (ROOT / "docs" / "reproduction.md").read_text("utf-8")
    for claim, wanted in (found[4], "holds"), (found[5], "not shown"):
        assert "long" in claim.source and claim.verdict == wanted
        figures = re.search(r"ahead at (\d+) .* spread, ([\d.]+)\. Final", claim.measured).groups()
        assert "the spread of {1} at {0} of the 10".format(*figures) in manual


def test_an_error_in_a_judge_is_an_error_and_the_page_is_still_written():
    gan("adam3", 5e-4, [2.0, 3.0])
    section = Section("Broken", "")
    section.claim("Somewhere", "Something.", "it can be told")(lambda runs: {}["absent"])
    with pytest.raises(ValueError, match=r"could not be judged:\n  Somewhere: .*KeyError"):
        publish([Path("runs")], Path("out"), [section])
    assert read_csv(Path("out/claims.csv"))[0]["verdict"] == "error"
    assert Path("out/report.html").exists()


def test_runs_of_another_batch_size_such_as_the_contests_decide_nothing():
    seeds("adam3", 5e-4, [2.0, 3.0])
    seeds("oadagrad", 5e-4, [1.5, 1.8])
    for name, lr in ("adam3", 1e-3), ("oadagrad", 1e-3), ("oadagrad", 1e-2):
        gan(name, lr, [2.0, 2.0], data__batch_size=32)
    assert small_verdicts() == ["holds", "not run"]


def test_scores_under_different_protocols_are_not_compared():
    gan("adam3", 5e-4, [2.0, 3.0], eval__weights="tf2015")
    gan("oadagrad", 5e-4, [1.5, 1.8])
    assert {v.verdict for v in verdicts("runs", [gans.SECTION]).values()} == {"not run"}


@pytest.mark.parametrize("change", ["model__sharpen", "model__critic__leak"])
def test_runs_with_a_part_of_the_fast_recipe_decide_nothing(change):
    for name in "adam3", "oadagrad":
        gan(name, 5e-4, [2.0, 3.0], **{change: 0.5})
    assert small_verdicts() == ["not run", "not run"]
