"""Trained graph models and node embeddings from tables.

The public API is what `__all__` lists, here and in `transgnn.stages`. The rest may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from transgnn import stages
    from transgnn.cluster.jobs import Job, Jobs
    from transgnn.config.load import load_config
    from transgnn.config.schema import Config
    from transgnn.errors import InputError, RunError
    from transgnn.ingest.example import example
    from transgnn.stages import run

__all__ = [
    "Config",
    "InputError",
    "Job",
    "Jobs",
    "RunError",
    "example",
    "load_config",
    "run",
    "stages",
]

_HOMES = {
    "Config": "config.schema",
    "InputError": "errors",
    "Job": "cluster.jobs",
    "Jobs": "cluster.jobs",
    "RunError": "errors",
    "example": "ingest.example",
    "load_config": "config.load",
    "run": "stages",
}


def __getattr__(name: str) -> Any:
    """Import on first use, which keeps `transgnn --help` quick."""
    if name in _HOMES:
        return getattr(import_module(f"transgnn.{_HOMES[name]}"), name)
    if name == "stages":
        return import_module("transgnn.stages")
    raise AttributeError(f"module 'transgnn' has no attribute {name!r}")
