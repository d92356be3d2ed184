"""What a reader of any format gives."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from twinstep.loops.chunk import Array

MOST_COLUMNS = 4096
MOST_VALUES = 10**9
BLOCK_VALUES = 2**19


@dataclass
class Source:
    """An open file, of which only the layout has been read."""

    names: list[str]
    unusable: dict[int, str]  # the columns that are not numbers, with what they are instead
    blocks: Callable[[Sequence[int]], Iterator[Array]]  # those columns, with NaN where missing
    rows: int | None = None  # if the format tells
    notes: list[str] = field(default_factory=list)  # what the user should know of the reading
    hint: str = ""  # why a column's name may not have been found


def by_position(count: int) -> list[str]:
    if count > MOST_COLUMNS:
        raise ValueError(
            f"it has {count:,} columns, and the limit is {MOST_COLUMNS:,}. A sample must be a row."
        )
    return [str(position) for position in range(count)]


def same_name(a: str, b: str) -> bool:
    return a.casefold().split() == b.casefold().split()
