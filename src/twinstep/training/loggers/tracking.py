"""A run's wandb record. Nothing that goes wrong in wandb reaches the training."""

import os
import shlex
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import wandb

from twinstep.checks import one_of
from twinstep.config.settings import Settings

MODES = ("offline", "online", "disabled")


@dataclass
class TrackingOptions:
    """The `logger` section. Without a `mode`, WANDB_MODE decides, and then it is offline."""

    mode: str | None = None
    project: str | None = None
    entity: str | None = None
    group: str | None = None
    name: str | None = None
    id: str | None = None
    tags: list[str] | str | None = None
    notes: str | None = None

    def __post_init__(self) -> None:
        self.mode = one_of("mode", self.mode or os.environ.get("WANDB_MODE") or "offline", MODES)


def _as_media(image: Any) -> Any:
    if isinstance(image, list):
        return list(map(_as_media, image))
    return wandb.Image(str(image) if isinstance(image, Path) else image)


class Tracker:
    """Logs against the algorithm's own step, so a resumed run carries on the same curves."""

    def __init__(self, options: TrackingOptions, folder: Path, config: Settings, kind: str) -> None:
        self.run: Any = None
        folder = folder.resolve()  # wandb's service outlives a change of working folder
        self.hint = ""  # how to see the record
        if options.mode == "disabled":
            return
        if options.mode == "online":
            with self._guard("stays offline"):
                if not wandb.login(prompt=False, verify=False):
                    raise RuntimeError("no API key; run `wandb login`")
                run = self._start(options, folder, config, kind, mode="online", resume="allow")
                self.hint = run.url
        if self.run is None:
            with self._guard():
                self._start(options, folder, config, kind, mode="offline")
                self.hint = f"wandb sync {shlex.quote(str(folder / 'wandb'))}/offline-run-*"

    def _start(
        self, options: TrackingOptions, folder: Path, config: Settings, kind: str, **how: Any
    ) -> Any:
        private = wandb.Settings(
            host="", disable_git=True, x_disable_meta=True, x_save_requirements=False,
            save_code=False, console="off", silent=True,
        )  # fmt: skip
        self.run = wandb.init(
            project=options.project or os.environ.get("WANDB_PROJECT", "twinstep"),
            entity=options.entity,
            group=options.group,
            name=options.name,
            id=options.id,
            tags=[options.tags] if isinstance(options.tags, str) else options.tags,
            notes=options.notes,
            job_type=kind,
            dir=folder,
            config=config,
            allow_val_change=True,
            reinit="create_new",
            settings=private,
            **how,
        )
        self.run.define_metric("*", step_metric="step")
        return self.run

    def log(self, step: int, values: Mapping[str, Any], images: Mapping[str, Any]) -> None:
        if self.run is not None:
            with self._guard():
                media = {name: _as_media(image) for name, image in images.items()}
                self.run.log({"step": step, **values, **media}, step=step, commit=True)

    def finish(self, summary: Mapping[str, Any]) -> None:
        if (run := self.run) is not None:
            with self._guard():
                run.summary.update(dict(summary))
                run.finish(exit_code=int(summary.get("status") != "finished"))
            self.run = None

    @contextmanager
    def _guard(self, outcome: str = "is off for the rest of this run") -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.run = None
            print(f"warning: wandb {outcome} ({error}). Training goes on.", file=sys.stderr)
