"""Paths and names are typed as they are, and what is printed can be pasted."""

import shlex
from unittest import mock

import pytest

from commands import QUIET, train
from twinstep.training.command import compose, run
from twinstep.training.ending import describe
from twinstep.training.folder import RunFolder
from twinstep.training.quoting import for_hydra

AWKWARD = [
    "Prüfstand (1).csv", "测量 [2].csv", "a,b.csv", "it's \"x\".csv", "[a]", "007", "a=b {c}.csv",
    "back\\slash\\", "${HOME}.csv", " 50% & more; #1 ", "range(3)",
]  # fmt: skip


@pytest.mark.parametrize("name", AWKWARD)
def test_a_path_is_taken_as_it_is(name, tmp_path):
    (tmp_path / name).touch()
    typed = ["data=file", f"data.path={name}"]
    assert compose(for_hydra(typed)).data.path == name  # quoted once, though it is seen twice


def test_names_lists_and_sweeps(tmp_path):
    data = compose(["data=file", "data.target=T [°C]", "data.inputs=[Débit (l/s), u,'a,b']"]).data
    assert (data.target, data.inputs) == ("T [°C]", ["Débit (l/s)", "u", "a,b"])
    (tmp_path / "ä").touch(), (tmp_path / "ö").touch()
    assert for_hydra(["data.path=ä,ö", "data.root=a,b"]) == ['data.path="ä","ö"', "data.root=a,b"]


def test_a_path_that_the_shell_has_split():
    refused = train("data=file data.path=my new file.csv data.target=y")
    assert refused.code == 2 and "quotes: 'data.path=my new file.csv'" in refused.err


def test_the_printed_resume_can_be_pasted(tmp_path):
    folder = RunFolder(tmp_path / "Läufe (1)" / "it's a, b")
    stopped = {"status": "interrupted", "checkpoint_step": 1, "steps": 1, "train_seconds": 1}
    own = ["+callbacks.a._target_=own.Parabola"]
    with mock.patch("logging.shutdown"), mock.patch("twinstep.training.job.draw_curves"):
        run([QUIET, "steps=1", f"hydra.run.dir={folder.path}", *own])
        printed = describe(stopped, {}, folder, "").partition("to go on")[2]
        run([*shlex.split(printed), "steps=2"])
    assert folder.read_summary()["steps"] == 2
