"""How an object was made, as plain data that a checkpoint can hold."""

import inspect
from collections.abc import Callable, Collection
from functools import partial
from numbers import Integral, Real
from pathlib import PurePath
from typing import Any, NoReturn, Self

from twinstep.config.settings import Settings
from twinstep.config.signatures import parameters, takes_any
from twinstep.config.targets import Untrusted, locate_trusted


class Remembering:
    """Keeps its class and its constructor's arguments as `recipe`."""

    recipe: Settings

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        self = super().__new__(cls)
        given = dict(zip(parameters(cls), args, strict=False)) | kwargs
        vars(self)["recipe"] = {"_target_": name_of(cls), **describe(given)}
        return self


def name_of(kind: Any) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def describe(value: Any) -> Any:
    """`value` in the form of a config. Of what has no such form, only the name is kept."""
    if value is None or type(value) in (bool, str):
        return value
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    if isinstance(value, PurePath):
        return str(value)
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(describe, value))
    if isinstance(value, dict):
        return {str(key): describe(item) for key, item in value.items()}
    if isinstance(value, Remembering):
        return value.recipe
    if isinstance(value, partial) and not value.args:
        return {**describe(value.func), **describe(value.keywords)}
    if (inspect.isclass(value) or inspect.isfunction(value)) and "<" not in value.__qualname__:
        return {"_target_": name_of(value), "_partial_": True}
    return {"_opaque_": name_of(type(value))}


def revive(kind: Callable[..., Any], recipe: Settings, trust: Collection[str]) -> Settings:
    """The arguments that `kind` takes of `recipe`. Those that cannot be made are `Absent`."""

    def made(key: str, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return type(value)(made(key, item) for item in value)
        if not isinstance(value, dict):
            return value
        if "_opaque_" in value:
            return Absent(key, f"it was a {value['_opaque_']}, which a checkpoint cannot hold")
        if "_target_" not in value:
            return {name: made(key, item) for name, item in value.items()}
        try:
            found = locate_trusted(value["_target_"], trust)
        except Untrusted as refusal:
            return Absent(key, str(refusal))
        make = partial(found, **revive(found, value, trust))
        return make if value.get("_partial_") else make()

    named, any_key = parameters(kind), takes_any(kind)
    return {
        key: made(key, value)
        for key, value in recipe.items()
        if key in named or (any_key and not key.startswith("_"))
    }


class Absent:
    """An argument that could not be made again. Only using it is an error."""

    def __init__(self, key: str, reason: str) -> None:
        self._message = f"the {key} is missing: {reason}. load_from_checkpoint also takes {key}=."

    def __call__(self, *_: Any, **__: Any) -> NoReturn:
        raise ValueError(self._message)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        self()
