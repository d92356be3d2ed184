"""A command line, through Hydra, to one job or a sweep of them."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from twinstep.training import resume
from twinstep.training.errors import FAILED, REFUSED, Told, hydra_raising, reported
from twinstep.training.folder import RunFolder
from twinstep.training.launch import launch
from twinstep.training.quoting import for_hydra

_INSTALLED = Path(__file__).parents[1] / "conf"
CONF = _INSTALLED if _INSTALLED.is_dir() else Path(__file__).parents[3] / "conf"
_OPEN = (  # sections that take whatever their classes do
    "trainer.", "callbacks.", "loggers.", "scheduler.", "data.dataset.", "model.generator.",
    "model.critic.",
)  # fmt: skip


def _job(config: DictConfig) -> float:
    try:
        with reported():
            return launch(config)
    except SystemExit as stop:
        if stop.code in (FAILED, REFUSED) and HydraConfig.get().mode == RunMode.MULTIRUN:
            raise Told(stop.code) from None  # Hydra runs the other jobs, and then raises it
        raise


def main() -> None:
    with reported():
        run(sys.argv[1:])


def run(arguments: Sequence[str], job: Callable[[DictConfig], Any] = _job) -> None:
    """Have Hydra call `job` with each config that the command line stands for."""
    before = sys.argv
    try:
        with _explaining(), hydra_raising():
            sys.argv = [before[0], *_with_stored_choices(for_hydra(arguments))]
            hydra.main(str(CONF), "train", version_base="1.3")(job)()
    finally:
        sys.argv = before


def compose(overrides: Sequence[str]) -> DictConfig:
    with _explaining(), hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        return hydra.compose("train", for_hydra(overrides))


@contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        raise ValueError(_explain(error)) from error


def _with_stored_choices(arguments: list[str]) -> list[str]:
    """Compose a resumed run from its own options, so that its keys can be set."""
    given = {argument.partition("=")[0]: i for i, argument in enumerate(arguments)}
    if "resume" not in given:
        return arguments
    place = given["resume"]
    (override,) = OverridesParser.create().parse_overrides([arguments[place]])
    folder = RunFolder(str(override.value()).replace(r"\${", "${"))
    if not folder.config.is_file():
        return arguments
    added = [
        f"{group}={name}"
        for group, name in resume.choices(folder.read_settings()).items()
        if group not in given and (CONF / group / f"{name}.yaml").is_file()
    ]
    return [*arguments[:place], *added, *arguments[place:]]


def _explain(error: Exception) -> str:
    """Hydra's message, without its advice to add a misspelt key with `+`."""
    text = str(error).strip()
    if isinstance(error, MissingConfigException) and error.options:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        return f"there is no {group}={name}. The options are {', '.join(error.options)}."
    if found := re.match(r"Could not override '([^']*)'", text):
        key = found[1]
        if key.startswith(_OPEN):
            return f"this run's config has no {key} yet. To add it, write +{key}=VALUE."
        return f"there is no setting {key} for this run. Add --cfg job to list its settings."
    cause = f": {str(error.__cause__).splitlines()[0]}" if str(error.__cause__ or "") else ""
    return text.split("\n    full_key")[0] + cause
