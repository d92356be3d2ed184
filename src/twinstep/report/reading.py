"""Finding run folders, and reading what is left of each."""

import io
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from twinstep.config.settings import Settings, leaves
from twinstep.training.folder import RunFolder

REAL_SCORES = "real-scores.json"  # the real images' scores, and the protocol that gave them

_ENDINGS = ("finished", "diverged", "interrupted")
_NOT_RESULTS = ("format_version", "steps", "checkpoint_step", "train_seconds", "score_samples")


@dataclass(eq=False)
class Run:
    """`status` is a summary's, or "unfinished" (still running, or killed), or "damaged"."""

    folder: RunFolder
    name: str
    status: str = "damaged"
    note: str = ""
    settings: Settings = field(default_factory=dict)  # with dotted keys
    summary: dict[str, Any] = field(default_factory=dict)
    table: pd.DataFrame = field(default_factory=pd.DataFrame)  # by step; (metric, replica) columns

    @property
    def complete(self) -> bool:
        return self.status in ("finished", "diverged")

    @property
    def results(self) -> dict[str, float]:
        """The summary's final numbers."""
        numbers = {k: v for k, v in self.summary.items() if type(v) in (int, float)}
        return {key: value for key, value in numbers.items() if key not in _NOT_RESULTS}

    @property
    def metrics(self) -> list[str]:
        return list(self.table.columns.get_level_values(0).unique())


def find(roots: Iterable[Path]) -> tuple[list[Run], list[dict[str, Any]]]:
    """The runs at any depth under `roots`, and the scores of real images beside them."""
    paths: dict[Path, None] = {}
    real = []
    for root in roots:
        if not root.is_dir():
            raise ValueError(f"there is no folder {root}")
        for here, folders, files in os.walk(root):
            if is_run := _is_run(RunFolder(here)):
                paths[Path(here).resolve()] = None
            own = ("wandb", "checkpoints", "figures") if is_run else ()
            folders[:] = sorted((f for f in folders if f not in own), key=_natural)
            if REAL_SCORES in files:
                real += _real_scores(Path(here, REAL_SCORES))
    base = os.path.commonpath([path.parent for path in paths]) if paths else ""
    return [read(path, path.relative_to(base).as_posix()) for path in paths], real


def _natural(name: str) -> tuple[int, str]:
    """A sweep's job 10 comes after its job 9."""
    return len(name) * name.isdigit(), name


def _is_run(folder: RunFolder) -> bool:
    """Other programs write a config.yaml too, so one file alone must show that it is ours."""
    present = [path for path in (folder.config, folder.metrics, folder.summary) if path.is_file()]
    try:
        return len(present) > 1 or any(b"format_version" in p.read_bytes()[:64] for p in present)
    except OSError:
        return True


def _real_scores(path: Path) -> list[dict[str, Any]]:
    try:
        stored = json.loads(path.read_bytes())
        return [
            {
                "protocol": dict(stored["protocol"]),
                "scores": dict(stored["scores"]),
                "grid": path.with_suffix(".png"),
            }
        ]
    except (OSError, ValueError, KeyError, TypeError):
        return []


def read(path: Path, name: str) -> Run:
    run = Run(RunFolder(path), name)
    source = run.folder.config
    try:
        run.settings = dict(leaves(run.folder.read_settings()))
        source = run.folder.summary
        summary = run.folder.read_summary()
        if summary and not (summary["status"] in _ENDINGS and isinstance(summary["steps"], int)):
            raise ValueError("it has no status and step")
        run.summary = dict(summary)
        source = run.folder.replicas if run.folder.replicas.exists() else run.folder.metrics
        finished = run.summary.get("status") == "finished"
        table = _table(source) if finished or source.exists() else pd.DataFrame()
        if finished and summary["steps"] not in table.index:
            raise ValueError(f"it has no row for the last step, {summary['steps']:,}")
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        run.note = f"{source.name} cannot be read: {' '.join(str(error).split())[:300]}"
        return run
    run.table, run.status = table, run.summary.get("status", "unfinished")
    if not summary:
        run.note = "it has no summary: it is still running, or was killed"
    elif not finished:
        run.note = str(summary.get("reason", ""))
    return run


def _table(path: Path) -> pd.DataFrame:
    text = path.read_bytes()
    if not (whole_lines := text[: text.rfind(b"\n") + 1]):  # a kill may cut the last line short
        return pd.DataFrame()
    rows = pd.read_csv(io.BytesIO(whole_lines), low_memory=False)
    numbers = rows.apply(pd.to_numeric, errors="coerce").dropna(axis=1, how="all")
    if rows.empty:
        return pd.DataFrame()
    if (numbers.isna() != rows[numbers.columns].isna()).any(axis=None):
        raise ValueError("a column of numbers holds text")
    if "replica" not in numbers:
        numbers["replica"] = 0
    return numbers.astype(float).pivot(index="step", columns="replica")
