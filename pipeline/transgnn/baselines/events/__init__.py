"""Simple methods on the histories of examples, and their blend with the model."""
