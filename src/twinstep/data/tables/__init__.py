"""Reading a table of numbers from a file, in bounded memory. No torch."""

from twinstep.data.tables.layout import TextOptions
from twinstep.data.tables.meaning import Meaning
from twinstep.data.tables.table import Table
from twinstep.data.tables.timeline import Reach

__all__ = ["Meaning", "Reach", "Table", "TextOptions"]
