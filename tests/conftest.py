import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false", JAX_PLATFORMS="cpu")
# Results are the CPU's on every machine. The tests of a GPU ask for it by name.
os.environ["PL_TRAINER_ACCELERATOR"] = "cpu"
# Test processes run side by side; those that need threads ask for them.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk all that the test modules import


@pytest.fixture
def without_curves(monkeypatch):
    """For tests of other things: drawing its curves is a third of a tiny run's time."""
    monkeypatch.setattr("twinstep.training.job.draw_curves", lambda *_, **__: None)


@pytest.fixture(scope="session")
def shared_data():
    """Real data sets, where they lie beside the checkout."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data sets are not beside the checkout")
    return folder


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    """What a command writes by default lands here, not in the checkout."""
    monkeypatch.chdir(tmp_path)
