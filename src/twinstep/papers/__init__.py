"""The two papers' claims, the probes that measure them, and the plans that run them."""
