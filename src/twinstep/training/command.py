"""A command line, through Hydra, to one job or a sweep of them."""

import os
import re
import sys
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from twinstep.training import resume
from twinstep.training.errors import REFUSED, reported
from twinstep.training.folder import RunFolder
from twinstep.training.launch import launch

_INSTALLED = Path(__file__).parents[1] / "conf"
CONF = _INSTALLED if _INSTALLED.is_dir() else Path(__file__).parents[3] / "conf"


def _job(config: DictConfig) -> float:
    try:
        with reported():
            return launch(config)
    except SystemExit as stop:
        if stop.code == REFUSED and HydraConfig.get().mode == RunMode.MULTIRUN:
            raise ValueError("the sweep has a job that failed; its message is above") from None
        raise


def main() -> None:
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then leaves its errors to us
    with reported():
        try:
            sys.argv[1:] = _with_stored_choices(sys.argv[1:])
            hydra.main(str(CONF), "train", version_base="1.3")(_job)()
        except (HydraException, OmegaConfBaseException) as error:
            raise ValueError(explain(error)) from error


def _with_stored_choices(arguments: list[str]) -> list[str]:
    """Compose a resumed run from its own options, so that its keys can be set."""
    given = {argument.partition("=")[0]: i for i, argument in enumerate(arguments)}
    if "resume" not in given:
        return arguments
    place = given["resume"]
    (override,) = OverridesParser.create().parse_overrides([arguments[place]])
    folder = RunFolder(str(override.value()))
    if not folder.config.is_file():
        return arguments
    added = [
        f"{group}={name}"
        for group, name in resume.choices(folder.read_settings()).items()
        if group not in given and (CONF / group / f"{name}.yaml").is_file()
    ]
    return [*arguments[:place], *added, *arguments[place:]]


def explain(error: Exception) -> str:
    """Hydra's message, without its advice to add a misspelt key with `+`."""
    text = str(error).strip()
    if isinstance(error, MissingConfigException) and error.options:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        return f"there is no {group}={name}. The options are {', '.join(error.options)}."
    if found := re.match(r"Could not override '([^']*)'", text):
        return f"there is no setting {found[1]} for this run. Add --cfg job to list its settings."
    cause = f": {str(error.__cause__).splitlines()[0]}" if str(error.__cause__ or "") else ""
    return text.split("\n    full_key")[0] + cause
