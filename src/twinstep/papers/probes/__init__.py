"""Models that measure what the tuner's theorems speak of."""
