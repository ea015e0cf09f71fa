"""Edge tables to the adjacency."""
