"""Training a generator against a critic, whatever their samples are."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import pytorch_lightning as pl
import torch
import torch.distributed as dist
from pytorch_lightning.strategies import DDPStrategy, SingleDeviceStrategy
from torch import Tensor, nn

from twinstep.checks import in_range, one_of, whole
from twinstep.data import randomness
from twinstep.data.seeding import Seeder
from twinstep.data.source import Several
from twinstep.devices import send
from twinstep.gan.losses import NAMED, PARTS, Objective, on_scores
from twinstep.gan.players import PlainPlayers, Players
from twinstep.gan.sampler import frozen_copy, latents
from twinstep.models.task import Diverged, OptimizerFactory, Row, SchedulerFactory, Task
from twinstep.optim.diagnostics import DIAGNOSTICS, diagnose
from twinstep.optim.groups import average_over_ranks, two_players
from twinstep.optim.lookahead import unwrap
from twinstep.storage.checkpoints import Checkpoint

Mover = int | None  # 0 is the generator, 1 the critic, and None both
Inputs = tuple[Tensor, ...]  # real samples, latents, the penalty's mixing and any labels

NO_SCALER = (
    "precision=16-mixed needs a gradient scaler, which calls an optimizer's closure only once and "
    "does not reach the gradient penalty. Use bf16-mixed."
)
_COUNTS = "evaluations", "drawn", "seed"


class Adversarial(Task):
    """One optimizer holds both players, and takes their gradients at the same point.

    Each gradient has batches of its own, so a step waits until it has `batches_per_step`.

    Args:
        networks: Makes the generator and the critic.
        latent: The size of the generator's input.
        loss: One of `losses.NAMED`, or `(real_scores, fake_scores) -> (critic's, generator's)`.
        penalty: The weight of the gradient penalty. Each named loss has its default; others, 0.
        ema_decay: Keep an exponential average of the generator with this decay; 0 keeps none.
        critic_lr: The critic's own learning rate.
        log_every: Steps between rows; by default the Trainer's `log_every_n_steps`.
        seed: Fixes the noise, and the first weights of networks that are made here. By default it
            is drawn from torch's generator.
    """

    players = 2
    columns: tuple[str, ...] = (*PARTS, "field_norm", *DIAGNOSTICS, "gradient_evaluations")
    losses: Tensor
    field_norm: Tensor
    finite_steps: Tensor  # before the first non-finite loss; on the device, so no step waits for it

    def __init__(
        self,
        networks: Callable[[], tuple[nn.Module, nn.Module]],
        optimizer: OptimizerFactory,
        latent: int,
        loss: str | Callable[..., Any],
        *,
        penalty: float | None = None,
        ema_decay: float = 0.0,
        critic_lr: float | None = None,
        scheduler: SchedulerFactory | None = None,
        log_every: int | None = None,
        steps: int | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(optimizer, steps, scheduler)
        self.seed = int(torch.randint(2**31, ())) if seed is None else whole("seed", seed, least=0)
        self.latent, self.critic_lr = whole("latent", latent), critic_lr
        self.loss: Objective = partial(on_scores, loss)  # type: ignore[arg-type]
        usual = 0.0
        if not callable(loss):
            self.loss, usual = NAMED[one_of("loss", loss, NAMED)]
        self.penalty = usual if penalty is None else in_range("penalty", penalty, 0)
        self.ema_decay = in_range("ema_decay", ema_decay, 0, 1)
        self.log_every = None if log_every is None else whole("log_every", log_every)
        with Seeder(self.seed, "weights").at():
            self.generator, self.critic = networks()
        self.average = frozen_copy(self.generator) if ema_decay else None
        self.register_buffer("losses", torch.zeros(len(PARTS)))
        self.register_buffer("field_norm", torch.zeros(2))
        self.register_buffer("finite_steps", torch.tensor(0))
        self.evaluations = 0
        self.drawn = 0  # samples that the steps so far have used, over all ranks

    def forward(self, latent: Tensor, *labels: Tensor) -> Tensor:
        """The generator's samples."""
        return self.generator(latent, *labels).contiguous()  # type: ignore[no-any-return]

    def prepare(self, batch: Any) -> tuple[Tensor, ...]:
        """A batch's real samples, as the critic takes them, and any labels."""
        return (send(batch, self.device, self.dtype),)

    def evaluator(self, real: Tensor, *labels: Tensor) -> Players:
        """Chosen for each gradient, since a network may be changed while it trains."""
        return PlainPlayers(self.generator, self.critic, real, *labels)

    def check_batch(self, size: int, device: torch.device) -> None:
        """Raise `ValueError` if such a batch cannot fit on `device`."""

    def check_trainer(self, trainer: pl.Trainer) -> None:
        super().check_trainer(trainer)
        if not isinstance(trainer.strategy, DDPStrategy | SingleDeviceStrategy):
            raise ValueError(
                f"{type(trainer.strategy).__name__} cannot take the penalty's gradient of a "
                "gradient. Use one device, or the strategy ddp or ddp_spawn."
            )
        if trainer.precision == "16-mixed":
            raise ValueError(NO_SCALER)

    def configure_optimizers(self) -> Any:
        first, second = self._trainable()
        return self.scheduled(self.make_optimizer(two_players(first, second, self.critic_lr)))

    def _trainable(self) -> list[list[nn.Parameter]]:
        networks = self.generator, self.critic
        return [[w for w in network.parameters() if w.requires_grad] for network in networks]

    def on_fit_start(self) -> None:
        self._weights, self._waiting = self._trainable(), deque[Any]()
        self._mix_keys = randomness.keys(self.seed, "mix")
        self._seeder = Seeder(self.seed, "layers", self.device)
        self._fields: dict[Mover, Any] = {who: partial(self.field, who) for who in (None, 0, 1)}
        self._optimizer = unwrap(self.trainer.optimizers[0])

    @property
    def batches_per_step(self) -> int:
        gradients = getattr(self._optimizer, "gradients_per_step", 1)
        return int(gradients * self.trainer.accumulate_grad_batches)

    def receive(self, batch: Any) -> int:
        self._waiting += batch.batches if isinstance(batch, Several) else [batch]
        return len(self._waiting) // self.batches_per_step

    def inputs(self, batch: Any, first: int) -> Inputs:
        """`batch`, with the noise of the training's samples from number `first` on."""
        real, *labels = self.prepare(batch)
        places = first, first + len(real)
        mix = torch.from_numpy(randomness.uniform(self._mix_keys, *places)[0])
        noise = latents(self.seed, "training", *places, self.latent), mix
        return real, *(send(values, self.device, self.dtype) for values in noise), *labels

    def advance(self, start: int, stop: int) -> None:
        with self._seeder.at():
            for step in range(start + 1, stop + 1):
                self._step(step)

    def _step(self, step: int) -> None:
        self._unused = deque(self._waiting.popleft() for _ in range(self.batches_per_step))
        self.take_step(self._gradients)
        self.finite_steps += (self.finite_steps == step - 1) & self.losses.isfinite().all()
        if self.average is not None:
            # The decay starts low, so that the first weights do not linger in the average.
            rate = 1 - min(self.ema_decay, step / (step + 9))
            with torch.no_grad():
                pair = list(self.average.parameters()), list(self.generator.parameters())
                torch._foreach_lerp_(*pair, rate)  # type: ignore[arg-type]
        if self.device.type == "cpu":
            self._check_losses(step)

    def _moving(self, mover: Mover) -> list[nn.Parameter]:
        return [*self._weights[0], *self._weights[1]] if mover is None else self._weights[mover]

    def field(self, mover: Mover, *inputs: Tensor) -> list[Tensor]:
        """The gradient of each moving player's own loss, and last the losses."""
        resting = [] if mover is None else self._weights[1 - mover]
        for weight in resting:
            weight.requires_grad = False
        torch.clear_autocast_cache()  # a step's later gradients must see the moved weights
        real, latent, mix, *labels = inputs
        players = self.evaluator(real, *labels)
        loss, parts = self.loss(players, real, latent, mix, self.penalty * (mover != 0))
        gradients = torch.autograd.grad(loss, self._moving(mover), materialize_grads=True)
        for weight in resting:
            weight.requires_grad = True
        return [*gradients, parts]

    def _next_inputs(self) -> list[tuple[int, Inputs]]:
        """Those of the next gradient, each after its place. A line search gets the last again."""
        if self._unused:
            self._inputs = []
            for _ in range(self.trainer.accumulate_grad_batches):
                batch = self._unused.popleft()
                size = len(batch if isinstance(batch, Tensor) else batch[0])
                first = self.drawn + self.global_rank * size
                self._inputs.append((first, self.inputs(batch, first)))
                self.drawn += self.trainer.world_size * size
        return self._inputs

    def _gradients(self) -> Tensor:
        mover, batches = getattr(self._optimizer, "moving", None), self._next_inputs()
        results: Any = None
        for first, inputs in batches:
            self._seeder.move_to(first)
            found = self._fields[mover](*inputs)
            if results is not None:
                torch._foreach_add_(results, found, alpha=1 / len(batches))
            elif len(batches) > 1 or self.trainer.gradient_clip_val:
                # A copy to change in place: autograd may give two weights one tensor.
                results = torch._foreach_div(found, len(batches))
            else:
                results = found
        self.evaluations += 1
        if self.trainer.world_size > 1:
            results = average_over_ranks(results, [*self._moving(mover), self.losses])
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

    def own_buffers(self) -> list[Tensor]:
        return [
            buffer for name, buffer in self.named_buffers() if "running_" in name or "." not in name
        ]

    def check_finite(self) -> None:
        """Comes before each save and score, and gives every rank the first one's BatchNorm
        statistics. Training never reads those."""
        if self.trainer.world_size > 1:
            for buffer in self.own_buffers():
                dist.broadcast(buffer, 0)
        self._check_losses(self.iteration)
        super().check_finite()

    def logs_at(self, step: int) -> bool:
        every = self.log_every or self.trainer.log_every_n_steps  # type: ignore[attr-defined]
        return bool(every) and step % every == 0

    def measure(self) -> Row:
        self._check_losses(self.iteration)
        return {
            **dict(zip(PARTS, self.losses.tolist(), strict=True)),
            "field_norm": self.field_norm.norm().item(),
            **{name: value.item() for name, value in diagnose(self._optimizer).items()},
            "gradient_evaluations": self.evaluations,
        }

    def on_save_checkpoint(self, checkpoint: Checkpoint) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint |= {key: getattr(self, key) for key in _COUNTS}

    def on_load_checkpoint(self, checkpoint: Checkpoint) -> None:
        super().on_load_checkpoint(checkpoint)
        for key in _COUNTS:
            setattr(self, key, checkpoint[key])
