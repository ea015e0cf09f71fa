"""Exact inference, evaluation and export."""
