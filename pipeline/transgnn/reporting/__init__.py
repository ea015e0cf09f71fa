"""The HTML page of a run, and the diagnostics behind it."""
