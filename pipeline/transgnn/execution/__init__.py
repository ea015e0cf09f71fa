"""How work is split and where it runs."""
