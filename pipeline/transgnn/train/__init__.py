"""The training loop, its checkpoints and the sample refresh."""
