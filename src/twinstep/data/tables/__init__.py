"""Reading a table of numbers from a file, in bounded memory. No torch."""

from twinstep.data.tables.layout import TextOptions
from twinstep.data.tables.table import Table

__all__ = ["Table", "TextOptions"]
