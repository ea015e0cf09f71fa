"""Users' files to the store."""
