"""Layers, and the encoder that stacks them."""
