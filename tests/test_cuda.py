"""The GPU paths against the CPU's. These skip without a GPU."""

import pytest
import torch

from commands import TINY_GAN, checkpoint, run, summary, train
from methods import METHODS, build
from twinstep.data.image_sets import Digits, ImageSet
from twinstep.gan.scoring import ScoreOptions, Scorer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

SMOOTH = f"{TINY_GAN} optimizer.eps=1 optimizer.lr=0.1"


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("compiled", [False, True])
def test_steps(name, compiled):
    ends = []
    for device in "cpu", "cuda":
        param = torch.linspace(-2, 2, 1001, dtype=torch.float64).to(device)
        optimizer = build(name, [param])
        optimizer.torch_compile = compiled and device == "cuda"

        def closure(param=param):
            param.grad = param.sin()
            return 0.0

        for _ in range(20):
            optimizer.step(closure)
        ends.append(param.cpu())
    torch.testing.assert_close(*ends, rtol=0, atol=1e-10)


@pytest.mark.parametrize("method", ["adam3", "extra_adam", "alt_adam"])
@pytest.mark.parametrize("graph", ["false", "true"])
def test_training_and_resuming(method, graph, tmp_path):
    common = f"{SMOOTH} optimizer={method} trainer.precision=64-true model.ema_decay=0.9"
    cpu = run(tmp_path / "cpu", common, "steps=6 trainer=cpu model.compiled=false")
    gpu = run(tmp_path / "gpu", common, f"steps=3 trainer=gpu model.graph={graph}")
    assert train(f"resume={gpu} steps=6").code == 0
    states = (checkpoint(folder)["state_dict"] for folder in (gpu, cpu))
    torch.testing.assert_close(*states, rtol=0, atol=1e-7, check_device=False)


@pytest.mark.parametrize(
    "change",
    [
        "+model.critic.norm=false model.loss=non_saturating model.penalty=0.3",
        "model.classes=10",
        "+trainer.accumulate_grad_batches=2 +trainer.gradient_clip_val=0.1 scheduler=cosine",
    ],
)
def test_the_replayed_graph_trains_as_the_cpu_does(change, tmp_path):
    common = f"{SMOOTH} {change} steps=4 trainer.precision=64-true"
    cpu = run(tmp_path / "cpu", common, "trainer=cpu model.compiled=false")
    gpu = run(tmp_path / "gpu", common, "trainer=gpu model.graph=true")
    states = (checkpoint(folder)["state_dict"] for folder in (gpu, cpu))
    torch.testing.assert_close(*states, rtol=0, atol=1e-7, check_device=False)


def test_a_replayed_graph_resumes_with_the_same_augmentations(tmp_path):
    common = f"{SMOOTH} model.augment=true trainer.precision=64-true trainer=gpu model.graph=true"
    plain = run(tmp_path / "whole", common, "steps=6")
    replayed = run(tmp_path / "replayed", common, "steps=3")
    assert train(f"resume={replayed} steps=6").code == 0
    states = (checkpoint(folder)["state_dict"] for folder in (replayed, plain))
    torch.testing.assert_close(*states, rtol=0, atol=1e-7)


def test_bf16_in_the_graph_stays_near_float32(tmp_path):
    common = f"{SMOOTH} steps=1 trainer=gpu model.graph=true"
    low, full = (
        run(tmp_path / "a", common, "trainer.precision=bf16-mixed"),
        run(tmp_path / "b", common),
    )
    for key in "critic_loss", "field_norm":
        assert summary(low)[key] == pytest.approx(summary(full)[key], rel=0.05)


def test_half_precision_scores_within_half_a_percent():
    pixels = Digits(0).pixels.repeat(3, axis=3)
    data, scores = ImageSet(pixels, 0, 64, None), []
    for half in False, True:
        scorer = Scorer(ScoreOptions(samples=1000, weights="torchvision", half=half), data)
        scores.append(scorer(scorer.real_images, torch.device("cuda"))["inception_score"])
    assert scores[1] == pytest.approx(scores[0], rel=0.005)
