"""Learning from measured columns: their calibration, and lagged copies of signals. No torch."""
