"""What happens around the steps: checkpoints, signals, scores and the progress bar."""
