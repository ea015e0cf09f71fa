"""Trained graph models and node embeddings from tables.

The public API is what `__all__` lists, here, in `transgnn.stages` and in `transgnn.pyg`. The rest
may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from transgnn.execution.sharing import share_cores as _share_cores
from transgnn.storage.private import settle_caches as _settle_caches

if TYPE_CHECKING:
    from transgnn import stages
    from transgnn.cluster.jobs import Job, Jobs
    from transgnn.config.load import load_config
    from transgnn.config.schema import Config
    from transgnn.diagnosis.examination import doctor
    from transgnn.errors import InputError, RunError
    from transgnn.infer.search import recommend, similar
    from transgnn.ingest.datasets.objects import from_graph
    from transgnn.ingest.example import example
    from transgnn.reporting.page import report
    from transgnn.serving.server import serve
    from transgnn.stages import predict, run
    from transgnn.workflow.asking import explain, recommend_all
    from transgnn.workflow.scoring import score
    from transgnn.workflow.updating import update

__all__ = [
    "Config",
    "InputError",
    "Job",
    "Jobs",
    "RunError",
    "doctor",
    "example",
    "explain",
    "from_graph",
    "load_config",
    "predict",
    "recommend",
    "recommend_all",
    "report",
    "run",
    "score",
    "serve",
    "similar",
    "stages",
    "update",
]

_HOMES = {
    "Config": "config.schema",
    "InputError": "errors",
    "Job": "cluster.jobs",
    "Jobs": "cluster.jobs",
    "RunError": "errors",
    "doctor": "diagnosis.examination",
    "example": "ingest.example",
    "load_config": "config.load",
    "run": "stages",
    "predict": "stages",
    "from_graph": "ingest.datasets.objects",
    "recommend": "infer.search",
    "similar": "infer.search",
    "score": "workflow.scoring",
    "report": "reporting.page",
    "explain": "workflow.asking",
    "recommend_all": "workflow.asking",
    "serve": "serving.server",
    "update": "workflow.updating",
}

# The libraries read their variables as they load, so these cannot wait.
_share_cores()
_settle_caches()


def __getattr__(name: str) -> Any:
    """Import on first use, which keeps `transgnn --help` quick."""
    if name in _HOMES:
        return getattr(import_module(f"transgnn.{_HOMES[name]}"), name)
    if name in ("stages", "pyg"):
        return import_module(f"transgnn.{name}")
    raise AttributeError(f"module 'transgnn' has no attribute {name!r}")
