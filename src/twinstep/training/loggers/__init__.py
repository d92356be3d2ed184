"""Where a run's metrics go: its own tables, and wandb."""
