"""Folders, atomic writes, locks and manifests."""
