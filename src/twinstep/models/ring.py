"""A small GAN on the ring of Gaussians."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from matplotlib.figure import Figure
from torch import nn

from twinstep.checks import require_memory, whole
from twinstep.data.ring import Ring
from twinstep.devices import send
from twinstep.gan.sampler import latents
from twinstep.loops.chunk import Array
from twinstep.models.adversarial import Adversarial
from twinstep.models.task import OptimizerFactory, Row

_JUDGED = 4096  # points
_STEPS_PER_BATCH = 50  # a step costs little more than one of Lightning's batches


def _perceptron(inputs: int, width: int, outputs: int) -> list[nn.Module]:
    hidden = [nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()]
    return [*hidden, nn.Linear(width, outputs)]


class RingGAN(Adversarial):
    """Two perceptrons with two hidden layers of `width` units. With `ema_decay`, the averaged
    generator is the one that is judged."""

    objective = "missing_mass"
    columns = ("missing_mass", "modes_covered", *Adversarial.columns)

    def __init__(
        self,
        data: Ring,
        optimizer: OptimizerFactory,
        latent: int = 8,
        loss: str | Callable[..., Any] = "relativistic",
        *,
        width: int = 64,
        penalty: float = 0.05,
        log_every: int = 100,
        **options: Any,
    ) -> None:
        sizes = whole("width", width) + whole("latent", latent) + data.batch_size + _JUDGED
        require_memory(f"width={width} with data.batch_size={data.batch_size}", 64 * width * sizes)

        def networks() -> tuple[nn.Module, nn.Module]:
            generator = nn.Sequential(nn.Flatten(), *_perceptron(latent, width, 2))
            return generator, nn.Sequential(*_perceptron(2, width, 1), nn.Flatten(0))

        options |= {"penalty": penalty, "log_every": log_every}
        super().__init__(networks, optimizer, latent, loss, **options)
        self.data = data

    def span_end(self, start: int) -> int:
        if self.watched or not (every := self.log_every):
            return start + 1
        return min(start + _STEPS_PER_BATCH, start - start % every + every)

    @torch.no_grad()
    def _points(self) -> Array:
        weight = next(self.generator.parameters())
        inputs = latents(self.seed, "samples", 0, _JUDGED, self.latent)
        inputs = send(inputs, weight.device, weight.dtype)
        points: Array = (self.average or self.generator)(inputs).cpu().double().numpy()
        return points

    def measure(self) -> Row:
        return self.data.coverage(self._points()) | super().measure()

    def draw(self, folder: Path) -> None:
        figure = Figure(figsize=(4, 4))
        axes = figure.subplots()
        axes.plot(*self.data.points(0, _JUDGED).T, ".", color="0.8", markersize=2, label="real")
        axes.plot(*self._points().T, ".", markersize=1, label="generated")
        axes.set(xlim=(-1.5, 1.5), ylim=(-1.5, 1.5), aspect="equal")
        axes.legend(loc="upper right", markerscale=5)
        figure.savefig(folder / "figures" / "points.png", dpi=100)
