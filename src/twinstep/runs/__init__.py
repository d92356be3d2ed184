"""What a run stores: its folder, tables, checkpoints and wandb record."""
