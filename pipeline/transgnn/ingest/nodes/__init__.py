"""Node tables: ids, types, labels and splits."""
