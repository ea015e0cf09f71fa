"""Preprocessing for a run on events: histories, and the usual artifacts of a few snapshots."""

from dataclasses import replace
from functools import partial

from transgnn.config.load import load_config
from transgnn.config.schema import Config
from transgnn.config.section import changed
from transgnn.config.spec import RunSpec
from transgnn.errors import InputError
from transgnn.execution.executor import Executor
from transgnn.graph.events import snapshot_times
from transgnn.graph.prepared import Prepared
from transgnn.graph.store import Graph, GraphFacts
from transgnn.preprocess.stage import preprocess
from transgnn.storage.artifact import Artifact, Facts, build
from transgnn.storage.folder import Folder

HISTORIES, AGGREGATES = "histories", "aggregates"


def preprocess_events(
    config: Config, spec: RunSpec, graph: Graph, root: Folder, executor: Executor
) -> Prepared:
    facts, digests = graph.events.facts, graph.facts.digests

    def make(folder: Folder) -> Facts:
        from transgnn.preprocess.histories import make_histories

        return make_histories(graph, executor, folder)

    reads: Facts = {"events": digests["events"], "columns": [x.kind for x in facts.columns]}
    if facts.delay is not None:
        reads |= {"labels": digests["labels"], **facts.past.model_dump(include={"codes"})}
    prepared = Prepared(graph, {HISTORIES: build(root, HISTORIES, reads, make)})
    if facts.windows:
        prepared.parts[AGGREGATES] = _aggregates(graph, root, executor)
        if "alpha" not in changed(config.samples):  # a row's past already tells of its neighbours
            config = load_config(config, "samples.alpha=0")
    static = replace(spec, needs=spec.needs - {HISTORIES})
    if not (kinds := static.needs | ({"samples", "hops"} if config.export.samples else set())):
        return prepared
    snapshots = (_snapshot(prepared, x, root, executor) for x in reversed(snapshot_times(facts)))
    made = [preprocess(config, static, x, root, executor) if x else None for x in snapshots]
    if not made[0]:
        raise InputError(
            "no event comes before the training examples, so there are no samples or encodings."
            "\nSet model.order=none and encodings.kinds=[]."
        )
    for kind in sorted(kinds):
        prepared.parts[kind] = _stacked(kind, [*made, None], graph, root, executor)
    return prepared


def _aggregates(graph: Graph, root: Folder, executor: Executor) -> Artifact:
    def make(folder: Folder) -> Facts:
        from transgnn.preprocess.aggregates import make_aggregates

        return make_aggregates(graph, executor, folder)

    reads: Facts = {name: graph.facts.digests[name] for name in ("events", "features")}
    return build(root, AGGREGATES, reads | changed(graph.events.facts, include={"windows"}), make)


def _snapshot(prepared: Prepared, time: float, root: Folder, executor: Executor) -> Graph | None:
    graph, aggregates = prepared.graph, prepared.parts.get(AGGREGATES)

    def make(folder: Folder) -> Facts:
        from transgnn.preprocess.snapshots import make_snapshot

        return make_snapshot(
            graph, time, executor, folder, aggregates.folder if aggregates else None
        )

    reads = {name: graph.facts.digests[name] for name in ("events", "features", "ids")}
    reads |= {AGGREGATES: aggregates.fingerprint} if aggregates else {}
    made = build(root, "graph", reads | {"before": time}, make)
    return Graph(made.folder, GraphFacts(**made.facts)) if made.facts else None


def _stacked(
    kind: str, made: list[Prepared | None], graph: Graph, root: Folder, executor: Executor
) -> Artifact:
    """It has the facts of the latest."""

    def make(latest: Artifact, folder: Folder) -> Facts:
        from transgnn.preprocess.snapshots import stack

        parts = [(x.graph.folder, x.parts[kind].folder) if x else None for x in made]
        stack(kind, parts, graph.num_nodes, executor, folder)
        return latest.facts

    names = [x and [x.graph.folder.url.rpartition("/")[2], x.parts[kind].fingerprint] for x in made]
    latest = next(filter(None, made)).parts[kind]
    return build(root, kind, {"snapshots": names}, partial(make, latest))
