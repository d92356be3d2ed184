"""The fast recipe's parts, and the traced gradients."""

from functools import partial

import numpy as np
import pytest
import pytorch_lightning as pl
import torch
import torch.nn.functional as F
from scipy.ndimage import uniform_filter
from torch import nn
from torch.utils.data import DataLoader

from commands import TINY_GAN, assert_same_run, checkpoint, run, train
from twinstep.gan import dcgan, traced
from twinstep.gan.augment import augmented
from twinstep.gan.fast import FastPlayers
from twinstep.gan.modulation import Modulation
from twinstep.gan.smooth import Doubling
from twinstep.gan.view import sharpened
from twinstep.models import GAN
from twinstep.optim import Adam3
from twinstep.optim.schedules import Trapezoid

pytestmark = pytest.mark.usefixtures("without_curves")


def test_the_rate_rises_holds_falls_and_stays():
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=2.0)
    schedule, rates = Trapezoid(optimizer, 100, warm_up=10, fall=0.5, final=0.25), []
    for _ in range(120):
        rates.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        schedule.step()
    np.testing.assert_allclose(rates, np.interp(range(1, 121), [0, 10, 50, 100], [0, 2, 2, 0.5]))


@pytest.mark.parametrize("shape", [(6, 3, 16, 16), (6, 1, 8, 24)])
def test_augmentation_agrees_with_a_loop_over_the_images(shape):
    torch.manual_seed(0)
    images, (height, width) = torch.randn(shape, dtype=torch.float64), shape[2:]
    with torch.random.fork_rng():
        draws = torch.rand(7, len(images), dtype=torch.float64).T.tolist()
    for x, ours, draw in zip(images, augmented(images), draws, strict=True):
        brightness, saturation, contrast, down, across, top, left = draw
        x = x + brightness - 0.5
        x = (x - x.mean(0)) * 2 * saturation + x.mean(0)
        x = (x - x.mean()) * (contrast + 0.5) + x.mean()
        i, j = (int(u * (2 * (side // 8) + 1)) for u, side in ((down, height), (across, width)))
        x = nn.functional.pad(x, [width // 8] * 2 + [height // 8] * 2)
        x = x[:, 2 * (height // 8) - i :, 2 * (width // 8) - j :][:, :height, :width].clone()
        rows, columns = (
            slice(max(round((u - 0.25) * side), 0), round((u + 0.25) * side))
            for u, side in ((top, height), (left, width))
        )
        x[:, rows, columns] = 0
        torch.testing.assert_close(ours, x)


@pytest.mark.parametrize("shape", [(2, 3, 8, 8), (2, 1, 5, 12)])
def test_sharpening_is_an_unsharp_mask_that_keeps_images_apart(shape):
    torch.manual_seed(0)
    x, y = torch.randn(2, *shape, dtype=torch.float64)
    blurred = torch.from_numpy(uniform_filter(x.numpy(), (1, 1, 3, 3), mode="constant"))
    torch.testing.assert_close(sharpened(x, 1.5), x + 1.5 * (x - blurred))
    assert (sharpened(x, 1.5) - sharpened(y, 1.5)).norm() >= (x - y).norm()


def test_the_critic_sees_real_and_generated_images_sharpened_and_samples_are_not():
    torch.manual_seed(0)
    gan, seen = GAN(latent=4, size=8, width=2, loss="hinge", sharpen=2.0), []
    gan.critic.register_forward_pre_hook(lambda _, images: seen.append(images[0].detach()))
    gan._weights = gan._trainable()
    real, latent = torch.rand(4, 3, 8, 8), torch.randn(4, 4)
    gan.field(None, real, latent, torch.rand(4))
    torch.testing.assert_close(seen, [sharpened(real, 2), sharpened(gan(latent), 2)])


def test_doubling_repeats_each_pixel_and_then_convolves():
    torch.manual_seed(0)
    x, up = torch.randn(2, 3, 6, 8).double(), Doubling(3, 5).double()
    repeated = F.interpolate(x / 2, scale_factor=2)
    torch.testing.assert_close(up(x), F.conv_transpose2d(repeated, up.kernel, up.bias, padding=1))


@pytest.mark.parametrize("classes", [None, 4])
def test_the_latent_and_the_label_scale_and_shift_each_normalised_map(classes):
    torch.manual_seed(0)
    generator, latent = dcgan.fast_generator(3, 16, 5, 2, classes), torch.randn(6, 5)
    labels, seen = [torch.arange(6) % 4] * bool(classes), []
    for layer in generator.modules():
        if isinstance(layer, nn.BatchNorm2d | Modulation):
            layer.register_forward_hook(lambda layer, _, out: seen.append((layer, out.clone())))
    generator(latent, *labels)
    code = torch.cat([latent, *(2.0 * F.one_hot(label) for label in labels)], 1)
    assert [type(layer) for layer, _ in seen] == [nn.BatchNorm2d, Modulation] * 2
    for (_, before), (layer, after) in zip(seen[::2], seen[1::2], strict=True):
        for i, c in np.ndindex(before.shape[:2]):
            scale, shift = (code[i] @ layer.weight[:, j] for j in (c, c + before.shape[1]))
            torch.testing.assert_close(after[i, c], (1 + scale) * before[i, c] + shift)


@pytest.mark.parametrize("size", [32, 40, 64])
def test_the_recipes_networks_take_the_fast_path(size):
    networks = dcgan.fast_generator(3, size, 7, 2), dcgan.fast_critic(3, size, 2)
    assert FastPlayers.fit(*networks, torch.zeros(2, 3, size, size))
    assert [type(layer) for layer in networks[0]].count(Doubling) == 3 + (size == 64)


def test_the_augmented_recipe_resumes_exactly_and_its_fast_paths_follow_the_plain_one(tmp_path):
    common = f"{TINY_GAN} model=fast_gan scheduler.steps=6"
    common += " scheduler.warm_up=2 trainer.precision=64-true"
    whole, cut = (
        run(tmp_path / "whole", common, "steps=6"),
        run(tmp_path / "cut", common, "steps=3"),
    )
    assert train(f"resume={cut} steps=6").code == 0
    assert_same_run(whole, cut)
    for name, path in ("plain", "model.compiled=false"), ("traced", "model.graph=true"):
        other = run(tmp_path / name, common, "steps=6 model.augment=true", path)
        states = (checkpoint(folder)["state_dict"] for folder in (whole, other))
        torch.testing.assert_close(*states, rtol=0, atol=1e-7)


CHANGES = {
    "penalty": lambda gan: setattr(gan, "penalty", 1.0),
    "sharpen": lambda gan: setattr(gan, "sharpen", 1.0),
    "slope": lambda gan: setattr(gan.critic[2], "negative_slope", 0.5),
    "layer": lambda gan: gan.critic.__setitem__(2, nn.Tanh()),
    "mode": lambda gan: gan.generator.eval(),
    "memory": lambda gan: setattr(gan.critic[0].weight, "data", 2 * gan.critic[0].weight.data),
    "hook": lambda gan: gan.critic[0].register_forward_hook(lambda _, __, output: output.sin()),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("change", CHANGES)
def test_a_trace_never_ignores_a_change_or_a_shorter_batch(change, monkeypatch):
    class Change(pl.Callback):
        def on_train_batch_start(self, trainer, gan, *_):
            if gan.iteration == 1:
                CHANGES[change](gan)

    monkeypatch.setattr(traced, "_PATIENCE", 1 if change == "penalty" else 9)
    images, ends = torch.rand(18, 1, 8, 8, generator=torch.manual_seed(0)), []
    for graph in True, False:
        optimizer = partial(Adam3, lr=0.1, eps=1)
        gan = GAN(optimizer=optimizer, latent=2, channels=1, size=8, width=2, graph=graph, seed=0)
        options = dict(logger=False, enable_checkpointing=False, enable_progress_bar=False)
        trainer = pl.Trainer(max_epochs=1, callbacks=[Change()], precision="64-true", **options)
        trainer.fit(gan, DataLoader(images, batch_size=4))
        ends.append(gan.state_dict())
    torch.testing.assert_close(*ends, rtol=0, atol=1e-9)
