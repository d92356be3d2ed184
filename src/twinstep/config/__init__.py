"""From a section of plain settings to the object that it names."""
