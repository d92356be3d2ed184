"""Every key that the dashboard names is in real offline runs."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import wandb

from commands import ROOT, call, train
from made_up_runs import write_run
from twinstep.cli import report
from twinstep.data.image_sets import Cifar10, ImageSet
from twinstep.gan.inception import Inception
from twinstep.papers import plan
from twinstep.papers.claims import SECTIONS
from twinstep.report.publish import publish
from twinstep.report.reading import read
from twinstep.training.loggers.tracking import TrackingOptions

pytestmark = pytest.mark.usefixtures("without_curves")

pytest.importorskip("wandb_workspaces")
SCRIPT = runpy.run_path(str(ROOT / "scripts" / "wandb_workspace.py"))
TINY = "model.width=2 model.latent=2 data.batch_size=4 eval.samples=4 eval.splits=1"


def logged(folder, keys):
    """Those of `keys` that have a value in the offline run under `folder`."""
    (record,) = Path(folder).glob("wandb/offline-run-*")
    command = [sys.executable, "-m", "wandb", "leet", "history", record, "--keys", ",".join(keys)]
    rows = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["rows"]
    return {key for row in rows for key, value in row.items() if value is not None} & set(keys)


def keys_of(workspace):
    """The panels' curves, and their images and tables."""
    panels = [panel for section in workspace.sections for panel in section.panels]
    curves = [getattr(k, "name", k) for p in panels if hasattr(p, "y") for k in (p.x, *p.y)]
    media = [key for p in panels for key in getattr(p, "media_keys", [])]
    return set(curves), media + [p.table_name for p in panels if hasattr(p, "table_name")]


@pytest.fixture
def no_downloads(monkeypatch):
    """A few noisy images for CIFAR-10's, and one linear layer for Inception's."""

    def images(self, seed: int, batch_size: int, root: str | None):
        pixels = np.random.default_rng(0).integers(0, 255, (8, 32, 32, 3), np.uint8)
        ImageSet.__init__(self, pixels, seed, batch_size, root)

    def network(self, weights, root):
        torch.nn.Module.__init__(self)
        self.weights = weights

    monkeypatch.setattr(Cifar10, "__init__", images)
    monkeypatch.setattr(Inception, "__init__", network)
    monkeypatch.setattr(Inception, "forward", lambda _, x: (x.flatten(1)[:, :10] / 255,) * 2)


@pytest.mark.parametrize("view", SCRIPT["VIEWS"], ids=lambda view: view.experiments[0])
def test_a_views_keys_are_logged(view, no_downloads):
    workspace = SCRIPT["comparison"](view, "entity", "project")
    assert view.experiments[0] in workspace._to_model().model_dump_json()
    curves, media = keys_of(workspace)
    assert set(view.experiments) <= {*plan.PRESETS, *plan.GAN_PRESETS, *plan.PROFILES.values()}
    words = [f"experiment={view.experiments[0]}", "steps=3", *TINY.split() * view.images]
    assert train(*words, "hydra.mode=RUN hydra.run.dir=run").code == 0
    assert len(curves) > 1 and logged("run", curves) == curves
    for key in media:
        assert list(Path("run").glob(f"wandb/offline-run-*/files/media/images/{key}_*.png"))
    assert {"experiment", *view.by} <= set(read(Path("run"), "").settings)


def test_the_reports_run_has_the_claims_the_overlays_and_the_figures(monkeypatch):
    for name, scale in ("adam3", 1), ("sadam", 2):
        write_run(f"runs/{name}", {"step": [1, 2], "error": [scale, 3]}, optimizer__name=name)
    kinds, init = [], wandb.init
    monkeypatch.setattr(wandb, "init", lambda **how: kinds.append(how["job_type"]) or init(**how))
    result = call(report.main, "runs --wandb --out out")
    assert "wandb sync" in result.out and not result.err and kinds == ["report"]
    (media,) = Path("out").glob("wandb/offline-run-*/files/media")
    assert not list(media.glob("table/claims_*"))
    ranking = json.loads(next(media.glob("table/ranking-1_*")).read_bytes())
    assert [row[1] for row in ranking["data"]] == ["adam3", "sadam"]
    publish([Path("runs")], Path("all"), SECTIONS, TrackingOptions(), every_claim=True)
    claims = json.loads(next(Path("all").glob("wandb/*/files/media/table/claims_*")).read_bytes())
    assert len(claims["data"]) == sum(len(section.claims) for section in SECTIONS)
    overlay = json.loads(next(media.glob("table/curves/sweep-1-1*")).read_bytes())
    assert {row[1] for row in overlay["data"]} == {"optimizer=adam3", "optimizer=sadam"}
    assert list(media.glob("images/figures/sweep-1_*.png"))
    _, keys = keys_of(SCRIPT["report"]("entity", "project"))
    assert keys == [*(f"figures/{name}" for name in SCRIPT["FIGURES"]), "claims"]
