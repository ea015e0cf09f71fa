"""Trained graph models and node embeddings from tables."""
