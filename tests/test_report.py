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

from commands import ROOT, call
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
    assert {row["verdict"] for row in read_csv(OUT / "claims.csv")} == {"not run"}
    page = Page()
    assert "samples-02.png" in page.text and "samples-01.png" not in page.text
    assert len(page.links) == 3 and all(link.startswith("data:image/png") for link in page.links)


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
