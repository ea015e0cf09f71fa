"""A loss, metrics and predictions for each kind of task."""
