"""The WGAN-GP of ADAM³'s Figures 2 and 3."""

import copy
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from twinstep.checks import in_range, one_of, require_memory, whole
from twinstep.data import randomness
from twinstep.data.image_sets import ImageSet
from twinstep.models.sampling import ITERATES, Sampler, latents
from twinstep.models.task import Diverged, OptimizerFactory, Row, Task
from twinstep.networks import dcgan
from twinstep.networks.fast_cpu import FastPlayers
from twinstep.networks.losses import PlainPlayers, Players, wgan_gp
from twinstep.optim import Adam3

LOSSES = ("critic_loss", "generator_loss", "penalty")


class GAN(Task):
    """One optimizer holds both players, and takes their gradients at the same point.

    Args:
        width: Channels of the layers next to the image; they double toward the 4×4 map.
        latent: The size of the generator's input.
        penalty: The gradient penalty's weight.
        ema_decay: Keep an exponential average of the generator with this decay; 0 keeps none.
        compiled: Use the fast evaluation of the networks where the device has one.
        log_every: Steps between rows of losses.
    """

    objective = "critic_loss"  # when scoring is off
    columns = LOSSES
    losses: Tensor
    finite_steps: Tensor  # before the first non-finite loss; on the device, so no step waits for it

    def __init__(
        self,
        data: ImageSet,
        optimizer: OptimizerFactory,
        steps: int,
        seed: int,
        width: int = 256,
        latent: int = 100,
        penalty: float = 10.0,
        ema_decay: float = 0.0,
        compiled: bool = True,
        log_every: int = 100,
    ) -> None:
        super().__init__(optimizer, steps)
        self.data, self.seed, self.compiled = data, seed, compiled
        self.penalty = in_range("penalty", penalty, 0)
        self.ema_decay = in_range("ema_decay", ema_decay, 0, 1)
        self.log_every = whole("log_every", log_every)
        self.shape = dcgan.Shape(
            data.channels, data.size, whole("width", width), whole("latent", latent)
        )
        require_memory(f"width={width}", 24 * self.shape.parameter_count)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(randomness.keys(seed, "weights")[0]))
            self.generator, self.critic = dcgan.generator(self.shape), dcgan.critic(self.shape)
        self.average = copy.deepcopy(self.generator).requires_grad_(False) if ema_decay else None
        self.to(memory_format=torch.channels_last)
        self.register_buffer("losses", torch.zeros(len(LOSSES)))
        self.register_buffer("finite_steps", torch.tensor(0))
        self.evaluations = 0  # of the gradients; each has a batch of its own
        self._mix_keys = randomness.keys(seed, "mix")

    def check_fit(self, ranks: int, device: torch.device) -> None:
        batch = self.data.batch_size
        if batch % ranks or batch < 2 * ranks:
            raise ValueError(
                f"data.batch_size={batch} is the global batch, and must give each of the {ranks} "
                "ranks the same number of images, at least 2"
            )
        require_memory(
            f"model.width={self.shape.width} with data.batch_size={batch}",
            24 * self.shape.parameter_count + 64 * self.shape.activation_count * (batch // ranks),
            torch.cuda.get_device_properties(device).total_memory
            if device.type == "cuda"
            else None,
        )

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self.make_optimizer(
            [{"params": list(player.parameters())} for player in (self.generator, self.critic)]
        )

    def on_fit_start(self) -> None:
        self._weights = [*self.generator.parameters(), *self.critic.parameters()]
        fast = self.compiled and self.device.type == "cpu" and "mixed" not in self.trainer.precision
        self._players: Players = (FastPlayers if fast else PlainPlayers)(
            self.generator, self.critic
        )

    def batch(self, number: int, rank: int = 0, ranks: int = 1) -> tuple[Tensor, Tensor, Tensor]:
        """One rank's share of a global batch: real images, latents and the penalty's mixing."""
        whole_batch = self.data.batch_size
        share = whole_batch // ranks
        first = number * whole_batch + rank * share
        pixels = self.data.take(self.data.indices(number)[rank * share :][:share])
        mix = torch.from_numpy(randomness.uniform(self._mix_keys, first, first + share))
        latent = latents(self.seed, "training", first, first + share, self.shape.latent)
        return (
            pixels.to(self.device, non_blocking=True).to(self.dtype) / 127.5 - 1,
            latent.to(self.device, self.dtype, non_blocking=True),
            mix.view(-1, 1, 1, 1).to(self.device, self.dtype, non_blocking=True),
        )

    def advance(self, start: int, stop: int) -> None:
        self.stepper.step(self._gradients)
        self.finite_steps += (self.finite_steps == start) & self.losses.isfinite().all()
        if self.average is not None:
            # The decay starts low, so that the first weights do not linger in the average.
            rate = 1 - min(self.ema_decay, stop / (stop + 9))
            with torch.no_grad():
                torch._foreach_lerp_(
                    list(self.average.parameters()), list(self.generator.parameters()), rate
                )
        if self.device.type == "cpu":
            self._check_losses(stop)

    def _gradients(self) -> Tensor:
        """Leave the gradient of each player's own loss, averaged over ranks, in its `grad`."""
        batch = self.batch(self.evaluations, self.global_rank, self.trainer.world_size)
        self.evaluations += 1
        torch.clear_autocast_cache()  # a method's second gradient must see the moved weights
        loss, parts = wgan_gp(self._players, *batch, self.penalty)
        gradients = torch.autograd.grad(loss, self._weights, materialize_grads=True)
        self.losses.copy_(torch.stack([parts[name].detach() for name in LOSSES]))
        if self.trainer.world_size > 1:
            _average_over_ranks([*gradients, self.losses])
        for weight, gradient in zip(self._weights, gradients, strict=True):
            weight.grad = gradient
        return loss.detach()

    def _check_losses(self, step: int) -> None:
        if (finite := int(self.finite_steps)) < step:
            raise Diverged(finite + 1)

    def check_finite(self) -> None:
        self._share_buffers()  # or ranks could disagree on the answer
        self._check_losses(self.iteration)
        super().check_finite()

    def logs_at(self, step: int) -> bool:
        return step % self.log_every == 0

    def measure(self) -> Row:
        self._check_losses(self.iteration)
        return dict(zip(LOSSES, self.losses.tolist(), strict=True))

    def results(self) -> Row:
        return {"gradient_evaluations": self.evaluations}

    @torch.no_grad()
    def sampler(self, iterate: str = "z") -> Sampler:
        """A frozen copy of the generator: its weights z, ADAM³'s x, or their average."""
        one_of("iterate", iterate, ITERATES)
        self._share_buffers()
        network: nn.Sequential | None = self.average if iterate == "average" else self.generator
        if network is None:
            raise ValueError("eval.iterate=average needs model.ema_decay above 0")
        network = copy.deepcopy(network)
        if iterate == "x":
            optimizer = self.trainer.optimizers[0]
            if not isinstance(optimizer, Adam3):
                raise ValueError("eval.iterate=x needs optimizer=adam3")
            for copied, weight in zip(
                network.parameters(), self.generator.parameters(), strict=True
            ):
                copied.copy_(optimizer.x(weight))
        return Sampler(network)

    def _share_buffers(self) -> None:
        """BatchNorm's running statistics are each rank's own, and training never reads them."""
        if dist.is_initialized():
            for buffer in self.generator.buffers():
                dist.broadcast(buffer, 0)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["evaluations"], checkpoint["shape"] = self.evaluations, self.shape._asdict()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self.evaluations = checkpoint["evaluations"]


def _average_over_ranks(tensors: list[Tensor]) -> None:
    flat = torch.cat([tensor.reshape(-1) for tensor in tensors])
    dist.all_reduce(flat)
    flat /= dist.get_world_size()
    for tensor, part in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
        tensor.copy_(part.view(tensor.shape))
