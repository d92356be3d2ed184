"""Reading a table of numbers from a file, in bounded memory. No torch."""

from twinstep.tables.layout import TextOptions
from twinstep.tables.table import Table

__all__ = ["Table", "TextOptions"]
