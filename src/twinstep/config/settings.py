"""Settings: a resolved config, as plain data."""

from collections.abc import Iterator
from typing import Any

Settings = dict[str, Any]


def leaves(settings: Settings, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value under its dotted key."""
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
