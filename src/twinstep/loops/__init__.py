"""Compiled loops over the rules. They work on NumPy arrays and raw memory, without torch."""
