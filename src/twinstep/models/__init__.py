"""LightningModules, all with manual optimization."""
