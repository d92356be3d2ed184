"""A GAN iteration through `train.py`'s own path, batch 64, on 32×32 images."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pytorch_lightning as pl
import torch
from PIL import Image
from timing import Row, duration, fit, race, versus

from twinstep.gan import dcgan

BATCH = 64
PAPERS_RECIPE = "data=images", "data.size=32", "model=gan"


def textbook_gradients(generator, critic, real, latent, mix, between_passes=lambda: None):
    """A pass for each player; the critic's gradients are left from the first."""
    with torch.no_grad():
        fake = generator(latent)
    mixed = (mix * real + (1 - mix) * fake).requires_grad_()
    (slope,) = torch.autograd.grad(critic(mixed).sum(), mixed, create_graph=True)
    penalty = 10 * ((slope.flatten(1).norm(dim=1) - 1) ** 2).mean()
    critic.zero_grad()
    (critic(fake).mean() - critic(real).mean() + penalty).backward()
    between_passes()
    generator.zero_grad()
    critic.requires_grad_(False)
    (-critic(generator(latent)).mean()).backward()
    critic.requires_grad_(True)


def clock(device: str) -> float:
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def textbook_loop(width: int, steps: int, device: str):
    generator, critic = dcgan.generator(3, 32, 100, width), dcgan.critic(3, 32, width)
    networks = generator.to(device), critic.to(device)
    for_generator, for_critic = (
        torch.optim.Adam(n.parameters(), 5e-4, (0.5, 0.9)) for n in networks
    )
    images = torch.rand(1024, 3, 32, 32, device=device) * 2 - 1

    def loop() -> float:
        began = clock(device)
        for _ in range(steps):
            real = images[torch.randint(len(images), (BATCH,), device=device)]
            latent, mix = (
                torch.randn(BATCH, 100, device=device),
                torch.rand(BATCH, 1, 1, 1, device=device),
            )
            textbook_gradients(generator, critic, real, latent, mix, for_critic.step)
            for_generator.step()
        return clock(device) - began

    return loop


class Stopwatch(pl.Callback):
    """Times whole turns of Lightning's loop, from the second batch's start to the last one's."""

    def __init__(self, device: str) -> None:
        self.device, self.times = device, []

    def on_train_batch_start(self, trainer, task, *_):
        if task.iteration in (1, task.steps - 1):
            self.times.append(clock(self.device))


def check_agreement(gan, data) -> None:
    real, latent, mix = gan.inputs(data.take(np.arange(BATCH)), 0)
    ours = gan.field(None, real, latent, mix)[:-1]
    textbook_gradients(gan.generator, gan.critic, real, latent, mix.view(-1, 1, 1, 1))
    theirs = [weight.grad for weight in (*gan.generator.parameters(), *gan.critic.parameters())]
    ours, theirs = (torch.cat([g.flatten() for g in gradients]) for gradients in (ours, theirs))
    assert (ours - theirs).norm() < 1e-2 * theirs.norm()


def iteration(folder: Path, width: int, steps: int, target: float | None, *options: str) -> Row:
    device = "cuda" if "trainer=gpu" in options else "cpu"
    setting = [*PAPERS_RECIPE, f"data.path={folder}", f"data.root={folder}"]
    setting += [f"model.width={width}", f"steps={steps + 2}", "eval.every=1000000", *options]
    jobs = []

    def ours() -> float:
        watch = Stopwatch(device)
        jobs[:] = fit(setting, lambda job: job.trainer.callbacks.append(watch))[1:]
        return watch.times[1] - watch.times[0]

    mine, theirs = race(ours, textbook_loop(width, steps, device), rounds=3)
    if device == "cpu":
        check_agreement(jobs[0].task, jobs[0].data)
    work = f"GAN iteration, width {width}, `{' '.join(options)}`"
    return versus(work, mine, "textbook loop", theirs, target, per=steps)._replace(first=None)


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for i, pixels in enumerate(np.random.default_rng(0).integers(256, size=(256, 32, 32, 3))):
            Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{i}.png")
        for width, steps, target in (32, 20, 1.4), (48, 10, None), (64, 6, 1.4):
            yield iteration(folder, width, steps, target, "trainer=cpu")
        if not torch.cuda.is_available():
            yield Row(
                "GAN iteration, one GPU, width 256", "not measured", "textbook loop", target=3
            )
            return
        graph = "model.graph=true"
        for options in (), (graph,), (graph, "trainer.precision=bf16-mixed"):
            row = iteration(folder, 256, 300, 3, "trainer=gpu", *options)
            yield row
        setting = [*PAPERS_RECIPE, f"data.path={folder}", f"data.root={folder}"]
        seconds, _ = fit([*setting, "model.width=256", "steps=40000", "eval.every=2000", *options])
        yield Row("40,000 such iterations", duration(seconds), "the goal: 180 s", 180 / seconds, 1)
