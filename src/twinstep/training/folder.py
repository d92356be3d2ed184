"""The layout of a run folder."""

import json
import math
import os
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from twinstep.config.settings import Settings
from twinstep.storage.atomic import replacing
from twinstep.storage.formats import FORMAT_VERSION, migrate_settings, read_version


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.config = self.path / "config.yaml"
        self.summary = self.path / "summary.json"
        self.metrics = self.path / "metrics.csv"
        self.replicas = self.path / "replicas.csv"
        self.checkpoint = self.path / "checkpoints" / "last.ckpt"
        self.figures = self.path / "figures"
        self.album = self.path / "wandb" / "images"

    def holds_run(self) -> bool:
        return any(p.exists() for p in (self.config, self.summary, self.metrics, self.checkpoint))

    def require_unused(self) -> None:
        if self.holds_run():
            resume = shlex.quote(f"resume={self.path}")
            raise ValueError(
                f"{self.path} already holds a run. Pass {resume} to carry it on, or choose another "
                "hydra.run.dir."
            )

    def copy_to(self, other: "RunFolder") -> None:
        """All but the wandb record. A copy that fails leaves no run behind."""
        with tempfile.TemporaryDirectory(dir=other.path, prefix=".copy") as staging:
            skipped = shutil.ignore_patterns(".lock", "wandb", Path(staging).name)
            shutil.copytree(self.path, staging, ignore=skipped, dirs_exist_ok=True)
            shutil.copytree(staging, other.path, copy_function=os.replace, dirs_exist_ok=True)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Keep other processes out. The operating system frees the lock if this one is killed."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise ValueError(f"another run is using {self.path}") from None
        try:
            yield
        finally:
            lock.release()

    def read_settings(self) -> Settings:
        """The run's resolved config, as plain data."""
        if not self.config.is_file():
            raise ValueError(f"{self.path} is not a run folder: there is no {self.config}")
        try:
            settings: Settings = yaml.safe_load(self.config.read_bytes())
        except yaml.YAMLError as error:
            raise ValueError(f"{self.config} is damaged: {error}") from error
        migrate_settings(settings, read_version(settings, self.config))
        del settings["format_version"]
        return settings

    def write_settings(self, settings: Settings) -> None:
        with replacing(self.config) as file:
            content = {"format_version": FORMAT_VERSION, **settings}
            yaml.safe_dump(content, file, encoding="utf-8", allow_unicode=True, sort_keys=False)

    def read_summary(self) -> dict[str, Any]:
        """How the run ended; empty while it runs, and if it was killed."""
        return json.loads(self.summary.read_bytes()) if self.summary.exists() else {}

    def write_summary(self, summary: dict[str, Any]) -> None:
        content = _without_nan({"format_version": FORMAT_VERSION, **summary})
        with replacing(self.summary) as file:
            file.write(json.dumps(content, indent=2).encode() + b"\n")

    def retire_summary(self) -> None:
        """Before the run goes on: keep a finished run's results under the step they belong to."""
        summary = self.read_summary()
        if summary.get("status") == "finished":
            self.summary.replace(self.path / f"summary-at-{summary['steps']}.json")
        self.summary.unlink(missing_ok=True)


def _without_nan(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
