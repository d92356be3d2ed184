"""From settings to a model, with its data and its optimizer."""

from functools import partial
from typing import Any, get_type_hints

import torch

from twinstep.checks import whole
from twinstep.config import sections
from twinstep.config.settings import Settings
from twinstep.models.task import OptimizerFactory, Task
from twinstep.optim import Lookahead

_LABELS = ("_target_", "name", "fits")  # keys that describe a section, and are not arguments


def options(section: Settings) -> Settings:
    return {key: value for key, value in section.items() if key not in _LABELS}


def assemble(settings: Settings) -> Task:
    """Check the cheap things first: loading data can take a while."""
    model, data, optimizer = settings["model"], settings["data"], settings["optimizer"]
    seed = whole("seed", sections.typed("seed", settings["seed"], int), least=0)
    steps = sections.typed("steps", settings["steps"], int | None)

    model_kind = sections.target("model", model, Task)
    data_kind: Any = sections.target("data", data, object)
    if not issubclass(data_kind, get_type_hints(model_kind.__init__)["data"]):
        raise ValueError(f"model={model['name']} cannot train on data={data['name']}")
    if model["name"] not in optimizer["fits"]:
        raise ValueError(
            f"optimizer={optimizer['name']} does not fit data={data['name']}: it is for "
            f"model={' or '.join(optimizer['fits'])}, and these data need model={model['name']}"
        )
    context = {"seed": seed, "steps": steps}
    sections.arguments("model", options(model), model_kind, ["data", "optimizer", *context])

    optimizer_kind = sections.target("optimizer", optimizer, torch.optim.Optimizer)
    keywords = sections.arguments("optimizer", options(optimizer), optimizer_kind, ["params"])
    factory = _looking_ahead(partial(optimizer_kind, **keywords), settings["lookahead"], model)

    source = sections.build("data", options(data), data_kind, **context)
    task = sections.build(
        "model", options(model), model_kind, data=source, optimizer=factory, **context
    )
    with sections.naming("optimizer", keywords):
        task.configure_optimizers()
    return task


def _looking_ahead(factory: OptimizerFactory, section: Any, model: Settings) -> OptimizerFactory:
    keywords = sections.arguments("lookahead", section, Lookahead, ["optimizer"])
    if not keywords.get("period"):
        return factory
    if model["name"] not in ("game", "gan", "ring"):
        raise ValueError(f"lookahead is for games and GANs, not for model={model['name']}")

    def wrapped(params: Any) -> Lookahead:
        inner = factory(params)
        with sections.naming("lookahead", keywords):
            return Lookahead(inner, **keywords)

    return wrapped
