"""The GAN of ADAM³'s Figures 2 and 3, and of users' own images."""

from typing import Any

import torch
from torch import Tensor

from twinstep.checks import require_memory, whole
from twinstep.data.image_sets import ImageSet
from twinstep.gan import dcgan
from twinstep.gan.fast_cpu import FastPlayers
from twinstep.gan.losses import Players
from twinstep.gan.sampler import Sampler, choose_iterate, latents
from twinstep.models.adversarial import Adversarial
from twinstep.models.task import OptimizerFactory

_MOST_BYTES_ON_DEVICE = 2**31


class GAN(Adversarial):
    """
    Args:
        width: Channels of the layers next to the image; they double toward the smallest map.
        latent: The size of the generator's input.
        loss: "wgan_gp" or "relativistic".
        penalty: The weight of that loss's gradient penalty.
        ema_decay: Keep an exponential average of the generator with this decay; 0 keeps none.
        compiled: On a CPU, use the fast evaluation of the networks.
        graph: Trace the gradients; on CUDA, compile them and replay them as a CUDA graph.
        log_every: Steps between rows of losses.
    """

    objective = "critic_loss"  # when scoring is off

    def __init__(
        self,
        data: ImageSet,
        optimizer: OptimizerFactory,
        steps: int,
        seed: int,
        width: int = 256,
        latent: int = 100,
        loss: str = "wgan_gp",
        penalty: float = 10.0,
        ema_decay: float = 0.0,
        compiled: bool = True,
        graph: bool = False,
        log_every: int = 100,
    ) -> None:
        shape = dcgan.Shape(
            data.channels, data.size, whole("width", width), whole("latent", latent)
        )
        require_memory(f"width={width}", 24 * shape.parameter_count)
        super().__init__(
            lambda: (dcgan.generator(shape), dcgan.critic(shape)),
            optimizer, steps, seed, data.batch_size, loss, penalty, ema_decay, log_every,
        )  # fmt: skip
        self.data, self.shape, self.compiled, self.graph = data, shape, compiled, graph
        self.to(memory_format=torch.channels_last)
        self._on_device: Tensor | None = None

    def check_fit(self, ranks: int, device: torch.device) -> None:
        super().check_fit(ranks, device)
        cuda = device.type == "cuda"
        require_memory(
            f"model.width={self.shape.width} with data.batch_size={self.batch_size}",
            24 * self.shape.parameter_count
            + 64 * self.shape.activation_count * (self.batch_size // ranks),
            torch.cuda.get_device_properties(device).total_memory if cuda else None,
        )

    def players(self, real: Tensor) -> Players:
        if self.compiled and not self.graph and FastPlayers.fit(self.generator, self.critic, real):
            return FastPlayers(self.generator, self.critic)
        return super().players(real)

    def on_fit_start(self) -> None:
        super().on_fit_start()
        if self.device.type != "cpu" and self.data.pixels.nbytes < _MOST_BYTES_ON_DEVICE:
            self._on_device = torch.tensor(self.data.pixels, device=self.device)

    def samples(self, start: int, stop: int) -> tuple[Tensor, Tensor]:
        indices = self.data.indices(start, stop)
        if self._on_device is None:
            pixels = self.data.take(indices).to(self.device, non_blocking=True)
        else:
            chosen = torch.from_numpy(indices).to(self.device, non_blocking=True)
            pixels = self._on_device[chosen].permute(0, 3, 1, 2)
        latent = latents(self.seed, "training", start, stop, self.shape.latent)
        return pixels.to(self.dtype) / 127.5 - 1, self.placed(latent)

    def sampler(self, iterate: str) -> Sampler:
        """A frozen copy of the generator: its weights z, ADAM³'s x, or their average."""
        return choose_iterate(iterate, self.generator, self.average, self._optimizer)

    def check_resume(self, checkpoint: dict[str, Any]) -> None:
        if checkpoint["images"] != self.data.identity:
            raise ValueError("cannot resume: the images in data.path are not those of the run")

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["shape"], checkpoint["images"] = self.shape._asdict(), self.data.identity
