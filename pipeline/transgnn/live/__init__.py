"""A finished run in use: it answers for added rows by computing only what they move."""
