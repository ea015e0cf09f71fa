"""Simple methods on the run's own split: to stand beside the model, and to be blended into it."""
