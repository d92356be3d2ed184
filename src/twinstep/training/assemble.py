"""From settings to a model, with its data, its optimizer and its scheduler."""

from functools import partial
from typing import Any, get_args

import torch

from twinstep import devices
from twinstep.checks import whole
from twinstep.config import sections, signatures
from twinstep.config.recipes import name_of
from twinstep.config.settings import Settings
from twinstep.data.seeding import Seeder
from twinstep.models.task import OptimizerFactory, Task
from twinstep.optim import Lookahead
from twinstep.optim.lookahead import looking_ahead
from twinstep.training.trainers import runs_on_cpu

_KINDS = {1: "regression", 2: "games and GANs"}  # by the number of players
_CONTEXT = (
    "data", "optimizer", "scheduler", "critic_lr", "seed", "steps", "channels", "size", "images",
)  # fmt: skip


def _without(section: Settings, *keys: str) -> Settings:
    return {key: value for key, value in section.items() if key not in ("name", *keys)}


def make_data(settings: Settings) -> Any:
    seed = settings["seed"]
    with Seeder(seed, "data").at():  # a Dataset may draw its images, or a split of them
        return sections.build(
            "data", _without(settings["data"]), seed=seed, steps=settings["steps"]
        )


def assemble(settings: Settings) -> tuple[Task, Any, torch.optim.Optimizer]:
    """The model, its data and an optimizer like its own.

    The cheap things are checked first: loading data can take a while.
    """
    model, name = _without(settings["model"]), f"model={settings['model']['name']}"
    settings["seed"] = whole("seed", sections.typed("seed", settings["seed"], int), least=0)
    settings["steps"] = sections.typed("steps", settings["steps"], int | None)
    kind = sections.target("model", model, Task)
    data_kind = sections.target("data", settings["data"])
    wanted = getattr(kind, "trains_on", None) or sections.hints(kind).get("data", object)
    if isinstance(data_kind, type) and wanted is not Any and not issubclass(data_kind, wanted):
        base = (get_args(wanted) or [wanted])[0]
        raise ValueError(
            f"{name} cannot train on data={settings['data']['name']}: {data_kind.__name__} is no "
            f"subclass of {name_of(base)}"
        )
    sections.arguments("model", model, kind, _CONTEXT)
    if "log_every_n_steps" in settings["trainer"] and "log_every" in model:
        model["log_every"] = settings["trainer"]["log_every_n_steps"] or None

    context = {key: settings[key] for key in ("seed", "steps")}
    context["optimizer"] = _optimizer(settings, getattr(kind, "players", None))
    scheduler = sections.group("scheduler", settings["scheduler"])
    extras = {
        "scheduler": sections.factory("scheduler", scheduler, ["optimizer"]) if scheduler else None,
        "critic_lr": sections.typed(
            "optimizer.critic_lr", settings["optimizer"].get("critic_lr"), float | None
        ),
    }
    for key, value in extras.items():
        if value is not None and key not in signatures.parameters(kind):
            raise ValueError(f"{name} takes no {key}")
        context |= {} if value is None else {key: value}

    if not getattr(kind, "cpu_only", False) and not runs_on_cpu(settings["trainer"]):
        devices.require_working_cuda()
    data = make_data(settings)
    task = sections.build("model", model, data=data, **context, **getattr(data, "facts", {}))
    with (
        sections.naming("optimizer", settings["optimizer"]),
        sections.naming("lookahead", settings["lookahead"]),
    ):
        made = task.configure_optimizers()
    return task, data, made["optimizer"] if isinstance(made, dict) else made


def _optimizer(settings: Settings, players: int | None) -> OptimizerFactory:
    section, data = settings["optimizer"], f"data={settings['data']['name']}"
    kind = sections.target("optimizer", section, torch.optim.Optimizer)
    suits = getattr(kind, "players", None)
    if players and suits not in (None, players) and not section.get("fits"):
        raise ValueError(
            f"optimizer={section['name']} does not fit {data}: it is for {_KINDS[suits]}. To try "
            "it anyway, set optimizer.fits=true."
        )
    factory = sections.factory("optimizer", _without(section, "fits", "critic_lr"), ["params"])
    around = sections.arguments("lookahead", settings["lookahead"], Lookahead, ["optimizer"])
    if not around.get("period"):
        return factory
    if players != Lookahead.players:
        raise ValueError(f"lookahead is for {_KINDS[Lookahead.players]}, not for {data}")
    return partial(looking_ahead, optimizer=factory, **around)
