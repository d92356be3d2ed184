"""Runs that differ only in their seeds, and picking those that fit a claim."""

import copy
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from twinstep.config.settings import Settings
from twinstep.loops.chunk import Array
from twinstep.report.reading import Run

T = TypeVar("T")
Conditions = Mapping[str, Any]  # for each key, its value or a test of it

# Settings that say nothing of the method or the problem.
_INCIDENTAL = (
    "seed", "objective", "data.replicas", "data.root", "logger.", "loggers.", "checkpoint.",
    "optimizer.fits", "data.workers", "trainer.strategy",
    "trainer.threads", "trainer.name", "trainer.accelerator",
)  # fmt: skip


class NotRun(LookupError):
    """No runs fit. The message may say what was wrong with those that came close."""


class Curve(NamedTuple):
    steps: Array
    values: Array  # (steps, seeds); NaN after a seed has diverged

    @property
    def mean(self) -> Array:
        return np.asarray(self.values.mean(1))

    @property
    def seeds(self) -> int:
        return int(self.values.shape[1])


@dataclass(eq=False)
class Group:
    """Runs of one configuration. Each replica of each counts as a seed."""

    runs: list[Run]

    def __post_init__(self) -> None:
        self.settings = essential(self.runs[0].settings)

    def __getitem__(self, key: str) -> Any:
        return self.settings[key]

    @property
    def diverged_at(self) -> int | None:
        """The first step at which a seed became NaN or infinite."""
        steps = [run.summary["steps"] for run in self.runs if run.status == "diverged"]
        return min(steps, default=None)

    def curve(self, metric: str) -> Curve:
        """Seeds that gave the same numbers, such as those of a copied run, count once."""
        empty = pd.DataFrame({0: []}, dtype=float)
        parts = [run.table[metric] if metric in run.metrics else empty for run in self.runs]
        table = pd.concat(parts, axis=1).sort_index().dropna(how="all")
        values = table.to_numpy(float)
        distinct = {column.tobytes(): i for i, column in enumerate(values.T)}
        return Curve(table.index.to_numpy(float), values[:, list(distinct.values())])

    def final(self, metric: str) -> Array:
        """Each seed's last value; infinite for one that diverged."""
        curve = self.curve(metric)
        if not len(curve.steps) or (self.diverged_at and curve.steps[-1] < self["steps"]):
            return np.full(curve.seeds, math.inf)
        return np.where(np.isnan(curve.values[-1]), math.inf, curve.values[-1])


class Runs:
    """All that a report draws on. Only runs that finished or diverged are in `groups`."""

    def __init__(self, runs: Sequence[Run], real_scores: Sequence[dict[str, Any]] = ()) -> None:
        self.all, self.real_scores = list(runs), list(real_scores)
        complete = (run for run in runs if run.complete)
        self.groups = [Group(g) for g in gather(complete, lambda r: _key(essential(r.settings)))]

    def only(self, admits: Callable[[Group], bool]) -> "Runs":
        some = copy.copy(self)
        some.groups = list(filter(admits, self.groups))
        return some

    def where(self, conditions: Conditions) -> list[Group]:
        """The groups that fit, of which there is at least one."""
        found = [
            group
            for group in self.groups
            if all(_fits(group.settings.get(key), wanted) for key, wanted in conditions.items())
        ]
        if not found:
            raise NotRun
        return found

    def one(self, conditions: Conditions) -> Group:
        """The longest group that fits."""
        return max(self.where(conditions), key=lambda g: (g["steps"], len(g.runs)))

    def along(self, keys: Sequence[str], conditions: Conditions, least: int = 2) -> list[Group]:
        """The largest set of fitting groups that differ only in `keys`, or in keys under them."""

        def rest(group: Group) -> str:
            return _key({k: v for k, v in group.settings.items() if not k.startswith(tuple(keys))})

        family = max(gather(self.where(conditions), rest), key=lambda f: (len(f), f[0]["steps"]))
        if len(family) < least:
            raise NotRun(f"it needs {least} runs that differ only in {', '.join(keys)}")
        return family


def at_least(low: float) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, int | float) and value >= low


def essential(settings: Settings) -> Settings:
    return {key: value for key, value in settings.items() if not key.startswith(_INCIDENTAL)}


def gather(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    gathered = defaultdict(list)
    for item in items:
        gathered[key(item)].append(item)
    return list(gathered.values())


def _key(settings: Settings) -> str:
    return repr(sorted(settings.items()))


def _fits(value: Any, wanted: Any) -> bool:
    if callable(wanted):
        return bool(wanted(value))
    if isinstance(wanted, list):
        return (
            isinstance(value, list) and len(value) == len(wanted) and all(map(_fits, value, wanted))
        )
    if isinstance(wanted, float) and isinstance(value, int | float):
        return math.isclose(value, wanted, rel_tol=1e-3)
    return bool(value == wanted)
