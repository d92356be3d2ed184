"""What happens around the steps: checkpoints, records, scores and the progress bar."""
