"""Mini-batches of neighbours and semantic samples."""
