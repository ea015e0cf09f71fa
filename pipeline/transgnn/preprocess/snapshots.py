"""The graph as it was before a time, as an ordinary store, and what was made of several such.

A snapshot numbers only the nodes that existed then, so nothing that came later changes it.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy import ndarray

from transgnn.execution.executor import Executor
from transgnn.execution.shards import fill, shards
from transgnn.graph.columns import TYPE
from transgnn.graph.features import positions
from transgnn.graph.store import Graph, digest
from transgnn.preprocess.pasts import PAST, Pasts
from transgnn.preprocess.visible import ARRAYS, describe_part, feature_rows
from transgnn.storage.artifact import SCRATCH, Facts
from transgnn.storage.folder import Folder

NUMBERS = "numbers"  # of each of the whole graph's nodes in the snapshot, or -1
# Of each kind of artifact, with what stands for a node that a snapshot lacks.
STACKED = {"samples": {"samples": -1, "scores": 0}, "hops": {"hops": 0}}


def make_snapshot(
    graph: Graph, time: float, executor: Executor, folder: Folder, aggregates: Folder | None
) -> Facts:
    """Its edges go both ways. With `aggregates`, a row's features are its past.

    Without any node, it has no facts.
    """
    if not executor.call("preprocess", partial(_number, graph, time, folder)):
        return {}
    features: Callable[[ndarray], dict[str, ndarray]] = partial(feature_rows, graph)
    if aggregates:
        features = executor.call("preprocess", partial(_pasts, graph, aggregates, time, folder))
    work, ragged = partial(_shard, graph, time, features, folder), (*ARRAYS, "hashes")
    fill(executor, "preprocess", "snapshot", work, graph.num_nodes, folder, ragged)
    return executor.call("preprocess", partial(_describe, graph, folder))


def _pasts(graph: Graph, aggregates: Folder, time: float, folder: Folder) -> Pasts:
    return Pasts.fit(graph, aggregates, time, folder.array(NUMBERS))


def _number(graph: Graph, time: float, folder: Folder) -> int:
    """A node exists if a table describes it by then, or an event has reached it."""
    facts, ptr, times = graph.facts, graph.events.log("ptr"), graph.events.log("times")
    described = {column.node_type for column in facts.columns if column.kind != TYPE}
    described |= {table.name for table in facts.database.tables} if facts.database else set()
    exists = np.array([x in described for x in facts.node_types] or [bool(described)])
    exists = exists.repeat(list(map(len, facts.spans)))
    if graph.folder.has_array("node_times"):
        exists &= graph.folder.array("node_times") < time
    active = np.flatnonzero(np.diff(ptr))
    exists[active[times[ptr[active]] < time]] = True
    folder.save(NUMBERS, np.where(exists, exists.cumsum() - 1, -1).astype(np.int32))
    return int(exists.sum())


def _shard(
    graph: Graph,
    time: float,
    features: Callable[[ndarray], dict[str, ndarray]],
    folder: Folder,
    shard: range,
) -> dict[str, ndarray]:
    numbers, events = folder.array(NUMBERS), graph.events
    nodes = shard.start + np.flatnonzero(numbers[shard.start : shard.stop] >= 0)
    ptr, at = positions(events.log("ptr"), nodes)
    owners, others = np.arange(len(nodes)).repeat(np.diff(ptr)), events.log("others")[at]
    kept = (events.log("times")[at] < time) & (others != nodes[owners])
    kept &= numbers[others] >= 0
    pairs = np.unique(owners[kept] << 32 | numbers[others[kept]])
    return features(nodes) | {
        "indices": pairs.astype(np.int32),
        f"{SCRATCH}/ptr": np.bincount(pairs >> 32, minlength=len(nodes)),
        "hashes": graph.folder.array("hashes")[nodes],
    }


def _describe(graph: Graph, folder: Folder) -> Facts:
    if graph.facts.database:
        changes = {"columns": [PAST], "sparse": False, "database": None}
        graph = Graph(graph.folder, graph.facts.model_copy(update=changes))
    facts = describe_part(graph, folder.array(NUMBERS), folder)
    facts["digests"]["ids"] = digest(folder.array("hashes"))
    return facts | {"events": None, "directed": False, "edge_types": [], "relations": []}


def stack(
    kind: str,
    parts: list[tuple[Folder, Folder] | None],
    num_nodes: int,
    executor: Executor,
    folder: Folder,
) -> None:
    """`parts` are each snapshot with its artifact of that kind, or None where there is none."""
    blocks = [(x.start + at * num_nodes, x) for at in range(len(parts)) for x in shards(num_nodes)]
    every = [range(start, start + len(x)) for start, x in blocks]
    fill(executor, "preprocess", kind, partial(_block, kind, parts, num_nodes), every, folder)


def _block(
    kind: str, parts: list[tuple[Folder, Folder] | None], num_nodes: int, rows: range
) -> dict[str, ndarray]:
    (at, first), found = divmod(rows.start, num_nodes), {}
    for name, absent in STACKED.get(kind, {"values": 0}).items():
        like = next(filter(None, parts))[1].array(name)
        found[name] = values = np.full((len(rows), *like.shape[1:]), absent, like.dtype)
        if part := parts[at]:
            numbers = part[0].array(NUMBERS)
            own = numbers[first : first + len(rows)]
            given = part[1].array(name)[own[own >= 0]]
            if name == "samples":
                given = np.where(given >= 0, np.flatnonzero(numbers >= 0)[given], -1)
            values[own >= 0] = given
    return found
