"""Inception-v3 under either set of weights, loaded without running code from the file."""

import hashlib
import io
import pickle
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from filelock import FileLock
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval
from torch_fidelity.feature_extractor_inceptionv3 import (
    URL_INCEPTION_V3,
    FeatureExtractorInceptionV3,
)
from torch_fidelity.interpolate_compat_tensorflow import interpolate_bilinear_2d_like_tensorflow1x
from torchvision.models import Inception3

from twinstep.gan.classifier import Classifier

State = dict[str, Tensor]

_HUB_MODEL = "timm/inception_v3.tv_in1k"
_TF_CLASSES = 1008
_SIDE = 299


class Inception(Classifier):
    """BatchNorm is folded into the convolutions, maps are channels-last, and images are enlarged
    by two matrix products."""

    prefix = ""
    score_name = "inception_score"
    num_features, num_classes, image_bytes, cpu_batch = 2048, _TF_CLASSES, 11 * 2**20, 8

    def __init__(self, weights: str, root: Path) -> None:
        """`weights` is "tf2015", "torchvision" or a file with either; `root` holds downloads."""
        super().__init__()
        state, self.weights = _fetch(weights, root)
        try:
            with torch.random.fork_rng(devices=[]):
                self._is_tf = len(state["fc.weight"]) == _TF_CLASSES
                network = _tf_network(state) if self._is_tf else _torchvision_network(state)
        except (KeyError, RuntimeError, TypeError, AttributeError) as error:
            raise ValueError(
                f"eval.weights: {weights} does not hold Inception-v3's weights"
            ) from error
        *layers, self.head = list[Any](network.eval().children())
        self.body = nn.Sequential(*layers, nn.Flatten())
        for block in list[Any](self.body.modules()):
            if isinstance(norm := getattr(block, "bn", None), nn.BatchNorm2d):
                block.conv, block.bn = fuse_conv_bn_eval(block.conv, norm), nn.Identity()
        self.requires_grad_(False).to(memory_format=torch.channels_last).eval()

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        count, _, height, width = images.shape
        down, across = (_enlarging(side, self._is_tf, images.device) for side in (height, width))
        scaled = images.expand(-1, 3, -1, -1) / (128 if self._is_tf else 127.5) - 1
        rows = (scaled @ across.T).permute(0, 2, 3, 1).reshape(count, height, -1)
        features = self.body((down @ rows).view(count, _SIDE, _SIDE, 3).permute(0, 3, 1, 2))
        # The published protocol leaves out the last bias.
        bias = None if self._is_tf else self.head.bias
        return features, F.linear(features, self.head.weight, bias)


@cache
def _enlarging(size: int, is_tf: bool, device: torch.device) -> Tensor:
    """The matrix of that network's own bilinear interpolation, along one side."""
    resize = (
        interpolate_bilinear_2d_like_tensorflow1x
        if is_tf
        else partial(F.interpolate, mode="bilinear")
    )
    matrix: Tensor = resize(torch.eye(size)[None, None], size=(_SIDE, size), align_corners=False)
    return matrix[0, 0].to(device)


def _tf_network(state: State) -> nn.Module:
    # torch-fidelity would unpickle a path without limits; it gets only these tensors.
    checked = io.BytesIO()
    torch.save(state, checked)
    checked.seek(0)
    network: nn.Module = FeatureExtractorInceptionV3("inception-v3-compat", ["2048"], checked)
    return network


def _torchvision_network(state: State) -> nn.Module:
    network: nn.Module = Inception3(aux_logits=False, transform_input=False, init_weights=False)
    network.load_state_dict({k: v for k, v in state.items() if not k.startswith("AuxLogits.")})
    return network


def _fetch(weights: str, root: Path) -> tuple[State, str]:
    """The weights, and the name under which scores record them."""
    if weights not in ("tf2015", "torchvision"):
        path = Path(weights).expanduser()
        if not path.is_file():
            raise ValueError(
                f"eval.weights must be tf2015, torchvision or a file; there is no {path}"
            )
        with path.open("rb") as file:
            return _read(path), f"file:{hashlib.file_digest(file, 'sha256').hexdigest()[:12]}"
    try:
        path = _download_tf2015(root) if weights == "tf2015" else _download_torchvision()
    except Exception as error:  # each client has its own family of errors
        other = "torchvision" if weights == "tf2015" else "tf2015"
        raise ValueError(
            f"the {weights} Inception weights could not be downloaded ({error}). Pass "
            f"eval.weights={other} (its scores differ), eval.weights=FILE, or eval.samples=0 to "
            "train without scoring."
        ) from error
    return _read(path), weights


def _download_tf2015(root: Path) -> Path:
    path: Path = root / URL_INCEPTION_V3.rpartition("/")[2]
    if not path.exists():
        root.mkdir(parents=True, exist_ok=True)
        with FileLock(root / "inception.lock"):
            if not path.exists():  # the file's name ends in the start of its SHA-256
                torch.hub.download_url_to_file(URL_INCEPTION_V3, str(path), path.stem[-8:])
    return path


def _download_torchvision() -> Path:
    from huggingface_hub import hf_hub_download

    return Path(str(hf_hub_download(_HUB_MODEL, "model.safetensors")))


def _read(path: Path) -> State:
    try:
        if path.suffix == ".safetensors":
            return dict(load_file(path))
        state: State = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, SafetensorError, RuntimeError, EOFError, LookupError) as error:
        raise ValueError(f"eval.weights: {path} is not a file of plain tensors") from error
    return state
