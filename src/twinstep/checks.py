"""Range checks that name the offending setting."""

import math
from collections.abc import Collection
from numbers import Integral, Real

import psutil


def in_range(
    name: str, value: object, low: float, high: float = math.inf, ends: str = "[)"
) -> float:
    """Return `value` as a float if it lies between `low` and `high`.

    `ends` is the interval's pair of brackets: "[" and "]" include an end, "(" and ")" leave it out.
    """
    if type(value) is float or (isinstance(value, Real) and not isinstance(value, bool)):
        number = float(value)
        above = number >= low if ends[0] == "[" else number > low
        below = number <= high if ends[1] == "]" else number < high
        if above and below:
            return number
    raise ValueError(
        f"{name} must be a number in {ends[0]}{low:g}, {high:g}{ends[1]}, got {value!r}"
    )


def positive(name: str, value: object) -> float:
    return in_range(name, value, 0, ends="()")


def finite(name: str, value: object) -> float:
    return in_range(name, value, -math.inf, ends="()")


def whole(name: str, value: object, least: int = 1) -> int:
    if isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least:
        return int(value)
    raise ValueError(f"{name} must be a whole number of at least {least}, got {value!r}")


def one_of(name: str, value: str, choices: Collection[str]) -> str:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, got {value!r}")
    return value


def require_memory(what: str, needed: float, available: float | None = None) -> None:
    """Refuse `what` if it needs more bytes than are `available`, by default on this machine."""
    available = psutil.virtual_memory().total if available is None else available
    if needed > available:
        raise ValueError(
            f"{what} needs about {needed / 2**30:,.1f} GiB of memory, and there are "
            f"{available / 2**30:,.1f} GiB"
        )
