"""Semantic samples and positional encodings."""
