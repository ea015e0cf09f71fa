"""The store: adjacency, features, ids and labels as memory-mapped arrays."""
