"""A GAN on images: that of ADAM³'s Figures 2 and 3, or any other."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from twinstep.checks import in_range, one_of, require_memory, whole
from twinstep.config.signatures import call_with
from twinstep.data.images import Images, check_labels
from twinstep.gan import batches, dcgan
from twinstep.gan.augment import augmented
from twinstep.gan.fast import FastPlayers
from twinstep.gan.players import Players, is_separable
from twinstep.gan.sampler import ITERATES, Sampler, frozen_copy
from twinstep.gan.stock import is_stock, layout
from twinstep.gan.traced import Traced
from twinstep.gan.view import Viewed, sharpened
from twinstep.models.adversarial import Adversarial, Mover
from twinstep.models.task import OptimizerFactory
from twinstep.optim import Adam3, RuleOptimizer
from twinstep.storage.checkpoints import Checkpoint

Network = nn.Module | Callable[..., nn.Module]

_FEW_IMAGES = 5000


class GAN(Adversarial):
    """Trains on batches of images, or of (images, labels). Calling it runs the generator.

    Args:
        generator: Maps (n, `latent`) to images in [−1, 1]. In place of a module it may be a class
            or a function, which gets those of `channels`, `size`, `latent`, `width` and `classes`
            that it names.
        critic: Likewise, and gives n scores as (n,) or (n, 1).
        classes: Both networks also get labels, from 0 to this less 1. Fakes get the real batch's.
        width: Of the built-in networks, the channels of the layers next to the image.
        images: How many there are to train on, if that is known.
        augment: Show the critic augmented images. None does so if `images` are few.
        sharpen: Show it images whose fine detail is stronger by this many times itself.
        compiled: On a CPU or with `graph`, evaluate the built-in layouts the fast way.
        graph: Trace the gradients; on CUDA, compile them and replay them as a CUDA graph.
        options: Those of `Adversarial`: `penalty`, `ema_decay`, `critic_lr`, `scheduler`,
            `log_every`, `steps` and `seed`.
    """

    objective = "critic_loss"  # when scoring is off
    trains_on = Images
    epoch_steps: int | None = None  # between scores, for batches that come from `Images`
    class_counts: Tensor | None

    def __init__(
        self,
        generator: Network = dcgan.generator,
        critic: Network = dcgan.critic,
        optimizer: OptimizerFactory = Adam3,
        latent: int = 100,
        loss: str | Callable[..., Any] = "wgan_gp",
        *,
        classes: int | None = None,
        channels: int = 3,
        size: int | tuple[int, int] = 32,
        width: int = 256,
        images: int | None = None,
        augment: bool | None = False,
        sharpen: float = 0.0,
        compiled: bool = True,
        graph: bool = False,
        **options: Any,
    ) -> None:
        count = whole("classes", classes) if classes else None
        facts = dict(channels=channels, size=size, latent=latent, width=width, classes=count)
        networks = {"generator": generator, "critic": critic}
        super().__init__(lambda: _made(networks, facts), optimizer, latent, loss, **options)
        self.classes, self.compiled, self.graph, self._facts = count, compiled, graph, facts
        self.augment = (images or _FEW_IMAGES) < _FEW_IMAGES if augment is None else augment
        self.sharpen = in_range("sharpen", sharpen, 0)
        self._named_loss = None if callable(loss) else self.loss
        self.centred: bool | None = None  # whether the batches' floats are in [−1, 1] already
        counts = None if count is None else torch.zeros(count, dtype=torch.int64)
        self.register_buffer("class_counts", counts)
        if graph and (callable(loss) or not all(map(is_stock, (self.generator, self.critic)))):
            raise ValueError(
                "graph needs torch's own layers and a named loss: a trace would run other code once"
            )

    def check_batch(self, size: int, device: torch.device) -> None:
        side, values = self._facts["size"], 0
        if is_separable(self.critic) and isinstance(side, int):
            for layer in self.critic.modules():
                if isinstance(layer, nn.Conv2d):
                    side //= layer.stride[0]
                    values += layer.out_channels * side**2
        require_memory(
            f"model.width={self._facts['width']} with {size} images a batch",
            24 * sum(weight.numel() for weight in self.parameters()) + 64 * max(values, 16) * size,
            torch.cuda.get_device_properties(device).total_memory
            if device.type == "cuda"
            else None,
        )

    def ends_epoch(self, step: int) -> bool:
        return step % self.epoch_steps == 0 if self.epoch_steps else super().ends_epoch(step)

    def prepare(self, batch: Any) -> tuple[Tensor, ...]:
        images, *labels = (part.to(self.device) for part in batches.split(batch, self.classes))
        undecided = self.centred is None and images.is_floating_point()
        if images.is_cpu or undecided or not self.drawn:  # a check of values would make a GPU wait
            if self.classes:
                check_labels(labels[0], self.classes)
            if images.is_floating_point():
                self.centred = batches.is_centred(images, self.centred)
        if self.class_counts is not None:
            labels = [labels[0].long()]
            self.class_counts.index_add_(0, labels[0], torch.ones_like(labels[0]))
        return batches.scaled(images, self.centred, self.dtype), *labels

    def evaluator(self, real: Tensor, *labels: Tensor) -> Players:
        players: Players
        fast = self.compiled and not labels and (real.is_cpu or self.graph)
        if fast and FastPlayers.fit(self.generator, self.critic, real):
            players = FastPlayers(self.generator, self.critic, kernels=not self.graph)
        else:
            players = super().evaluator(real, *labels)
        return Viewed(players, self.view)

    def field(self, mover: Mover, *inputs: Tensor) -> list[Tensor]:
        real, *rest = inputs
        return super().field(mover, self.view(real), *rest)

    def view(self, images: Tensor) -> Tensor:
        """What the critic is shown of real and generated images."""
        images = augmented(images) if self.augment else images
        return sharpened(images, self.sharpen) if self.sharpen else images

    def on_fit_start(self) -> None:
        super().on_fit_start()
        if not self.graph:
            return
        for who, field in self._fields.items():
            self._fields[who] = Traced(field, self._traceable, self._network_buffers)
        if self.device.type == "cuda" and isinstance(self._optimizer, RuleOptimizer):
            self._optimizer.torch_compile = True

    def _network_buffers(self) -> list[Tensor]:
        return [*self.generator.buffers(), *self.critic.buffers()]

    def _traceable(self) -> object:
        """What the gradients depend on beside tensors' values, or None if other code has a say."""
        networks = self.generator, self.critic
        if not all(map(is_stock, networks)):
            return None
        if self.loss is not self._named_loss or torch.is_anomaly_enabled():
            return None
        for name in "field", "evaluator", "view":
            if getattr(getattr(self, name), "__func__", None) is not getattr(GAN, name):
                return None
        if any(vars(layer).get("momentum", 0) is None for n in networks for layer in n.modules()):
            return None  # such a BatchNorm reads its count on the host
        settings = self.loss, self.penalty, self.augment, self.sharpen, self.compiled
        return *settings, *map(layout, networks)

    def check_iterate(self, iterate: str, optimizer: object) -> None:
        if one_of("eval.iterate", iterate, ITERATES) == "average" and self.average is None:
            raise ValueError("the iterate `average` needs a run with model.ema_decay above 0")
        if iterate == "x" and not hasattr(optimizer, "x"):
            raise ValueError("the iterate `x` needs a run with optimizer=adam3")

    @torch.no_grad()
    def sampler(self, iterate: str = "z", optimizer: Any = None) -> Sampler:
        """A frozen copy of the generator: its weights z, their average, or `optimizer`'s x."""
        self.check_iterate(iterate, optimizer)
        network, weights = frozen_copy(self.generator), list[Tensor](self.generator.parameters())
        if iterate == "x":
            weights = [
                optimizer.x(weight) if weight.requires_grad else weight for weight in weights
            ]
        elif iterate == "average" and self.average is not None:
            weights = list(self.average.parameters())
        torch._foreach_copy_(list[Tensor](network.parameters()), weights)
        return Sampler(network, self.latent, self.class_counts)

    def on_save_checkpoint(self, checkpoint: Checkpoint) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["centred"] = self.centred

    def on_load_checkpoint(self, checkpoint: Checkpoint) -> None:
        super().on_load_checkpoint(checkpoint)
        self.centred = checkpoint["centred"]


def _made(given: dict[str, Network], facts: dict[str, Any]) -> tuple[nn.Module, nn.Module]:
    made = []
    for name, network in given.items():
        network = network if isinstance(network, nn.Module) else call_with(network, **facts)
        if not isinstance(network, nn.Module):
            raise ValueError(f"{name} must make a torch module, and made {network!r}")
        made.append(network)
    generator, critic = made
    if any(nn.parameter.is_lazy(weight) for network in made for weight in network.parameters()):
        labels = [torch.zeros(2, dtype=torch.int64)] * bool(facts["classes"])
        with torch.no_grad():  # lazy layers take their shapes from a first batch
            critic(generator(torch.randn(2, facts["latent"]), *labels), *labels)
    for network in made:
        flat = all(weight.ndim <= 4 for weight in (*network.parameters(), *network.buffers()))
        if flat and is_stock(network):  # other code may call `view`, which this layout refuses
            network.to(memory_format=torch.channels_last)
    return generator, critic
