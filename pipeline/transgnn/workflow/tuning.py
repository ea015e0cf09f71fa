"""Train the variants of a config on one preprocessing, and write out the best."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from typing import Any

from transgnn.cluster.search import Outcome, search
from transgnn.config.load import load_config, to_yaml
from transgnn.config.schema import Config
from transgnn.config.spec import RunSpec
from transgnn.config.variants import Variant
from transgnn.errors import InputError, RunError
from transgnn.execution.executor import Executor
from transgnn.graph.split import Split
from transgnn.graph.store import Graph
from transgnn.ingest.database.copying import copy_of
from transgnn.monitor.progress import say
from transgnn.storage import audit
from transgnn.storage.artifact import FORMATS, fingerprint
from transgnn.storage.checksums import checksum
from transgnn.storage.folder import Folder
from transgnn.storage.lock import locked
from transgnn.tasks.kinds import level_of, task_of
from transgnn.train.history import read_history
from transgnn.workflow.pipeline import Pipeline
from transgnn.workflow.publishing import publish
from transgnn.workflow.run_folder import RunFolder, folders

POLL_SECONDS = 0.5


def tune(config: Config, variants: list[Variant], executor: Executor) -> dict[str, Any]:
    """Return what trials.json holds. The caller holds the lock of `config.output`."""
    top, prepared = folders(config).values()
    _refuse_losses(top)
    configs = [
        load_config(
            variant.config,
            f"output={top / 'trials' / fingerprint(variant.values)}",
            f"prepared={prepared}",
        )
        for variant in variants
    ]
    if config.data.database:  # all trials read one state of it
        snapshot = copy_of(config.data, prepared, executor).settings.get("snapshot", "auto")
        configs = [load_config(x, f"data.snapshot={snapshot}") for x in configs]
    metric = _prepare(configs, executor)
    trials: dict[int, dict[str, Any]] = {}

    def on_end(at: int, outcome: Outcome) -> None:
        trials[at] = {"settings": variants[at].values, "output": configs[at].output} | vars(outcome)
        result = outcome.error or f"{metric} {outcome.score:.4f} after {outcome.epochs} epochs"
        say(f"tune: {len(trials)}/{len(configs)} {outcome.status}, {variants[at]}: {result}")

    search(config, [partial(_scores, each, metric) for each in configs], on_end)
    scored = [at for at in sorted(trials) if not trials[at]["error"]]
    if not scored:
        raise RunError(f"every trial failed. The first said: {trials[0]['error']}")
    best = max(scored, key=lambda at: trials[at]["score"])
    found = {
        "format": FORMATS["trials"],
        "metric": metric,
        "best": trials[best],
        "trials": [trials[at] for at in sorted(trials)],
        "checksum": checksum([(text := to_yaml(configs[best])).encode()]),  # of best.yaml
    }
    top.remove("best.yaml")  # so that it is never there beside the checksum of another
    top.write_json("trials.json", found)
    top.write_text("best.yaml", text)
    return found


def _refuse_losses(top: Folder) -> None:
    """Only what an earlier search wrote, and nobody has edited, may be replaced."""
    found, foreign = {}, None
    with suppress(FileNotFoundError, ValueError, TypeError):
        found = dict(top.read_json("trials.json"))
    if top.exists("trials.json") and not found.keys() >= {"format", "best", "trials"}:
        foreign = "trials.json"
    elif top.exists("best.yaml"):
        now = checksum([top.read_bytes("best.yaml")])
        foreign = None if found and found.get("checksum", now) == now else "best.yaml"
    if foreign:
        raise InputError(
            f"output: a search would replace {top / foreign}, which is not as a search left it.\n"
            "Move it away, or set another output."
        )


def _prepare(configs: list[Config], executor: Executor) -> str:
    """Preprocess with the whole cluster, rather than in a trial; return the score's name."""
    for config in {repr((c.samples, c.encodings, c.model.kind)): c for c in configs}.values():
        pipeline = Pipeline(config, RunFolder(config), executor)
        metric = audit.reading(
            pipeline.graph.folder, partial(_metric, pipeline.spec, pipeline.graph)
        )
        _ = pipeline.seen, pipeline.prepared
    audit.settle()  # the trials read all this, and not through the executor
    return metric


def _metric(spec: RunSpec, graph: Graph) -> str:
    level = level_of(spec, graph)
    if not level.count(Split.VAL):
        raise InputError(
            f"the val split is empty, so trials cannot be compared.\n{level.to_validate}"
        )
    level.fit(task := task_of(spec, graph))
    return f"val_{task.monitor}"


def _scores(config: Config, metric: str, executor: Executor) -> Iterator[float]:
    """Train, and yield each epoch's score from the history, where any worker may have put it."""
    with locked(folders(config)["output"], wait=True):
        pipeline = Pipeline(config, RunFolder(config), executor)
        model = pipeline.model_folder
        trained: Future[Any] = Future()

        def train() -> None:
            try:
                trained.set_result(publish(pipeline, evaluate=False, export=False))
            except Exception as error:
                trained.set_exception(error)

        # A daemon, since a trial is stopped by ending its process.
        threading.Thread(target=train, daemon=True).start()
        seen, ended = 0, False
        while not ended:
            ended = bool(wait([trained], POLL_SECONDS).done)
            lines = read_history(model)
            yield from (line[metric] for line in lines[seen:])
            seen = len(lines)
        trained.result()
