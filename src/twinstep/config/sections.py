"""Checking a section of the config against what it configures, and having Hydra make that."""

import difflib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar, get_type_hints

from hydra.errors import InstantiationException
from hydra.utils import instantiate
from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError

from twinstep.config import signatures
from twinstep.config.settings import Settings
from twinstep.config.targets import locate, names_in

T = TypeVar("T")

MISSING = "???"  # how a config marks a value that the user must give

_HYDRAS = ("_target_", "_partial_", "_args_", "_convert_", "_recursive_")
_LENIENT = ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True)
_CLOSE = 0.75  # the least likeness of a key that is worth suggesting


def unknown_key(section: str, key: str, known: Collection[str]) -> ValueError:
    prefix = f"{section}." * bool(section)
    close = difflib.get_close_matches(key, known, n=1, cutoff=_CLOSE)
    listed = f"The settings are {', '.join(known)}." if known else "It takes none."
    advice = f"Did you mean {prefix}{close[0]}?" if close else listed
    return ValueError(f"there is no setting {prefix}{key}. {advice}")


def group(section: str, values: Any) -> Settings:
    if not isinstance(values, dict):
        raise ValueError(f"{section} is a group of settings, and cannot be {values!r}")
    return values


def target(section: str, values: Any, base: type | None = None) -> Any:
    """What a section names as its `_target_`. If that is a class, it must derive from `base`."""
    name = group(section, values).get("_target_")
    if name in (None, MISSING):
        raise ValueError(f"{section}._target_ needs a value")
    found = locate(f"{section}._target_", name)
    if base and isinstance(found, type) and not issubclass(found, base):
        raise ValueError(
            f"{section}._target_ must name a subclass of {base.__name__}, got {name!r}"
        )
    return found


def defaults(section: str, values: Any) -> Settings:
    """The plain values that the section's `_target_` has for the keys that a config leaves out."""
    found = {key: p.default for key, p in signatures.parameters(target(section, values)).items()}
    return {key: value for key, value in found.items() if isinstance(value, int | float | str)}


def hints(kind: Callable[..., Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for constructor in signatures.constructors(kind):
        with suppress(NameError, TypeError):  # such as names that only a type checker imports
            found = get_type_hints(constructor) | found
    return found


def arguments(
    section: str, values: Any, kind: Callable[..., Any], given: Collection[str] = ()
) -> Settings:
    """Check `values` as the keywords of `kind`, and return the plain ones in their right types.

    The parameters in `given` may come from elsewhere.
    """
    parameters, types, plain = signatures.parameters(kind), hints(kind), Settings()
    for key, value in group(section, values).items():
        if key in _HYDRAS:
            continue
        if key not in parameters and not signatures.takes_any(kind):
            raise unknown_key(section, key, [name for name in parameters if name not in given])
        if any(names_in(value)):
            _check_nested(f"{section}.{key}", value)
        elif value is None and key in parameters and parameters[key].default is None:
            plain[key] = None
        else:
            plain[key] = typed(f"{section}.{key}", value, types.get(key, Any))
    if not (values.get("_partial_") or values.get("_args_")):
        for key, parameter in signatures.parameters(kind, inherited=False).items():
            if key not in values and key not in given and parameter.default is parameter.empty:
                raise ValueError(f"{section}.{key} needs a value")
    return plain


def _check_nested(key: str, value: Any) -> None:
    if isinstance(value, dict) and "_target_" in value:
        arguments(key, value, target(key, value))
    elif isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            _check_nested(f"{key}.{name}", item)


def typed(key: str, value: Any, hint: Any) -> Any:
    if value == MISSING:
        raise ValueError(f"{key} needs a value")
    if isinstance(value, bool) and hint in (int, float, int | None, float | None):
        raise ValueError(f"{key} must be a number, got {value!r}")
    try:
        checked = TypeAdapter(hint, config=_LENIENT).validate_python(value)
    except PydanticUserError:  # a type that it has no check for
        return value
    except ValidationError as error:
        problem = error.errors()[0]
        reason = "too few values" if problem["type"] == "missing" else problem["msg"]
        raise ValueError(f"{key} cannot be {value!r}: {reason[0].lower()}{reason[1:]}") from None
    return value if isinstance(checked, Iterator) else checked


@contextmanager
def naming(section: str, keys: Collection[str]) -> Iterator[None]:
    """Give the section's name to an error that starts with one of its keys."""
    try:
        yield
    except ValueError as error:
        if any(str(error).startswith((f"{key} ", f"{key}=", f"{key}[")) for key in keys):
            error.args = (f"{section}.{error}",)
        raise


def factory(section: str, values: Any, given: Collection[str] = ()) -> partial[Any]:
    """The section's `_target_` with its settings filled in, as `_partial_` gives it.

    Plain values go around Hydra, which would take a user's text for an interpolation.
    """
    kind = target(section, values)
    # A class may list settings that configs hold for its relatives, with their usual values.
    spare, named = getattr(kind, "spare_settings", {}).items(), signatures.parameters(kind)
    values = {key: v for key, v in values.items() if key in named or (key, v) not in spare}
    plain = arguments(section, values, kind, given)
    objects = {key: value for key, value in values.items() if key not in plain}
    if "${" in str(objects):  # resolving it again could make a `_target_` that nothing has checked
        raise ValueError(f"the objects that {section} names cannot take the text ${{")
    try:
        make = instantiate(objects, _partial_=True, _convert_=values.get("_convert_", "all"))
    except InstantiationException as error:
        raise (error.__cause__ or ValueError(f"{section}: {error}")) from None
    return partial(make.func, *make.args, **make.keywords, **plain)


def build(section: str, values: Any, **context: Any) -> Any:
    """Make the section's `_target_`, which also gets those of `context` that it names."""
    make = factory(section, values, context)
    with naming(section, values):
        return signatures.call_with(make, **context)


def options(section: str, values: Any, kind: Callable[..., T]) -> T:
    """Make `kind` from a section of plain values."""
    keywords = arguments(section, values, kind)
    with naming(section, keywords):
        return kind(**keywords)
