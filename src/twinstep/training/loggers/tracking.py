"""A run's wandb record. Nothing that goes wrong in wandb reaches the training.

wandb's files are not the truth: a kill leaves them behind the checkpoint or ahead of it. So each
record begins by catching up with the run's own history. Online, that is what the server lacks.
Offline, it is everything, and the record replaces the ones before it. The server keeps one row for
each step, so syncing that record is right whatever was there. It must not ask to resume: `wandb
sync` would then give the rows that the server has new steps.
"""

import os
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import wandb

from twinstep.checks import one_of
from twinstep.config.settings import Settings

MODES = ("offline", "online", "disabled")
START_SECONDS, FINISH_SECONDS = 15.0, 45.0  # the longest waits for the server
_GAVE_UP = b"filestream: fatal error"  # in wandb's log; `finish` does not tell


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


class Entry(NamedTuple):
    """A row of the history."""

    step: int
    values: Mapping[str, Any]
    images: Mapping[str, Any]


def _as_media(image: Any) -> Any:
    if isinstance(image, list):
        return list(map(_as_media, image))
    return wandb.Image(str(image) if isinstance(image, Path) else image)


class Tracker:
    """Logs against the algorithm's own step, so a resumed run carries on the same curves.

    Args:
        history: Gives all the rows so far, whenever a record has to catch up.
    """

    def __init__(
        self,
        options: TrackingOptions,
        folder: Path,
        config: Settings,
        kind: str,
        history: Callable[[], Iterable[Entry]],
    ) -> None:
        self._options, self._config, self._kind, self._history = options, config, kind, history
        self._folder = folder.resolve()  # wandb's service outlives a change of working folder
        self._id = options.id
        self._first_step = 0  # the server has the rows before it
        self.run: Any = None
        self.hint = ""  # how to see the record
        self.enabled = options.mode != "disabled"
        if options.mode == "online":
            with self.guard("stays offline"):
                wandb.setup(wandb.Settings(mode="online", silent=True))  # whatever WANDB_MODE says
                if not wandb.login(prompt=False, verify=False):
                    raise RuntimeError("no API key; run `wandb login`")
                self._start(mode="online", resume="allow")
        if self.enabled and self.run is None:
            with self.guard():
                self._start(mode="offline")

    def _start(self, **how: Any) -> None:
        options = self._options
        settings = wandb.Settings(
            host="", disable_git=True, x_disable_meta=True, x_save_requirements=False,
            save_code=False, console="off", silent=True, init_timeout=START_SECONDS,
        )  # fmt: skip
        if how["mode"] == "online":
            settings.finish_timeout, settings.finish_timeout_raises = FINISH_SECONDS, True
        self.run = wandb.init(
            project=options.project or os.environ.get("WANDB_PROJECT", "twinstep"),
            entity=options.entity,
            group=options.group,
            name=options.name,
            id=self._id,
            tags=[options.tags] if isinstance(options.tags, str) else options.tags,
            notes=options.notes,
            job_type=self._kind,
            dir=self._folder,
            config=self._config,
            allow_val_change=True,
            reinit="create_new",
            settings=settings,
            **how,
        )
        self._id, self._first_step = self.run.id, 0
        self.run.define_metric("*", step_metric="step")
        if self.run.resumed:
            self._upload_earlier_media()
        for entry in self._history():
            self._send(entry)

    def _upload_earlier_media(self) -> None:
        """A row may have reached the server without its images."""
        records = Path(self.run.settings.wandb_dir).glob(f"run-*-{self._id}*/files")
        found = {
            file.relative_to(files): files
            for files in records
            for file in files.glob("media/**/*.*")
        }
        for name, files in found.items():
            self.run.save(files / name, base_path=files, policy="now", glob=False)

    def log(self, entry: Entry) -> None:
        if self.run is not None:
            with self.guard():
                self._send(entry)

    def _send(self, entry: Entry) -> None:
        step, values, images = entry
        if step >= self._first_step:
            media = {name: _as_media(image) for name, image in images.items()}
            self.run.log({"step": step, **values, **media}, step=step, commit=True)
            # wandb drops the rows that the server has, and says how far they go after the first.
            if not self._first_step and self.run.resumed:
                self._first_step = self.run.step

    def finish(self, summary: Mapping[str, Any]) -> None:
        """Close the record. If it has failed at any time, write a whole one offline."""
        if self.run is not None:
            with self.guard("did not get all of this run"):
                self._finish(summary)
        if self.enabled and not self.hint:
            with self.guard("has no record of this run"):
                self._start(mode="offline")
                self._finish(summary)

    def _finish(self, summary: Mapping[str, Any]) -> None:
        run = self.run
        run.summary.update(dict(summary))
        record, log = Path(run.settings.sync_dir), Path(run.settings.log_internal)
        offline = run.offline
        hint = f"wandb sync {shlex.quote(str(record))}" if offline else run.url
        run.finish(exit_code=int(summary.get("status") != "finished"))
        self.run = None
        if not offline and _GAVE_UP in log.read_bytes():
            raise RuntimeError("the server refused it")
        self.hint = hint
        for earlier in {*record.parent.glob(f"offline-run-*-{self._id}*")} - {record}:
            (aside := record.parent / "replaced").mkdir(exist_ok=True)
            earlier.rename(aside / earlier.name)

    @contextmanager
    def guard(self, outcome: str = "is off until the run ends") -> Iterator[None]:
        try:
            yield
        except Exception as error:
            print(f"warning: wandb {outcome}: {' '.join(str(error).split())}", file=sys.stderr)
            self.run = None
            if wandb.run is None:  # else the user's code has a run, which this would end
                with suppress(Exception, SystemExit):  # it exits if wandb's service has died
                    wandb.teardown(exit_code=1)  # only this frees the failed run's ID
