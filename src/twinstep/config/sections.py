"""Checking a section of the config against the signature of the class that it configures."""

import difflib
import inspect
import pydoc
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

from twinstep.config.settings import Settings

T = TypeVar("T")

MISSING = "???"  # how a config marks a value that the user must give

_LENIENT = ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True)


def unknown_key(key: str, known: Collection[str]) -> ValueError:
    close = difflib.get_close_matches(key, known, n=1)
    advice = f"Did you mean {close[0]}?" if close else f"The settings are {', '.join(known)}."
    return ValueError(f"there is no setting {key}. {advice}")


def target(section: str, values: Settings, base: type[T]) -> type[T]:
    """The class that a section names as its `_target_`."""
    name = values.get("_target_")
    found = pydoc.locate(name) if isinstance(name, str) else None
    if not (isinstance(found, type) and issubclass(found, base)):
        raise ValueError(
            f"{section}._target_ must name a subclass of {base.__name__}, got {name!r}"
        )
    return found


def arguments(section: str, values: Any, kind: type, given: Collection[str] = ()) -> Settings:
    """`values` as keyword arguments of `kind`, whose parameters in `given` come from elsewhere."""
    if not isinstance(values, dict):
        raise ValueError(f"{section} is a group of settings, and cannot be {values!r}")
    parameters = {k: v for k, v in inspect.signature(kind).parameters.items() if k not in given}
    hints = get_type_hints(kind.__init__)  # type: ignore[misc]
    checked = {}
    for key, value in values.items():
        if key not in parameters:
            raise unknown_key(f"{section}.{key}", [f"{section}.{name}" for name in parameters])
        checked[key] = typed(f"{section}.{key}", value, hints.get(key, Any))
    for key, parameter in parameters.items():
        if key not in checked and parameter.default is inspect.Parameter.empty:
            raise ValueError(f"{section}.{key} needs a value")
    return checked


def typed(key: str, value: Any, hint: Any) -> Any:
    if value == MISSING:
        raise ValueError(f"{key} needs a value")
    if isinstance(value, bool) and hint in (int, float, int | None, float | None):
        raise ValueError(f"{key} must be a number, got {value!r}")
    try:
        return TypeAdapter(hint, config=_LENIENT).validate_python(value)
    except ValidationError as error:
        problem = error.errors()[0]
        reason = "too few values" if problem["type"] == "missing" else problem["msg"]
        raise ValueError(f"{key} cannot be {value!r}: {reason[0].lower()}{reason[1:]}") from None


@contextmanager
def naming(section: str, keys: Collection[str]) -> Iterator[None]:
    """Give the section's name to an error that starts with one of its keys."""
    try:
        yield
    except ValueError as error:
        if any(str(error).startswith((f"{key} ", f"{key}=", f"{key}[")) for key in keys):
            raise ValueError(f"{section}.{error}") from error
        raise


def build(section: str, values: Any, kind: Callable[..., T], **context: Any) -> T:
    """Make `kind` from a section, and from whatever it asks for of `context`."""
    assert isinstance(kind, type)
    wanted = {k: v for k, v in context.items() if k in inspect.signature(kind).parameters}
    keywords = arguments(section, values, kind, wanted)
    with naming(section, keywords):
        made: T = kind(**keywords, **wanted)
    return made
