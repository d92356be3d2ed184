"""The generator of a stored run."""

from pathlib import Path

import torch

from twinstep.gan import dcgan
from twinstep.gan.sampler import Sampler, choose_iterate
from twinstep.optim import Adam3
from twinstep.storage.checkpoints import Checkpoint, load_checkpoint
from twinstep.training.folder import RunFolder


def load_generator(run: str | Path, iterate: str | None = None) -> Sampler:
    """The generator of a stored run, on the CPU. By default, the iterate that it scored."""
    return generator_in(load_checkpoint(RunFolder(run).checkpoint), iterate)


def generator_in(checkpoint: Checkpoint, iterate: str | None) -> Sampler:
    settings = checkpoint["settings"]
    if "shape" not in checkpoint:
        raise ValueError(
            f"the run has no generator of images: it has data={settings['data']['name']}"
        )
    shape, state = dcgan.Shape(**checkpoint["shape"]), checkpoint["state_dict"]
    builders = {"generator": dcgan.generator, "critic": dcgan.critic, "average": dcgan.generator}
    networks = {}
    for name, build in builders.items():
        own = {k.partition(".")[2]: v for k, v in state.items() if k.startswith(f"{name}.")}
        if own:
            with torch.device("meta"):
                networks[name] = build(shape)
            networks[name].load_state_dict(own, assign=True)
    optimizer = None
    if settings["optimizer"]["name"] == "adam3":
        optimizer = Adam3([{"params": networks[n].parameters()} for n in ("generator", "critic")])
        optimizer.load_state_dict(checkpoint["optimizer_states"][0])
    iterate = iterate or settings["eval"]["iterate"]
    return choose_iterate(iterate, networks["generator"], networks.get("average"), optimizer)
