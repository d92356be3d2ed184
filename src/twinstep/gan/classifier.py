"""The networks that judge images: their interface, and the small one for digits."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from twinstep.data.image_sets import Digits


class Classifier(nn.Module):
    """Maps uint8 images to their features and their logits."""

    score_name: str
    prefix: str  # of the names of FID and KID
    weights: str  # as each score records them
    num_features: int
    num_classes: int
    image_bytes: int  # the most that its maps take, for each image of a batch
    cpu_batch: int  # the fastest batch there


class DigitClassifier(Classifier):
    """A two-layer network, trained here on the real digits in about a second, always alike."""

    score_name, prefix, weights, num_features = "digit_score", "digit_", "digit-classifier", 64
    num_classes, image_bytes, cpu_batch = 10, 1024, 256

    def __init__(self, digits: Digits) -> None:
        super().__init__()
        pixels, labels = _scaled(digits.take(slice(None))), torch.tensor(digits.labels)
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.default_generator.manual_seed(0)
            self.body = nn.Sequential(nn.Linear(64, self.num_features), nn.ReLU())
            self.head = nn.Linear(self.num_features, 10)
            optimizer = torch.optim.Adam(self.parameters(), 0.02, weight_decay=1e-4)
            for _ in range(200):
                optimizer.zero_grad()
                noisy = pixels + 0.1 * torch.randn_like(pixels)
                F.cross_entropy(self.head(self.body(noisy)), labels).backward()
                optimizer.step()
        self.requires_grad_(False)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        features = self.body(_scaled(images))
        return features, self.head(features)


def _scaled(images: Tensor) -> Tensor:
    return images.flatten(1) / 255
