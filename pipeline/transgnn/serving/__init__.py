"""Serve a run over HTTP."""
