"""Paths and names on a command line, as they are. Hydra's grammar wants most of them quoted."""

import os
import re
import shlex
from collections.abc import Sequence
from itertools import takewhile

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

_PATH = re.compile(r"\+*([\w.]+[._])?(path|root|dir|dirpath|weights|resume)")
_NAME = re.compile(r"\+*(data\.(target|inputs|time|sheet)|logger\.(name|group|project|notes))")


def for_hydra(arguments: Sequence[str]) -> list[str]:
    """Quote the values that Hydra would refuse, or take for something else."""
    quoted = []
    for place, argument in enumerate(arguments):
        key, equals, value = argument.partition("=")
        if equals and (_PATH.fullmatch(key) or _NAME.fullmatch(key)):
            rest = takewhile(lambda word: not re.match(r"-\S|~|.*=", word), arguments[place + 1 :])
            if (whole := " ".join([argument, *rest])) != argument:
                raise ValueError(f"a value with spaces needs quotes: {shlex.quote(whole)}")
            value = (_path if _PATH.fullmatch(key) else _name)(key, value)
        quoted.append(key + equals + value)
    return quoted


def _path(key: str, value: str) -> str:
    if value in ("", "null"):
        return value
    parsed, parts = _parse(key, value), value.split(",")
    if _exists(value):
        plain = parsed and parsed.value() == value and "${" not in value
        return value if plain else _quote(re.sub(r"(\\*)\$\{", r"\1\1\\${", value))
    if parsed is None:
        return ",".join(map(_quote, parts if all(map(_exists, parts)) else [value]))
    sweeps = parsed.is_sweep_override() and not key.startswith("hydra.")
    return value if sweeps or isinstance(parsed.value(), str) else _quote(value)


def _name(key: str, value: str) -> str:
    if _parse(key, value):
        return value
    if key.endswith(("inputs", "time")) and value.startswith("[") and value.endswith("]"):
        names = map(str.strip, re.findall(r"""\s*('[^']*'|"[^"]*"|[^,]+)""", value[1:-1]))
        return f"[{','.join(_name('data.target', name) for name in names)}]"
    return _quote(value)


def _parse(key: str, value: str) -> Override | None:
    try:
        return OverridesParser.create().parse_overrides([f"{key}={value}"])[0]
    except HydraException:
        return None


def _exists(path: str) -> bool:
    return os.path.exists(os.path.expanduser(path))  # noqa: PTH110, PTH111 (these never raise)


def _quote(text: str) -> str:
    return QuotedString(text, Quote.double).with_quotes()
