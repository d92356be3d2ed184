"""The example's networks and Dataset, through `train.py` and in the user's own Trainer."""

import logging
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import pytorch_lightning as pl
import torch
from timing import Row, fit, race, versus
from torch.utils.data import DataLoader

from twinstep.models import GAN

sys.path.append(str(Path(__file__).parents[2] / "examples"))
import conditional_gan as example

STEPS, BATCH, LATENT = 100, 64, 100


class Textbook(pl.LightningModule):
    """A GAN as Lightning's manual optimization has it: two Adams that take turns."""

    def __init__(self, generator, critic):
        super().__init__()
        self.generator, self.critic, self.automatic_optimization = generator, critic, False

    def configure_optimizers(self):
        return [torch.optim.Adam(n.parameters(), 5e-4) for n in (self.critic, self.generator)]

    def training_step(self, batch):
        (images, labels), turns = batch, self.optimizers()
        fake = self.generator(torch.randn(len(images), LATENT), labels)
        real_scores = self.critic(2 * images - 1, labels)
        for player, optimizer in enumerate(turns):
            with optimizer.toggle_model():
                scores = self.critic(fake if player else fake.detach(), labels)
                optimizer.zero_grad()
                self.manual_backward(example.least_squares(real_scores, scores)[player])
                optimizer.step()


def in_own_trainer(make, data, width):
    def train() -> None:
        networks = example.Generator(LATENT, 10, 1, 28, width), example.Critic(10, 1, 28, width)
        trainer = pl.Trainer(accelerator="cpu", max_epochs=1, barebones=True)
        sampler = torch.utils.data.RandomSampler(data, num_samples=STEPS * BATCH)
        trainer.fit(make(*networks), DataLoader(data, BATCH, sampler=sampler))

    return train


def rows() -> Iterator[Row]:
    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    names = {
        "generator._target_": "Generator",
        "critic._target_": "Critic",
        "loss": "least_squares",
    }
    setting = [f"model.{key}=conditional_gan.{name}" for key, name in names.items()]
    setting += ["data=dataset", "data.dataset._target_=conditional_gan.Digits", "trainer=cpu"]
    setting += ["model.classes=10", f"steps={STEPS}"]
    data = example.Digits()

    def ours(*networks):
        return GAN(*networks, latent=LATENT, loss=example.least_squares, classes=10)

    for width in 32, 128:
        with warnings.catch_warnings(action="ignore"):
            by_config, direct, theirs = race(
                lambda width=width: fit([*setting, f"model.width={width}"])[1].task.seconds,
                in_own_trainer(ours, data, width),
                in_own_trainer(Textbook, data, width),
                rounds=2,
            )
        for way, mine in ("`train.py`", by_config), ("your own `Trainer`", direct):
            work = f"The example GAN's iteration, width {width}, in {way}"
            yield versus(work, mine, "textbook Lightning", theirs, None, STEPS)._replace(first=None)
