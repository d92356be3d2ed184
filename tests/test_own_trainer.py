"""The modules in the user's own Trainer, on the user's own DataLoader."""

import copy
import os
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import EarlyStopping
from pytorch_lightning.loggers import CSVLogger
from torch.utils.data import DataLoader, TensorDataset

import own
import transcriptions
from commands import ROOT, TINY_GAN, checkpoint, run
from twinstep import models
from twinstep.data.games import QuadraticGame
from twinstep.gan.sampler import latents
from twinstep.models import GAN, Game, Regression
from twinstep.models.file import FileRegression
from twinstep.optim import Adam3, ExtraAdam, HighOrderTuner

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")

IMAGES = torch.randint(256, (24, 1, 6, 6), generator=torch.Generator().manual_seed(0)).byte()


def trainer(**options):
    quiet = dict(enable_progress_bar=False, enable_model_summary=False, enable_checkpointing=False)
    return pl.Trainer(**{"accelerator": "cpu", "logger": False, **quiet, **options})


def networks():
    torch.manual_seed(0)
    return own.smooth_generator(3, 1, 6), own.smooth_critic(1, 6)


def gan(optimizer=Adam3, **options):
    return GAN(*networks(), optimizer=optimizer, latent=3, loss="hinge", seed=0, **options)


@pytest.mark.parametrize(
    "images",
    [IMAGES, IMAGES / 255, IMAGES / 127.5 - 1, TensorDataset(IMAGES, torch.zeros(24))],
    ids=["uint8", "unit", "centred", "pairs"],
)
def test_a_gan_follows_a_textbook_loop(images):
    model, (generator, critic) = gan(partial(torch.optim.SGD, lr=0.1)), networks()
    trainer(max_steps=5).fit(model, DataLoader(images, batch_size=10))
    first, optimizer = 0, torch.optim.SGD([*generator.parameters(), *critic.parameters()], 0.1)
    for real in ((IMAGES / 127.5 - 1).split(10) * 2)[:5]:
        latent = latents(0, "training", first, first := first + len(real), 3).float()
        losses = own.hinge(critic(real), critic(generator(latent)))
        optimizer.zero_grad()
        for loss, network in zip(losses, (critic, generator), strict=True):
            loss.backward(inputs=list(network.parameters()), retain_graph=True)
        optimizer.step()
    torch.testing.assert_close(model.critic.state_dict(), critic.state_dict())
    torch.testing.assert_close(model(latent), generator(latent))


def test_a_range_that_changes_is_refused():
    images = torch.cat([IMAGES / 255, IMAGES / 127.5 - 1])
    with pytest.raises(ValueError, match="values from -1"):
        trainer(max_epochs=1).fit(gan(), DataLoader(images, batch_size=24))


def test_the_trainers_own_arguments_callbacks_and_logger(tmp_path):
    large, small = gan(ExtraAdam), gan(ExtraAdam)
    trainer(max_steps=4, gradient_clip_val=0.1).fit(large, DataLoader(IMAGES, batch_size=12))
    logger, stop = CSVLogger(tmp_path), EarlyStopping("gradient_evaluations", patience=3)
    options = dict(logger=logger, log_every_n_steps=1, callbacks=[stop], gradient_clip_val=0.1)
    fitted = trainer(max_epochs=9, accumulate_grad_batches=3, **options)
    fitted.fit(small, DataLoader(IMAGES, batch_size=4))
    torch.testing.assert_close(small.state_dict(), large.state_dict())
    assert fitted.global_step == 4 and fitted.callback_metrics["gradient_evaluations"] == 8
    assert pd.read_csv(f"{logger.log_dir}/metrics.csv").step.tolist() == [1, 2, 3, 4]


def test_its_checkpoint_resumes_loads_and_trains_on(tmp_path):
    optimizer, loader = partial(Adam3, lr=0.01, betas=(0, 0.9, 0.5)), DataLoader(IMAGES, 12)
    whole, half, resumed = (gan(optimizer, ema_decay=0.9) for _ in range(3))
    trainer(max_epochs=4).fit(whole, loader)
    trainer(max_epochs=2, enable_checkpointing=True).fit(half, loader)
    (path,) = tmp_path.glob("checkpoints/*.ckpt")
    trainer(max_epochs=4).fit(resumed, loader, ckpt_path=path, weights_only=True)
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)

    with pytest.raises(ValueError, match="also takes generator="):
        GAN.load_from_checkpoint(path)
    generator, critic = networks()
    loaded = GAN.load_from_checkpoint(path, generator=generator, critic=critic)
    torch.testing.assert_close(loaded.state_dict(), half.state_dict(), rtol=0, atol=0)
    (again := trainer(max_steps=3)).fit(loaded, loader)
    assert (again.global_step, loaded.iteration) == (3, 7)
    assert again.optimizers[0].defaults["betas"] == (0, 0.9, 0.5)


def test_frozen_weights_stay_frozen():
    model = gan(ExtraAdam)
    model.critic[1].requires_grad_(False)
    before = copy.deepcopy(model.critic)
    trainer(max_steps=2).fit(model, DataLoader(IMAGES, 12))
    assert torch.equal(model.critic[1].weight, before[1].weight)
    assert not torch.equal(model.critic[3].weight, before[3].weight)


def test_a_regression_learns_a_loaders_rows_in_order(tmp_path):
    phi = np.random.default_rng(0).normal(size=(300, 3))
    y = phi @ [1.0, -2.0, 0.5]
    model, fitted = Regression(3, partial(HighOrderTuner, lr=0.1)), trainer(max_steps=250)
    fitted.fit(model, DataLoader(TensorDataset(torch.tensor(phi), torch.tensor(y)), 64))

    def gradient(w, k):
        return phi[k] * (phi[k] @ w - y[k]) / (1 + phi[k] @ phi[k])

    path = transcriptions.ht(np.zeros(3), gradient, 0.1, 0.5, 1e-6)
    expected = [next(path) for _ in range(250)][-1]
    fitted.save_checkpoint(tmp_path / "model.ckpt")
    loaded = Regression.load_from_checkpoint(tmp_path / "model.ckpt")
    np.testing.assert_allclose(loaded(torch.eye(3)).detach(), expected, rtol=1e-10)
    assert fitted.global_step == 250 and "prediction_error" in fitted.callback_metrics


def test_a_game_plays_a_loaders_draws_as_its_own():
    game, optimizer = QuadraticGame(), partial(Adam3, lr=0.1)
    alone, fed = Game(game, optimizer), Game(game, optimizer)
    trainer(max_steps=500).fit(alone)
    trainer(max_epochs=1).fit(fed, DataLoader(torch.tensor(game.draws(0, 500, 1).ravel()), 77))
    torch.testing.assert_close(fed(), alone(), rtol=0, atol=0)
    assert alone.theta.abs() > 1


@pytest.mark.parametrize(
    ("kind", "setting"),
    [
        ("GAN", f"{TINY_GAN} lookahead.period=2 model.ema_decay=0.5 trainer.precision=64-true"),
        ("Game", "data.replicas=2 scheduler=cosine"),
        ("Regression", "optimizer=rls data.dim=3"),
        ("RingGAN", "data=ring"),
        *(
            (kind, f"format1-{name}")
            for kind, name in [
                ("GAN", "gan"),
                ("Game", "game"),
                ("Regression", "regression"),
                ("RingGAN", "ring"),
            ]
        ),
    ],
)
def test_a_runs_checkpoint_opens(kind, setting, tmp_path):
    stored = ROOT / "tests" / "stored" / setting
    folder = stored if setting.startswith("format") else run(tmp_path / "run", setting, "steps=3")
    model = getattr(models, kind).load_from_checkpoint(folder / "checkpoints" / "last.ckpt")
    torch.testing.assert_close(model.state_dict(), checkpoint(folder)["state_dict"], rtol=0, atol=0)
    made = model.configure_optimizers()
    optimizer = made["optimizer"] if isinstance(made, dict) else made
    optimizer.load_state_dict(checkpoint(folder)["optimizer_states"][0])
    with pytest.raises(ValueError, match=f"holds a {kind}"):
        FileRegression.load_from_checkpoint(folder / "checkpoints" / "last.ckpt")


def test_the_manuals_example_needs_no_hydra():
    text = (ROOT / "docs" / "build-on-it.md").read_text("utf-8")
    code = "\n".join(part.partition("```")[0] for part in text.split("```python\n")[1:])
    code += "\nimport sys; assert not {'hydra', 'wandb'} & set(sys.modules)"
    environment = os.environ | {"PYTHONPATH": str(ROOT / "src")}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
