"""A user's own module: networks, data, a loss and callbacks."""

import os
import random
import signal

import numpy as np
import pytorch_lightning as pl
import torch
from PIL import Image
from torch import nn

from twinstep.models.task import Task


class Generator(nn.Module):
    """With noise, the older spectral normalisation, `view` and `**kwargs`."""

    def __init__(self, latent, channels, size, **kwargs):
        super().__init__()
        self.shape = channels, *((size, size) if isinstance(size, int) else size)
        self.linear = nn.utils.spectral_norm(nn.Linear(latent, int(np.prod(self.shape))))
        self.dropout = nn.Dropout(kwargs.get("dropout", 0.1))

    def forward(self, latent):
        noisy = self.dropout(latent) + 0.01 * torch.randn_like(latent)
        return self.linear(noisy).tanh().view(-1, *self.shape)


class Critic(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.conv, self.head = nn.Conv2d(channels, 4, 3), nn.LazyLinear(1)

    def forward(self, images):
        shifted = images + 0.01 * (random.random() + np.random.rand())  # noqa: NPY002
        return self.head(self.conv(shifted).tanh().view(len(images), -1))


def smooth_generator(latent, channels, size):
    layers = nn.Linear(latent, channels * size**2), nn.Tanh()
    return nn.Sequential(*layers, nn.Unflatten(1, (channels, size, size)))


def smooth_critic(channels, size):
    return nn.Sequential(nn.Flatten(), nn.Linear(channels * size**2, 5), nn.Tanh(), nn.Linear(5, 1))


def hinge(real, fake):
    return (1 - real).clamp(min=0).mean() + (1 + fake).clamp(min=0).mean(), -fake.mean()


class Pictures:
    """Draws its images when it is made, and flips them by all three generators."""

    def __init__(self, shape=(10, 6, 3), form="pil", count=20):
        self.pixels = np.random.randint(256, size=(count, *shape), dtype=np.uint8)  # noqa: NPY002
        self.form = form

    def __len__(self):
        return len(self.pixels)

    def __getitem__(self, index):
        flips = random.random() < 0.5, np.random.rand() < 0.5, torch.rand(()) < 0.5  # noqa: NPY002
        pixels = np.flip(self.pixels[index], [axis for axis in range(3) if flips[axis]]).copy()
        return FORMS[self.form](pixels), "a label that nothing needs"


FORMS = {
    "pil": lambda pixels: Image.fromarray(pixels.squeeze()),
    "array": lambda pixels: pixels,
    "channels first": lambda pixels: pixels.transpose(2, 0, 1),
    "uint8": lambda pixels: torch.from_numpy(pixels).permute(2, 0, 1),
    "float": lambda pixels: FORMS["uint8"](pixels) / 255,
    "float array": lambda pixels: pixels / 255,
    "normalised": lambda pixels: FORMS["float"](pixels) * 2 - 1,
    "unscaled": lambda pixels: FORMS["uint8"](pixels).float(),
    "dict": lambda pixels: {"image": pixels},
    "ragged": lambda pixels: pixels[: 5 + int(pixels[0, 0, 0]) % 5],
}


class Broken(nn.Module):
    def __init__(self):
        int("not a number")


class Parabola(pl.Callback):
    """Logs a metric that is least at step 6, and notes what it can see."""

    def on_train_epoch_end(self, trainer, model):
        model.log("parabola", float((trainer.global_step - 6) ** 2))
        model.log("seen", float(len(trainer.callback_metrics) > 1))


class Halting(pl.Callback):
    """Signals its own process once, at that step."""

    def __init__(self, step):
        self.step = step

    def on_train_batch_end(self, trainer, *_):
        if trainer.global_step == self.step and not trainer.ckpt_path:
            os.kill(os.getpid(), signal.SIGTERM)


class Hoarding(pl.Callback):
    def state_dict(self):
        return {"mean": np.float64(0)}


class Counting(Task):
    """A model as docs/architecture.md describes one, on data that are no DataModule."""

    objective, columns = "distance", ("distance",)

    def __init__(self, data: "Goal", optimizer, steps: int):
        super().__init__(optimizer, steps)
        self.data, self.point = data, nn.Parameter(torch.zeros(1))

    def configure_optimizers(self):
        return self.make_optimizer([self.point])

    def advance(self, start, stop):
        self.point.grad = self.point.detach() - self.data.place
        self.stepper.step()

    def logs_at(self, step):
        return step % 2 == 0

    def measure(self):
        return {"distance": abs(self.point.item() - self.data.place)}


class Goal:
    def __init__(self, seed: int, place: float):
        self.place = place + seed


class Freezing(pl.Callback):
    def on_before_optimizer_step(self, trainer, model, optimizer):
        for weight in model.parameters():
            weight.grad = torch.zeros_like(weight)
