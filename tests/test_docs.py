"""The docs' examples, run as they are printed."""

import importlib
import re

import pytest
import torch

from commands import ROOT, run, summary


@pytest.fixture
def examples(tmp_path, monkeypatch):
    text = (ROOT / "docs" / "optimizers.md").read_text()
    (tmp_path / "examples_of_docs.py").write_text(
        "\n".join(re.findall(r"```python\n(.*?)```", text, re.S))
    )
    (options := tmp_path / "conf" / "optimizer").mkdir(parents=True)
    (config,) = re.findall(r"```yaml\n(.*?)```", text, re.S)
    (options / "ogd.yaml").write_text(config.replace("twinstep.optim.ogd", "examples_of_docs"))
    monkeypatch.syspath_prepend(tmp_path)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return importlib.import_module("examples_of_docs")


def test_the_readmes_examples():
    names = {}
    for example in re.findall(
        r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S
    ):
        exec(example, names)
    assert names["x"].norm() < 1e-3
    assert names["model"].coef_ == pytest.approx([50, -0.002], rel=1e-4)


def test_the_optimizer_examples_and_the_added_method(examples, tmp_path):
    torch.testing.assert_close(examples.theta.detach(), examples.truth, rtol=0, atol=1e-3)
    folder = run(tmp_path / "run", "data=bilinear optimizer=ogd --config-dir conf")
    assert summary(folder)["error"] < 1e-10
