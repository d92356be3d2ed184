"""A section of the report: its claims, and the figures and tables that go with them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from twinstep.report.groups import Group, Runs
from twinstep.report.plots import Plot


class Finding(NamedTuple):
    holds: Any  # its truth decides; write the test so that NaN fails it
    measured: str
    seeds: int
    shown: bool = True  # false if the seeds' spread covers the difference that would decide
    slack: float = 1.0  # for a bound, how many times the measurement it is at the least


@dataclass
class Table:
    name: str  # of its CSV file
    title: str
    columns: Sequence[str]
    rows: list[Sequence[Any]]
    caption: str = ""
    shown: Sequence[str] = ()  # the columns that the page has; by default all

    def on_page(self) -> list[Sequence[Any]]:
        """Its header and its rows."""
        places = [list(self.columns).index(name) for name in self.shown] or range(len(self.columns))
        return [[row[i] for i in places] for row in (self.columns, *self.rows)]


Judge = Callable[[Runs], Finding]
Exhibit = Callable[[Runs], Iterable[Plot | Table]]


class Claim(NamedTuple):
    source: str
    statement: str
    test: str  # what must be measured for it to hold
    judge: Judge


@dataclass
class Section:
    """A judge or an exhibit raises `NotRun` when the runs that it needs are not there."""

    title: str
    intro: str
    claims: list[Claim] = field(default_factory=list)
    exhibits: list[Exhibit] = field(default_factory=list)
    admits: Callable[[Group], bool] = lambda group: True  # the runs that it may draw on

    def claim(self, source: str, statement: str, test: str) -> Callable[[Judge], Judge]:
        def add(judge: Judge) -> Judge:
            self.claims.append(Claim(source, statement, test, judge))
            return judge

        return add

    def exhibit(self, make: Exhibit) -> Exhibit:
        self.exhibits.append(make)
        return make
