"""What a reader of any format gives."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from twinstep.loops.chunk import Array

MOST_BYTES = 2**33
MOST_COLUMNS = 4096
MOST_VALUES = 10**9
BLOCK_VALUES = 2**19
MOST_FAULTS = 32  # that are kept of a column; more than a table has rows of totals

# What a column may hold in place of numbers. The first three are given as numbers all the same.
FLAGS = "true and false"  # as 1 and 0
DATES = "time"  # as seconds from a midnight
HOURS = "time of day"  # as seconds
ODD_DATES = "time in an unknown spelling"
INDEX = "an index"


@dataclass
class Source:
    """An open file, of which only the layout has been read."""

    names: list[str]
    kinds: dict[int, str]  # the columns that are not numbers, with what they are instead
    blocks: Callable[[Sequence[int]], Iterator[Array]]  # those columns, with NaN where missing
    rows: int | None = None  # if the format tells
    notes: list[str] = field(default_factory=list)  # what the user should know of the reading
    hint: str = ""  # why a column's name may not have been found
    aside: dict[int, str] = field(default_factory=dict)  # numbers that are inputs only if named
    # By column and row, the cells that `blocks` could not read. They may be the labels of totals.
    faults: dict[int, dict[int, str]] = field(default_factory=dict)


def by_position(count: int) -> list[str]:
    if count > MOST_COLUMNS:
        raise ValueError(
            f"it has {count:,} columns, and the limit is {MOST_COLUMNS:,}. A sample must be a row."
        )
    return [str(position) for position in range(count)]


def same_name(a: str, b: str) -> bool:
    return a.casefold().split() == b.casefold().split()


def matching(names: Sequence[str], name: str) -> list[int]:
    """The columns of that name; or else in another letter case or spacing, or inside a struct."""
    return (
        [j for j, other in enumerate(names) if other == name]
        or [j for j, other in enumerate(names) if same_name(other, name)]
        or [j for j, other in enumerate(names) if other.endswith(f".{name}") and name[:1].isalpha()]
    )
