"""Learning from measured columns, and from lagged copies of signals. No torch."""
