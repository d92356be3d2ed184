"""What a class or a function asks for."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import islice
from typing import Any, TypeVar

T = TypeVar("T")

_STARRED = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def constructors(kind: Callable[..., Any]) -> Iterator[Callable[..., Any]]:
    """The functions that a call's keywords reach: `**kwargs` are taken to go on to the parent."""
    if not isinstance(kind, type):
        yield kind
        return
    for parent in kind.__mro__[:-1]:
        if (constructor := vars(parent).get("__init__")) is not None:
            yield constructor
            if not _has_kwargs(constructor):
                return


def parameters(kind: Callable[..., Any], inherited: bool = True) -> dict[str, inspect.Parameter]:
    """Those that have names, with or without those that `**kwargs` reach."""
    found: dict[str, inspect.Parameter] = {}
    for constructor in islice(constructors(kind), None if inherited else 1):
        listed = list(inspect.signature(constructor).parameters.values())
        for parameter in listed[isinstance(kind, type) :]:
            if parameter.kind not in _STARRED:
                found.setdefault(parameter.name, parameter)
    return found


def takes_any(kind: Callable[..., Any]) -> bool:
    """Whether a keyword that `kind` does not name may still be meant for it."""
    return any(
        _has_kwargs(constructor) and not _is_ours(constructor) for constructor in constructors(kind)
    )


def _is_ours(constructor: Callable[..., Any]) -> bool:
    """twinstep's own constructors pass all of their `**kwargs` on."""
    return str(getattr(constructor, "__module__", "")).startswith("twinstep.")


def _has_kwargs(function: Callable[..., Any]) -> bool:
    return any(p.kind is p.VAR_KEYWORD for p in inspect.signature(function).parameters.values())


def offered(make: Callable[..., Any], facts: Mapping[str, Any]) -> dict[str, Any]:
    """Those `facts` that `make` names, and that a partial has not set already."""
    kind, fixed = (make.func, make.keywords) if isinstance(make, partial) else (make, {})
    named = parameters(kind)
    return {key: value for key, value in facts.items() if key in named and key not in fixed}


def call_with(make: Callable[..., T], **facts: Any) -> T:
    return make(**offered(make, facts))
