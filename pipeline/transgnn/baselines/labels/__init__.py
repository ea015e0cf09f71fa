"""For labels: trees, a linear model and label propagation, and their blend with the model."""
