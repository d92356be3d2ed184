"""Data sources. What they give for a step depends on the seed and that step alone."""
