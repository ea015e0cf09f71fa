"""The function behind each command. Each first brings the stages before it up to date.

All take what `load_config` takes: a config's source, and `key=value` overrides.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from transgnn.config.load import Source, load_config

if TYPE_CHECKING:
    from transgnn.pipeline import Pipeline

__all__ = ["evaluate", "export", "ingest", "preprocess", "run", "train"]


def ingest(config: Source = None, *overrides: str) -> str:
    """Read the tables into the graph store, and return its folder."""
    with _pipeline(config, overrides) as pipeline:
        return str(pipeline.store.folder)


def preprocess(config: Source = None, *overrides: str) -> dict[str, str]:
    """Make the samples and encodings that the model needs, and return their folders."""
    with _pipeline(config, overrides) as pipeline:
        parts = pipeline.seen.parts | pipeline.prepared.parts
        return {kind: str(part.folder) for kind, part in parts.items()}


def train(config: Source = None, *overrides: str) -> str:
    """Train the model, and return its folder."""
    with _pipeline(config, overrides) as pipeline:
        pipeline.publish(evaluate=False, export=False)
        return str(pipeline.model.folder)


def evaluate(config: Source = None, *overrides: str) -> dict[str, Any]:
    """Score the model by exact inference, and return what metrics.json holds."""
    with _pipeline(config, overrides) as pipeline:
        return pipeline.publish(evaluate=True, export=False)


def export(config: Source = None, *overrides: str) -> dict[str, Any]:
    """Write embeddings and predictions as Parquet, and return what metrics.json holds."""
    with _pipeline(config, overrides) as pipeline:
        return pipeline.publish(evaluate=True, export=True)


def run(config: Source = None, *overrides: str) -> dict[str, Any]:
    """Run every stage that is not up to date, and return what metrics.json holds."""
    return export(config, *overrides)


@contextmanager
def _pipeline(source: Source, overrides: tuple[str, ...]) -> Iterator["Pipeline"]:
    """Imports wait until here, so that a mistake in the config is reported at once."""
    config = load_config(source, *overrides)

    from transgnn.ingest.stage import check_inputs

    check_inputs(config)

    from transgnn.cluster.connect import executor_for
    from transgnn.pipeline import Pipeline
    from transgnn.run_folder import RunFolder
    from transgnn.storage.folder import Folder
    from transgnn.storage.lock import locked

    with locked(Folder(config.output), wait=False):
        folder = RunFolder(config)
        with executor_for(config) as executor:
            yield Pipeline(config, folder, executor)
