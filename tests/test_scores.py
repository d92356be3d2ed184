import hashlib
import json

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from torch import nn
from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3
from torch_fidelity.metric_fid import fid_features_to_statistics, fid_statistics_to_metric
from torch_fidelity.metric_isc import isc_features_to_metric
from torchvision.models import Inception3

from commands import QUIET, call, checkpoint, run, summary, train
from twinstep.cli import evaluate
from twinstep.data.image_sets import Digits
from twinstep.gan.inception import Inception
from twinstep.gan.scoring import ScoreOptions, Scorer

pytestmark = pytest.mark.usefixtures("without_curves")

CPU = torch.device("cpu")


def images(count):
    generator = torch.Generator().manual_seed(0)
    return torch.randint(256, (count, 3, 32, 32), generator=generator, dtype=torch.uint8)


@pytest.fixture(scope="module")
def tf_weights(tmp_path_factory):
    """Random weights in the layout of torch-fidelity's file, scaled to keep the signal alive."""
    torch.manual_seed(0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(FeatureExtractorInceptionV3, "load_state_dict", lambda *_: None)
        patch.setattr(torch, "load", lambda *_, **__: None)
        network = FeatureExtractorInceptionV3("random", ["2048"], "nothing")
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight)
        elif isinstance(layer, nn.BatchNorm2d):
            for tensor in layer.weight, layer.running_var:
                tensor.uniform_(0.8, 1.2)
            for tensor in layer.bias, layer.running_mean:
                tensor.uniform_(-0.1, 0.1)
    torch.save(network.state_dict(), path := tmp_path_factory.mktemp("tf") / "weights.pth")
    return path


def test_tf2015_equals_torch_fidelitys_extractor(tf_weights, tmp_path, monkeypatch):
    fetched = []

    def download(url, path, hash_prefix):
        fetched.append((url.rpartition("/")[2], hash_prefix))
        (tmp_path / fetched[0][0]).symlink_to(tf_weights)

    monkeypatch.setattr(torch.hub, "download_url_to_file", download)
    Inception("tf2015", tmp_path)
    ours = Inception("tf2015", tmp_path)
    assert fetched == [("weights-inception-2015-12-05-6726825d.pth", "6726825d")]
    theirs = FeatureExtractorInceptionV3("theirs", ["2048", "logits_unbiased"], str(tf_weights))
    for mine, expected in zip(ours(images(2)), theirs(images(2)), strict=True):
        assert (expected[0] - expected[1]).abs().max() > 1e-3 * expected.abs().max()
        torch.testing.assert_close(mine, expected, rtol=0, atol=2e-5 * expected.abs().max().item())


def test_torchvisions_weights_equal_the_stock_network(tmp_path):
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    try:
        ours = Inception("torchvision", tmp_path)
    except ValueError as error:
        pytest.skip(f"the Hugging Face hub is out of reach: {error}")
    stock = Inception3(transform_input=False, init_weights=False).eval()
    stock.load_state_dict(
        load_file(hf_hub_download("timm/inception_v3.tv_in1k", "model.safetensors")), strict=False
    )
    with torch.no_grad():
        expected = stock(F.interpolate(images(2) / 127.5 - 1, 299, mode="bilinear"))
    torch.testing.assert_close(ours(images(2))[1], expected, rtol=0, atol=1e-3)


@pytest.mark.parametrize("size", [40, 128])
def test_other_sizes_and_half_precision(tf_weights, tmp_path, size):
    ours, large = Inception(str(tf_weights), tmp_path), F.interpolate(images(1), size)
    (expected,) = FeatureExtractorInceptionV3("theirs", ["2048"], str(tf_weights))(large)
    assert (ours(large)[0] - expected).norm() < 1e-4 * expected.norm()
    with torch.autocast("cpu"):
        assert (ours(large)[0] - expected).norm() < 3e-2 * expected.norm()


def test_scores_equal_torch_fidelitys_formulas():
    digits = Digits(0)
    scorer = Scorer(ScoreOptions(samples=900, splits=1, metrics=("score", "fid", "kid")), digits)
    real, flipped = scorer.real_images(0, 900), scorer.real_images(0, 900).flip(3)
    scores = scorer(lambda start, stop: flipped[start:stop], CPU)
    (real_features, _), (features, logits) = map(scorer.classifier, (real, flipped))
    statistics = (fid_features_to_statistics(f.double()) for f in (features, real_features))
    assert scores["digit_fid"] == pytest.approx(
        *fid_statistics_to_metric(*statistics, False).values(), rel=1e-3
    )
    assert scores["digit_score"] == pytest.approx(
        isc_features_to_metric(logits, 1)["inception_score_mean"], rel=1e-5
    )
    perfect = scorer(scorer.real_images, CPU)
    assert perfect["digit_score"] > 9 and abs(perfect["digit_fid"]) < 1e-2
    assert abs(perfect["digit_kid"]) < scores["digit_kid"] / 10


@pytest.fixture
def pictures(tmp_path):
    (tmp_path / "pictures").mkdir()
    for i, image in enumerate(images(4)):
        Image.fromarray(image.permute(1, 2, 0).numpy()).save(tmp_path / "pictures" / f"{i}.png")
    tiny = "data.size=32 model.width=2 data.batch_size=4 steps=2"
    return f"data=images data.path=pictures data.root={tmp_path} {tiny}"


def test_a_score_records_its_weights_and_stays_out_of_the_checkpoint(
    pictures, tf_weights, tmp_path
):
    scoring = f"eval.weights={tf_weights} eval.samples=4 eval.splits=2 eval.metrics=[score]"
    folder = run(tmp_path / "run", pictures, scoring)
    result = summary(folder)
    assert (
        result["score_weights"]
        == f"file:{hashlib.sha256(tf_weights.read_bytes()).hexdigest()[:12]}"
    )
    assert result["score_samples"] == 4 and np.isfinite(result["inception_score_std"])
    assert (folder / "checkpoints" / "last.ckpt").stat().st_size < 10**6
    assert not [key for key in checkpoint(folder)["state_dict"] if "Mixed" in key]
    assert (
        json.loads(call(evaluate.main, folder).out)["inception_score"] == result["inception_score"]
    )


class Planted:
    def __reduce__(self):
        return open, ("ran", "w")


def offline(*_, **__):
    raise OSError("no route")


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ("tf2015", "Pass eval.weights=torchvision"),
        ("missing.pth", "missing.pth"),
        ("planted.pth", "not a file of plain tensors"),
        ("other.pth", "does not hold Inception-v3's weights"),
    ],
)
def test_weights_that_cannot_be_had_stop_the_run_first(
    weights, message, pictures, tmp_path, monkeypatch
):
    monkeypatch.setattr(torch.hub, "download_url_to_file", offline)
    torch.save(Planted(), "planted.pth")
    torch.save(nn.Linear(2, 2).state_dict(), "other.pth")
    result = train(QUIET, pictures, f"eval.samples=100 eval.weights={weights} hydra.run.dir=run")
    assert result.code == 2 and message in result.err
    assert not list((tmp_path / "run").iterdir()) and not (tmp_path / "ran").exists()
