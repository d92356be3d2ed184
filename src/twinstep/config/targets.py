"""Finding what a `_target_` names, and deciding whether a stored run may name it."""

import pydoc
from collections.abc import Collection, Iterable, Iterator
from typing import Any

# A stored run may build the classes of these modules unasked, and call these functions.
_CLASSES = (
    "twinstep.models", "twinstep.data", "twinstep.optim", "twinstep.papers.probes", "torch.optim",
    "pytorch_lightning.callbacks", "pytorch_lightning.strategies", "pytorch_lightning.profilers",
    "pytorch_lightning.loggers.CSVLogger", "pytorch_lightning.loggers.csv_logs",
    "pytorch_lightning.loggers.TensorBoardLogger", "pytorch_lightning.loggers.tensorboard",
)  # fmt: skip
_FUNCTIONS = (
    "twinstep.gan.dcgan.generator", "twinstep.gan.dcgan.critic",
    "twinstep.gan.dcgan.fast_generator", "twinstep.gan.dcgan.fast_critic",
    "twinstep.optim.lookahead.looking_ahead",
)  # fmt: skip

imported: set[str] = set()  # the top packages of all that has been located


class Untrusted(ValueError):
    def __init__(self, name: str, module: str) -> None:
        package = module.partition(".")[0]
        super().__init__(
            f"the run names {name}, and a stored run imports nothing foreign unasked. If you "
            f"trust {package}, say so: 'trust=[{package}]' to resume, --trust {package} to sample "
            f'or score, trust=["{package}"] in Python'
        )


def locate(key: str, name: Any) -> Any:
    """The class or function called `name`, which is the value of the setting `key`."""
    imported.add(str(name).partition(".")[0])
    try:
        found = pydoc.locate(name) if isinstance(name, str) else None
    except pydoc.ErrorDuringImport as error:
        raise error.value from None  # type: ignore[misc]
    if not callable(found):
        raise ValueError(
            f"{key} must name a class or a function, and there is no {name!r}. Is its module on "
            "PYTHONPATH?"
        )
    return found


def locate_trusted(name: Any, trust: Collection[str]) -> Any:
    """As `locate`, for a name that a stored run holds.

    The module that defines the object must be trusted too, or `mine.os.system` would pass.
    """
    trust = [trust] if isinstance(trust, str) else trust
    if name in _FUNCTIONS:
        return locate("_target_", name)
    if not _within(str(name), [*_CLASSES, *trust]):
        raise Untrusted(str(name), str(name))
    found = locate("the run's _target_", name)
    home = str(getattr(found, "__module__", None))
    if not (_within(home, trust) or (isinstance(found, type) and _within(home, _CLASSES))):
        raise Untrusted(name, home)
    return found


def check_trusted(stored: Any, trust: Collection[str], named: Collection[str] = ()) -> None:
    """Refuse settings that name anything but twinstep's own, `trust` and what is `named`."""
    for name in names_in(stored):
        if name not in named:
            locate_trusted(name, trust)


def names_in(value: Any) -> Iterator[Any]:
    """Every `_target_`, at any depth."""
    if isinstance(value, dict) and "_target_" in value:
        yield value["_target_"]
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from names_in(item)


def _within(name: str, modules: Iterable[str]) -> bool:
    return any(f"{name}.".startswith(f"{module}.") for module in modules)
