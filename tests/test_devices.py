"""Accelerators, on a pretend one; and machines with an old driver, an old card or no cache."""

import gc
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch.profiler import profile

from commands import QUIET, ROOT, TINY_GAN, finish, run, script, summary, train
from twinstep import devices
from twinstep.data.image_sets import ImageSet
from twinstep.gan import scoring
from twinstep.gan.classifier import Classifier
from twinstep.gan.inception import Inception
from twinstep.gan.scoring import ScoreOptions, Scorer
from twinstep.optim.foreach import Many
from twinstep.training.callbacks import checkpoints

pytestmark = pytest.mark.usefixtures("without_curves")

SMOOTH = f"{TINY_GAN} optimizer.eps=1 optimizer.lr=0.05 steps=3 model.compiled=false"
OTHERS = [
    f"{SMOOTH} model.ema_decay=0.9 eval.iterate=average eval.samples=20 callbacks=best",
    f"{SMOOTH} model.classes=10 model.loss=hinge optimizer=alt_adam lookahead.period=2 "
    "+trainer.gradient_clip_val=1 +trainer.accumulate_grad_batches=2",
    f"{SMOOTH} model=fast_gan model.augment=false",
    "data=ring steps=3 optimizer.eps=1",
]
DEFAULT = "data=images model=gan data.path=. data.root=.cache data.size=32 model.width=2 steps=5"


def pretend(*settings, launcher=""):
    Image.new("RGB", (32, 32)).save("one.png")
    paths = os.pathsep.join(str(ROOT / name) for name in ("src", "tests"))
    command = [sys.executable, *launcher.split(), ROOT / "tests" / "pretend.py", *settings]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": paths}, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[-3000:]
    return json.loads(Path("pretended0.json").read_text())


def test_ranks_never_wait_for_their_accelerators_between_rows():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"--master-addr 127.0.0.1 --master-port {free.getsockname()[1]}"
    torchrun = f"-m torch.distributed.run --nproc-per-node 2 {address}"
    (found,) = pretend(f"{DEFAULT} trainer=ddp_cpu", launcher=torchrun)["runs"]
    assert found["summary"]["hardware"]["ranks"] == 2
    assert [(t["launches"] <= 600, t["waits"]) for t in found["turns"][1:-1]] == [(True, 0)] * 3


def test_on_an_accelerator(tmp_path):
    pretended = pretend(DEFAULT, *OTHERS)
    for name, step in pretended["steps"].items():
        assert 0 < step["launches"] <= 30 and step["error"] < 1e-5, name
    for name, step in pretended["constrained"].items():
        assert step["launches"] <= 130 and not step["waits"] and step["error"] < 1e-5, name
    default, *others = pretended["runs"]
    for turn in default["turns"][1:-1]:  # the paper's layers, at any width
        assert turn["launches"] <= 600 and turn["waits"] == 0
    for i, (setting, there) in enumerate(zip(OTHERS, others, strict=True)):
        here = summary(run(tmp_path / str(i), setting))
        assert there["summary"]["hardware"]["device"] == "pretend"
        for key in {"critic_loss", "field_norm", "digit_fid", "missing_mass"} & here.keys():
            assert there["summary"][key] == pytest.approx(here[key], rel=1e-2), (setting, key)


@given(st.floats(-3, 3), st.floats(0.1, 3))
def test_many_tensors_reckon_as_each_does(a, b):
    def formula(x, y):
        root = (b + abs(a * x) * y * y) ** 0.5
        return (1 - a * x / root - b / root + (-y) ** 2 / b).clip(min=a * y).clip(min=-b) - b * (
            x * a
        )

    xs, ys = ([torch.linspace(-k, 2, n).double() for n in (3, 5)] for k in (1, 4))
    torch.testing.assert_close(formula(Many(xs), Many(ys)).tensors, list(map(formula, xs, ys)))


@pytest.fixture
def one_card(monkeypatch):
    """The cards can be counted, as Lightning has torch do, whatever the driver."""
    monkeypatch.delenv("PL_TRAINER_ACCELERATOR")
    monkeypatch.setenv("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    return monkeypatch


def test_a_driver_that_is_too_old(one_card, tmp_path):
    def start():
        raise RuntimeError("The NVIDIA driver on your system is too old (found version 12020).")

    counts_only = lambda: os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] == "1"  # noqa: E731
    one_card.setattr(torch.cuda, "is_available", counts_only)
    for name in "init", "_lazy_init":
        one_card.setattr(torch.cuda, name, start)
    refused = train(QUIET, "data=cifar10 model.width=8 data.root=nowhere")
    assert refused.code == 2 and "too old" in refused.err and "pip install" in refused.err
    assert not Path("nowhere").exists()
    run(tmp_path / "gan", TINY_GAN, "trainer=cpu steps=2 eval.samples=20")
    run(tmp_path / "game", "steps=2")


def test_a_card_that_torch_has_no_kernels_for(one_card):
    one_card.setattr(torch.cuda, "init", lambda: None)
    one_card.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90a", "compute_120"])
    one_card.setattr(torch.cuda, "get_device_capability", lambda _: (8, 9))
    devices.require_working_cuda()
    one_card.setattr(torch.cuda, "get_device_capability", lambda _: (7, 0))
    refused = train(QUIET, TINY_GAN)
    assert refused.code == 2 and "which is sm_70" in refused.err and "pip install" in refused.err


def test_float64_stays_off_a_macs_gpu(monkeypatch, tmp_path):
    monkeypatch.delenv("PL_TRAINER_ACCELERATOR")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    for name, setting in ("gan", f"{TINY_GAN} trainer.precision=64-true"), ("game", ""):
        assert summary(run(tmp_path / name, setting, "steps=1"))["hardware"]["device"] == "cpu"


def test_cudnn_picks_its_algorithms_unless_asked_not_to(tmp_path, request):
    request.addfinalizer(lambda: torch.use_deterministic_algorithms(False))
    for deterministic in False, True:
        run(
            tmp_path / str(deterministic),
            TINY_GAN,
            f"steps=1 +trainer.deterministic={deterministic}",
        )
        assert torch.backends.cudnn.benchmark is not deterministic


def test_train_seconds_leave_out_checkpoints_and_wait_for_the_device(tmp_path, monkeypatch):
    now, save = [1.0], checkpoints.save_checkpoint
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])

    def taking(seconds, work=lambda *_: None):
        return lambda *arguments: (now.__setitem__(0, now[0] + seconds), work(*arguments))

    monkeypatch.setattr(checkpoints, "save_checkpoint", taking(1000, save))
    monkeypatch.setattr("twinstep.models.reporting.synchronize", taking(1))
    folder = run(tmp_path / "run", TINY_GAN, "steps=3 checkpoint.every_seconds=0")
    assert summary(folder)["train_seconds"] == 3


class Wide(Classifier):
    score_name, prefix, weights = "score", "", "none"
    num_features, num_classes, image_bytes, cpu_batch = 128, 300, 2**20, 50

    def forward(self, images):
        return torch.rand(len(images), 128), torch.rand(len(images), 300)


def peak_bytes(work):
    gc.collect()  # or what earlier work frees would count
    with profile(profile_memory=True) as found:
        work()
    events = [e for e in found.profiler.kineto_results.events() if e.name() == "[memory]"]
    return np.cumsum([e.nbytes() for e in sorted(events, key=lambda e: e.start_ns())]).max()


@pytest.fixture
def scorer_of(monkeypatch):
    monkeypatch.setattr(scoring, "_classifier", lambda *_: Wide())
    data = ImageSet(np.zeros((9000, 1, 1, 1), np.uint8), 0, 2, None)
    return lambda **options: Scorer(ScoreOptions(**options), data)


@pytest.mark.parametrize(
    ("metrics", "samples", "splits"),
    [
        (("score",), 3000, 10),
        (("score",), 700, 1),
        (("fid",), 6000, 1),
        (scoring.METRICS, 12000, 3),
        (("kid",), 5000, 1),
    ],
)
def test_scorings_estimate_of_memory_is_what_it_takes(metrics, samples, splits, scorer_of):
    scorer = scorer_of(metrics=metrics, samples=samples, splits=splits)
    measured = peak_bytes(lambda: scorer(lambda a, b: torch.zeros(b - a), torch.device("cpu")))
    assert scorer.memory == pytest.approx(measured, rel=0.2)


def test_scorings_batches_fit_the_free_memory(scorer_of, monkeypatch):
    from torchvision.models import Inception3

    for free, batch in (2**40, 256), (40 * 2**20, 20), (0, 1):
        monkeypatch.setattr(devices, "free_memory", lambda _, free=free: free)
        assert scorer_of().batch_size(torch.device("cuda")) == batch
    state = Inception3(aux_logits=False, init_weights=False).state_dict()
    monkeypatch.setattr("twinstep.gan.inception._fetch", lambda *_: (state, "random"))
    network = Inception("random", Path())
    measured = peak_bytes(lambda: network(torch.zeros(4, 3, 32, 32, dtype=torch.uint8))) / 4
    assert network.image_bytes == pytest.approx(measured, rel=0.2)


def test_a_slurm_job_of_one_task_starts_its_ranks(tmp_path, monkeypatch):
    job = dict(SLURM_NTASKS="1", SLURM_PROCID="0", SLURM_LOCALID="0", SLURM_NODEID="0")
    job |= dict(SLURM_JOB_ID="1", SLURM_JOB_NAME="job", MASTER_ADDR="127.0.0.1")
    finish(
        script(QUIET, "data=ring trainer=ddp_cpu steps=2 hydra.run.dir=run", env=os.environ | job)
    )
    assert summary(tmp_path / "run")["hardware"]["ranks"] == 2
    for name, value in (job | {"SLURM_NTASKS": "3"}).items():
        monkeypatch.setenv(name, value)
    assert "the Slurm job has 3 tasks" in train("data=ring trainer=ddp_cpu").err


def test_compiled_code_needs_no_cache_and_survives_a_damaged_one(tmp_path):
    skipped = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "src" / "twinstep", tmp_path / "twinstep", ignore=skipped)
    code = "from twinstep.data.randomness import *; print(uniform(keys(0, ''), 0, 1)[0, 0], sum(uniform.stats.cache_hits.values()))"  # noqa: E501
    (tmp_path / "home").touch()  # a file stands where a cache's folder would go
    unset = "NUMBA_CACHE_DIR", "XDG_CACHE_HOME"
    environment = {k: v for k, v in os.environ.items() if k not in unset} | {"HOME": "home"}

    def hits():
        done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return int(done.stdout.split()[1])

    assert hits() == 0
    cache = tmp_path / "twinstep" / "data" / "__pycache__"
    for pattern, kept in ("*.nbi", 0), ("*.nbc", 100):
        for path in cache.glob(pattern):
            path.write_bytes(path.read_bytes()[:kept])
        assert hits() == 0
    assert hits() == 1
    shutil.rmtree(cache)
    cache.touch()
    assert hits() == 0
