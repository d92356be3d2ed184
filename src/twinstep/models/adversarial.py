"""Training a generator against a critic, whatever their samples are."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from twinstep.checks import in_range, one_of, whole
from twinstep.data import randomness
from twinstep.gan.losses import LOSSES, PARTS, PlainPlayers, Players
from twinstep.gan.traced import Traced
from twinstep.models.task import Diverged, OptimizerFactory, Row, Task
from twinstep.optim import RuleOptimizer
from twinstep.optim.diagnostics import DIAGNOSTICS, diagnose
from twinstep.optim.lookahead import unwrap

Mover = int | None  # 0 is the generator, 1 the critic, and None both


class Adversarial(Task):
    """One optimizer holds both players, and takes their gradients at the same point.

    Each gradient has a batch of its own. Under DDP each rank takes its part of that batch.
    """

    columns: tuple[str, ...] = (*PARTS, "field_norm", *DIAGNOSTICS, "gradient_evaluations")
    graph = False  # whether gradients come from a traced graph
    losses: Tensor
    field_norm: Tensor
    finite_steps: Tensor  # before the first non-finite loss; on the device, so no step waits for it

    def __init__(
        self,
        networks: Callable[[], tuple[nn.Sequential, nn.Sequential]],
        optimizer: OptimizerFactory,
        steps: int,
        seed: int,
        batch_size: int,
        loss: str,
        penalty: float,
        ema_decay: float,
        log_every: int,
    ) -> None:
        super().__init__(optimizer, steps)
        self.seed, self.batch_size = seed, batch_size
        self.loss = LOSSES[one_of("loss", loss, LOSSES)]
        self.penalty = in_range("penalty", penalty, 0)
        self.ema_decay = in_range("ema_decay", ema_decay, 0, 1)
        self.log_every = whole("log_every", log_every)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(randomness.keys(seed, "weights")[0]))
            self.generator, self.critic = networks()
        self.average = copy.deepcopy(self.generator).requires_grad_(False) if ema_decay else None
        self.register_buffer("losses", torch.zeros(len(PARTS)))
        self.register_buffer("field_norm", torch.zeros(2))
        self.register_buffer("finite_steps", torch.tensor(0))
        self.evaluations = 0
        self._mix_keys = randomness.keys(seed, "mix")

    def samples(self, start: int, stop: int) -> tuple[Tensor, Tensor]:
        """Real samples and latents number `start` to `stop` of the training, on the device."""
        raise NotImplementedError

    def players(self, real: Tensor) -> Players:
        """Chosen for each gradient, since a network may be changed while it trains."""
        return PlainPlayers(self.generator, self.critic)

    def check_fit(self, ranks: int, device: torch.device) -> None:
        if self.batch_size % ranks or self.batch_size < 2 * ranks:
            raise ValueError(
                f"data.batch_size={self.batch_size} is the global batch, and must give each of the "
                f"{ranks} ranks the same number of samples, at least 2"
            )

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self.make_optimizer(
            [{"params": list(player.parameters())} for player in (self.generator, self.critic)]
        )

    def on_fit_start(self) -> None:
        self._weights = list(self.generator.parameters()), list(self.critic.parameters())
        self._fields: dict[Mover, Any] = {who: partial(self.field, who) for who in (None, 0, 1)}
        if self.graph:
            buffers = list(self.generator.buffers())
            self._fields = {who: Traced(field, buffers) for who, field in self._fields.items()}
        self._optimizer = unwrap(self.trainer.optimizers[0])
        if self.graph and self.device.type == "cuda" and isinstance(self._optimizer, RuleOptimizer):
            self._optimizer.torch_compile = True

    def batch(self, number: int, rank: int = 0, ranks: int = 1) -> tuple[Tensor, Tensor, Tensor]:
        """One rank's share of a global batch: real samples, latents and the penalty's mixing."""
        share = self.batch_size // ranks
        first = number * self.batch_size + rank * share
        mix = torch.from_numpy(randomness.uniform(self._mix_keys, first, first + share)[0])
        return *self.samples(first, first + share), self.placed(mix)

    def placed(self, values: Tensor) -> Tensor:
        return values.to(self.dtype).to(self.device, non_blocking=True)

    def advance(self, start: int, stop: int) -> None:
        for step in range(start + 1, stop + 1):
            self._step(step)

    def _step(self, step: int) -> None:
        self.stepper.step(self._gradients)
        self.finite_steps += (self.finite_steps == step - 1) & self.losses.isfinite().all()
        if self.average is not None:
            # The decay starts low, so that the first weights do not linger in the average.
            rate = 1 - min(self.ema_decay, step / (step + 9))
            with torch.no_grad():
                torch._foreach_lerp_(list(self.average.parameters()), list(self._weights[0]), rate)
        if self.device.type == "cpu":
            self._check_losses(step)

    def _moving(self, mover: Mover) -> list[nn.Parameter]:
        return [*self._weights[0], *self._weights[1]] if mover is None else self._weights[mover]

    def field(self, mover: Mover, *batch: Tensor) -> list[Tensor]:
        """The gradient of each moving player's own loss, and last the losses."""
        resting = [] if mover is None else self._weights[1 - mover]
        for weight in resting:
            weight.requires_grad = False
        torch.clear_autocast_cache()  # a step's later gradients must see the moved weights
        real, latent, mix = batch
        loss, parts = self.loss(self.players(real), real, latent, mix, self.penalty * (mover != 0))
        gradients = torch.autograd.grad(loss, self._moving(mover), materialize_grads=True)
        for weight in resting:
            weight.requires_grad = True
        return [*gradients, parts]

    def _gradients(self) -> Tensor:
        mover, ranks = getattr(self._optimizer, "moving", None), self.trainer.world_size
        results = self._fields[mover](*self.batch(self.evaluations, self.global_rank, ranks))
        self.evaluations += 1
        if ranks > 1:
            _average_over_ranks(results)
        *gradients, parts = results
        for weight, gradient in zip(self._moving(mover), gradients, strict=True):
            weight.grad = gradient
        if mover != 0:  # the generator's own turn leaves the penalty out
            self.losses.copy_(parts)
        self.field_norm[mover or 0] = torch.stack(torch._foreach_norm(gradients)).norm()
        return self.losses[0].clone()

    def _check_losses(self, step: int) -> None:
        if (finite := int(self.finite_steps)) < step:
            raise Diverged(finite + 1)

    def check_finite(self) -> None:
        """Comes before each save and score, and gives every rank the first one's BatchNorm
        statistics. Training never reads those."""
        if self.trainer.world_size > 1:
            for buffer in self.generator.buffers():
                dist.broadcast(buffer, 0)
        self._check_losses(self.iteration)
        super().check_finite()

    def logs_at(self, step: int) -> bool:
        return step % self.log_every == 0

    def measure(self) -> Row:
        self._check_losses(self.iteration)
        return {
            **dict(zip(PARTS, self.losses.tolist(), strict=True)),
            "field_norm": self.field_norm.norm().item(),
            **{name: value.item() for name, value in diagnose(self._optimizer).items()},
            "gradient_evaluations": self.evaluations,
        }

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["evaluations"] = self.evaluations

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self.evaluations = checkpoint["evaluations"]


def _average_over_ranks(tensors: list[Tensor]) -> None:
    flat = torch.cat([tensor.reshape(-1) for tensor in tensors])
    dist.all_reduce(flat)
    flat /= dist.get_world_size()
    for tensor, part in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
        tensor.copy_(part.view(tensor.shape))
