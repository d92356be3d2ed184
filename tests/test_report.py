"""twinstep-report on users' own runs, whatever state they are in."""

import os
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from commands import ROOT, call, train
from made_up_runs import read_csv, write_run
from twinstep.cli.report import main
from twinstep.report.groups import Runs
from twinstep.report.numbers import settles_at, show, slope
from twinstep.report.reading import find
from twinstep.report.sweeps import labels

OUT = Path("outputs/report")


def curve(scale=1.0):
    return {"step": [1, 2, 3], "rmse": [3 * scale, 2 * scale, scale]}


class Page(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tags, self.text, self.links = set(), "", []
        self.feed((OUT / "report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for key, value in attributes if key in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_a_sweep_is_overlaid_by_what_differs_and_pooled_over_seeds():
    for i, (lr, seed, scale) in enumerate([(0.1, 0, 1), (0.1, 1, 3), (0.5, 0, 5)]):
        folder = write_run(f"deep/er/{i}", curve(scale), optimizer__lr=lr, seed=seed, logger__id=i)
    folder.figures.mkdir()
    for name in "samples-01", "samples-02", "fit":
        Image.new("RGB", (4, 4)).save(folder.figures / f"{name}.png")
    Path("deep/other").mkdir()
    Path("deep/other/config.yaml").write_text("another: program")
    result = call(main, "deep deep/er")
    assert result.code == 0 and not result.err
    assert result.out.splitlines()[-1] == f"page: {OUT.resolve() / 'report.html'}"
    ends = [row for row in read_csv(OUT / "figures/sweep-1.csv") if row["x"] == "3.0"]
    assert [(r["series"], r["low"], r["y"], r["high"]) for r in ends] == [
        ("optimizer.lr=0.1", "1.0", "2.0", "3.0"),
        ("optimizer.lr=0.5", "5.0", "5.0", "5.0"),
    ]
    assert (OUT / "figures/sweep-1.pdf").read_bytes().startswith(b"%PDF")
    assert [row["Run"] for row in read_csv(OUT / "runs.csv")] == ["0", "1", "2"]
    page = Page()
    assert (
        not (OUT / "claims.csv").exists()
        and "claim" not in result.out + page.text.split("}")[-1].lower()
    )
    assert "samples-02.png" in page.text and "samples-01.png" not in page.text
    assert len(page.links) == 4 and all(link.startswith("data:image/png") for link in page.links)


DAMAGE = {
    "config": ("config.yaml", b"steps: [unclosed"),
    "newer": ("config.yaml", b"format_version: 99"),
    "summary": ("summary.json", b'{"status": "fini'),
    "summary-list": ("summary.json", b"[1]"),
    "emptied": ("metrics.csv", b""),
    "binary": ("metrics.csv", bytes(range(256))),
    "shortened": ("metrics.csv", b"step,rmse\n1,3\n"),
    "text": ("metrics.csv", b"step,rmse\n1,3\n2,oops\n3,1\n"),
    "twice": ("metrics.csv", b"step,rmse\n3,3\n3,1\n"),
    "no-step": ("metrics.csv", b"a,rmse\n3,3\n"),
}


def test_it_carries_on_past_bad_runs_and_says_so():
    write_run("runs/good", curve())
    write_run("runs/diverged", {"step": [1, 2], "rmse": [1e5, 1e300]}, "diverged", steps=9)
    write_run("runs/at-once", curve(), "diverged", steps=8).metrics.write_text("step,rmse\n")
    write_run("runs/interrupted", curve(2), "interrupted", steps=9)
    with write_run("runs/killed", curve(4), None, steps=9).metrics.open("a") as file:
        file.write("4,0.00")
    write_run("runs/starting", curve(), None).metrics.unlink()
    for name, (file, content) in DAMAGE.items():
        (write_run(f"runs/{name}", curve()).path / file).write_bytes(content)
    result = call(main, "runs")
    statuses = {row["Run"]: row["Status"] for row in read_csv(OUT / "runs.csv")}
    assert result.code == 0 and statuses == dict.fromkeys(DAMAGE, "damaged") | {
        "good": "finished",
        "diverged": "diverged",
        "at-once": "diverged",
        "interrupted": "interrupted",
        "killed": "unfinished",
        "starting": "unfinished",
    }
    assert len(result.err.splitlines()) == len(statuses) - 1
    assert all(f"{name}: damaged; {file}" in Page().text for name, (file, _) in DAMAGE.items())
    points = read_csv(OUT / "figures/sweep-1.csv")
    assert [row["y"] for row in points if "killed" in row["series"]] == ["12.0", "8.0", "4.0"]
    assert any("diverged at 2" in row["series"] for row in points)


def test_users_text_stays_text():
    texts = ["<script>alert(1)</script>", r"$\frac{$ 温度", "{{ 7 * 191 }}"]
    for i, text in enumerate(texts):
        write_run(f"runs/{'=+@'[i]}SUM(1)", {"step": [1, 2], "=x$y$": [i, 2]}, data__target=text)
    result = call(main, "runs")
    page = Page()
    assert result.code == 0 and not result.err and "script" not in page.tags
    assert all(text in page.text for text in texts) and "1337" not in page.text
    for table in OUT / "runs.csv", OUT / "figures/sweep-1.csv":
        cells = [cell for row in read_csv(table) for cell in row.values()]
        assert any(cell.startswith("'=") for cell in cells)
        assert not any(cell.startswith(tuple("=+@")) for cell in cells)


def test_a_large_sweep_is_split_into_readable_figures():
    for i in range(12):
        write_run(f"runs/{i}", curve(i + 1), optimizer__lr=i)
    assert call(main, "runs --out page").code == 0
    series = {row["series"] for row in read_csv(Path("page/figures/sweep-2.csv"))}
    assert series == {"optimizer.lr=10", "optimizer.lr=11"}


def test_a_copied_run_is_not_a_second_seed():
    for name, scale in ("a", 1), ("copy", 1), ("b", 2):
        write_run(f"runs/{name}", curve(scale))
    (group,) = Runs(*find([Path("runs")])).groups
    assert group.final("rmse").tolist() == [1, 2]


def test_labels_leave_out_what_follows_from_a_choice():
    adam = {"optimizer.name": "adam", "optimizer.beta": 0.9, "optimizer.lr": 1}
    sgd = {"optimizer.name": "sgd", "optimizer.lr": 2}
    assert labels([adam, sgd]) == ["optimizer=adam", "optimizer=sgd"]
    assert labels([adam, sgd, sgd | {"optimizer.lr": 3}])[2] == "optimizer=sgd optimizer.lr=3"


@pytest.mark.parametrize(("folder", "cause"), [("nowhere", "no folder"), (".", "no runs")])
def test_nothing_to_report_is_an_error(folder, cause):
    result = call(main, folder)
    assert result.code == 2 and cause in result.err and not OUT.exists()


def test_it_loads_no_training_library():
    write_run("run", curve())
    code = (
        "import sys; from twinstep.cli.report import main; main(['run']); "
        "assert not {'torch', 'pytorch_lightning', 'hydra', 'wandb'} & set(sys.modules)"
    )
    environment = os.environ | {"PYTHONPATH": str(ROOT / "src")}
    subprocess.run([sys.executable, "-c", code], check=True, env=environment, capture_output=True)


@given(st.floats(-1e30, 1e30).filter(lambda x: abs(x) > 1e-30))
def test_a_shown_number_reads_back(value):
    plain = show(value).translate(str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹−", "-0123456789-", ","))
    text = plain.replace("×10", "e") if "×" in plain else plain
    if "×" not in plain and not show(value).replace("−", "").isascii():
        text = "1e" + plain[2:]
    assert float(text) == pytest.approx(value, rel=6e-3)


@given(st.floats(-3, -0.1), st.floats(2, 900))
def test_slopes_and_crossings_of_a_power_law(exponent, step):
    steps = np.geomspace(1, 1000, 121)
    assert slope(steps, 5 * steps**exponent) == pytest.approx(exponent)
    assert settles_at(steps, steps**exponent, step**exponent) == pytest.approx(step, rel=1e-3)
    assert settles_at(steps, steps**exponent, 2000**exponent) == np.inf


def test_a_sweep_opens_with_its_ranking():
    finals = {
        ("ht", 0.1): [4, 6],
        ("ht", 1.0): [1, 3],
        ("nlms", 0.1): [7, 9],
        ("nlms", 1.0): [3, 3.5],
    }
    for (name, lr), seeds in finals.items():
        for seed, value in enumerate(seeds):
            columns = curve(value) | {"digit_score": [0, 0, value]}
            settings = dict(optimizer__name=name, optimizer__lr=lr, seed=seed, objective="rmse")
            write_run(f"runs/{name}-{lr}-{seed}", columns, optimizer__mu=0.5, **settings)
    write_run("runs/wild", curve(0.1), "diverged", optimizer__lr=9, optimizer__mu=0.5)
    result = call(main, "runs")
    rows = read_csv(OUT / "ranking-1.csv")
    assert list(rows[0]) == [
        "rank",
        "optimizer",
        "optimizer.lr",
        "rmse",
        "spread",
        "seeds",
        "best run",
    ]
    assert [row["rmse"] for row in rows] == ["2.0", "3.25", "5.0", "8.0", ""]
    assert float(rows[0]["spread"]) == pytest.approx(2**0.5) and rows[0]["best run"] == "ht-1.0-0"
    assert rows[-1]["seeds"] == "0, and 1 diverged"
    assert result.out.splitlines()[2].split() == ["1", "ht", "1", "2", "1.41", "2", "ht-1.0-0"]
    assert Page().text.index("Which was best") < Page().text.index("Every run")
    drawn = [r for r in read_csv(OUT / "figures/swept-1.csv") if r["panel"] == "optimizer.lr"]
    assert [(r["series"], r["x"], r["low"], r["high"]) for r in drawn[:2]] == [
        ("optimizer=ht", "0.1", "4.0", "6.0"),
        ("optimizer=ht", "1.0", "1.0", "3.0"),
    ]
    first = read_csv(OUT / "runs.csv")[0]
    assert [first[key] for key in ("rmse", "optimizer.lr", "optimizer.mu")] == ["4", "0.1", "0.5"]

    for options, best in ("--by digit_score", "nlms-0.1-1"), ("--best highest", "nlms-0.1-1"):
        call(main, "runs", options)
        assert read_csv(OUT / "ranking-1.csv")[0]["best run"] == best
    assert "no finished run has fid" in call(main, "runs --by fid").err


def test_real_runs_rank_by_their_own_objective_and_test_no_claim_once_changed():
    common = "-m logger.mode=disabled data=bilinear optimizer=adam3,sadam,amsgrad,oadam"
    assert train(common, "hydra.sweep.dir=paper").code == 0
    assert train(common, "hydra.sweep.dir=changed optimizer.critic_lr=0.04").code == 0
    as_published, changed = call(main, "paper").out, call(main, "changed").out
    assert as_published.splitlines()[2].split()[:2] == ["1", "adam3"]
    assert "Of 1 claims: 1 held" in as_published and "not run" not in Page().text
    assert "by error (lowest first)" in changed and "claim" not in changed
