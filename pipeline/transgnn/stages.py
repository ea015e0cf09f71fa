"""The function behind each command. Each first brings the stages before it up to date.

All take what `load_config` takes: a config's source, and `key=value` overrides.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from transgnn.config.load import Source, load_config, load_over
from transgnn.config.schema import Config
from transgnn.errors import InputError
from transgnn.execution.executor import Deferred, Executor, Result, Work
from transgnn.storage.space import temporary_folder

if TYPE_CHECKING:
    from transgnn.workflow.pipeline import Pipeline

__all__ = ["check", "evaluate", "export", "ingest", "predict", "preprocess", "run", "train", "tune"]

_WORK: tuple[Work, ...] = ("ingest", "preprocess", "train", "export")


def ingest(config: Source = None, *overrides: str) -> str:
    """Read the tables into the graph store, and return its folder."""
    return _on_pipeline(config, overrides, "ingest", lambda pipeline: str(pipeline.store.folder))


def preprocess(config: Source = None, *overrides: str) -> dict[str, str]:
    """Make the samples and encodings that the model needs, and return their folders."""

    def work(pipeline: "Pipeline") -> dict[str, str]:
        parts = pipeline.seen.parts | pipeline.prepared.parts
        return {kind: str(part.folder) for kind, part in parts.items()}

    return _on_pipeline(config, overrides, "preprocess", work)


def train(config: Source = None, *overrides: str) -> str:
    """Train the model, and return its folder."""

    def work(pipeline: "Pipeline") -> str:
        _publish(pipeline, evaluate=False, export=False)
        return str(pipeline.model.folder)

    return _on_pipeline(config, overrides, "train", work)


def evaluate(config: Source = None, *overrides: str) -> dict[str, Any]:
    """Score the model by exact inference, and return what metrics.json holds."""
    return _on_pipeline(config, overrides, "export", partial(_publish, evaluate=True, export=False))


def export(config: Source = None, *overrides: str) -> dict[str, Any]:
    """Write embeddings and predictions as Parquet, and return what metrics.json holds."""
    return _on_pipeline(config, overrides, "export", partial(_publish, evaluate=True, export=True))


def run(config: Source = None, *overrides: str) -> dict[str, Any]:
    """Run every stage that is not up to date, and return what metrics.json holds."""
    return export(config, *overrides)


def check(config: Source = None, *overrides: str) -> dict[str, Any]:
    """Check the storage and the cluster, read the data into the store, and describe it.

    The key `estimate` has each stage's disk, memory and time. An `InputError` lists all the
    problems in the data. Without an `output`, nothing is kept.
    """
    with temporary_folder() as unkept:
        loaded = load_over({"output": unkept}, config, overrides)
        # Without an output, nothing says on which disk the later stages would write.
        return _check(loaded, _up_to("ingest") if loaded.output == unkept else _WORK)


def _check(loaded: Config, work: tuple[Work, ...]) -> dict[str, Any]:
    from transgnn.cluster.connect import executor_for
    from transgnn.ingest.problems import collecting
    from transgnn.workflow.preflight import check_files, check_imports, check_machines

    with collecting():
        check_files(loaded)
        check_imports(loaded)
    with executor_for(loaded) as executor:
        check_machines(loaded, _WORK)
        if not executor.is_local:
            from transgnn.cluster.gpu_check import check_gpus

            check_gpus(loaded, executor)
        from transgnn.workflow.checked import repairing
        from transgnn.workflow.pipeline import describe_data

        return repairing(partial(describe_data, loaded, work), executor)


def predict(run: str | os.PathLike[str], *overrides: str) -> dict[str, Any]:
    """Apply the model in the folder `run` to the graph that `overrides` name, and export it.

    They must set a new `output`. Return what metrics.json holds there.
    """
    from transgnn.config.applied import applying

    return export(applying(run, overrides))


def tune(config: Source = None, *overrides: str) -> dict[str, Any]:
    """Search `tune.space`, write the best config to best.yaml; return what trials.json holds."""
    from transgnn.cluster.connect import resolve_address
    from transgnn.config.variants import variants

    loaded = load_config(config, *overrides)
    drawn = variants(loaded)
    if loaded.cluster.address == "none":
        raise InputError("tuning needs Ray, but cluster.address is none.\nSet it to local.")
    if resolve_address(loaded) == "none":
        loaded = load_config(loaded, "cluster.address=local")
    with _started(loaded, "train") as executor:
        from transgnn.workflow import tuning
        from transgnn.workflow.checked import repairing

        return repairing(partial(tuning.tune, loaded, drawn), executor)


def _publish(pipeline: "Pipeline", evaluate: bool, export: bool) -> dict[str, Any]:
    from transgnn.workflow.publishing import publish

    return publish(pipeline, evaluate, export)


def _on_pipeline(
    source: Source, overrides: tuple[str, ...], last: Work, work: Callable[["Pipeline"], Result]
) -> Result:
    config = load_config(source, *overrides)
    with _started(config, last, may_wait=True) as executor:
        from transgnn.workflow.checked import repairing
        from transgnn.workflow.pipeline import Pipeline
        from transgnn.workflow.prediction import Prediction
        from transgnn.workflow.run_folder import RunFolder

        form, ahead = Prediction if config.trained else Pipeline, _up_to(last)
        return repairing(lambda x: work(form(config, RunFolder(config), x, ahead)), executor)


def _up_to(last: Work) -> tuple[Work, ...]:
    return _WORK[: _WORK.index(last) + 1]


@contextmanager
def _started(config: Config, last: Work, may_wait: bool = False) -> Iterator[Executor]:
    """Check all that the work up to `last` needs, and hold the output.

    Imports wait until here, so that a mistake in the config is reported at once. With `may_wait`,
    a run that may be up to date leaves the libraries, and a Ray of its own, until there is work.
    """
    from transgnn.cluster.connect import executor_for, resolve_address
    from transgnn.ingest.stage import check_inputs
    from transgnn.storage.lock import locked
    from transgnn.workflow.preflight import check_files, check_imports, check_machines
    from transgnn.workflow.run_folder import RunFolder, folders

    check_files(config)
    check_inputs(config)
    with locked(folders(config)["output"], wait=False), ExitStack() as stack:

        def start() -> Executor:
            check_imports(config)
            executor = stack.enter_context(executor_for(config))
            check_machines(config, _up_to(last))
            return executor

        address = resolve_address(config)
        if may_wait and address in ("none", "local") and not RunFolder(config).is_empty:
            yield Deferred(start, is_local=address == "none")
        else:
            yield start()
