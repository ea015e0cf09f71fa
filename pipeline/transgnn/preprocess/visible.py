"""The graph that inductive training sees: the store without validation and test nodes."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy import ndarray

from transgnn.execution.executor import Executor
from transgnn.execution.shards import fill
from transgnn.graph.features import SparseFeatures, positions
from transgnn.graph.split import Split
from transgnn.graph.store import Graph, digest
from transgnn.storage.artifact import SCRATCH, Facts
from transgnn.storage.folder import Folder

SUMS = ("ptr", "out_ptr", "feature_ptr", "weight_sums")
ARRAYS = (
    *("labels", "indices", "out_indices", "relations"),
    *("features", "feature_indices", "feature_values"),
    *(f"{SCRATCH}/{name}" for name in SUMS),
)


def make_visible(graph: Graph, seed: int, executor: Executor, folder: Folder) -> Facts:
    scratch = folder / SCRATCH
    executor.call("preprocess", partial(_number, graph, seed, folder))
    work = partial(_shard, graph, scratch)
    fill(executor, "preprocess", "visible graph", work, graph.num_nodes, folder, ARRAYS)
    return executor.call("preprocess", partial(_describe, graph, folder))


def _number(graph: Graph, seed: int, folder: Folder) -> None:
    split = graph.split(seed)
    visible = (split != Split.VAL) & (split != Split.TEST)
    (folder / SCRATCH).save("number", np.where(visible, visible.cumsum() - 1, -1).astype(np.int32))
    folder.save("split", split[visible])
    with folder.writing("ids.parquet") as path:
        pq.write_table(pa.table({"id": graph.ids().filter(visible)}), path)


def _shard(graph: Graph, scratch: Folder, shard: range) -> dict[str, ndarray]:
    """Return the shard's rows. Lengths and weights stand in for their sums until it is joined."""
    number = scratch.array("number")
    nodes = shard.start + np.flatnonzero(number[shard.start : shard.stop] >= 0)
    arrays = {"labels": graph.labels[nodes]}
    sides = (("", graph.incoming), ("out_", graph.outgoing))[: 1 + graph.facts.directed]
    for prefix, edges in sides:
        ptr, at = positions(edges.ptr, nodes)
        neighbours = number[edges.indices[at]]
        arrays[f"{prefix}indices"] = neighbours[neighbours >= 0]
        kept = np.concatenate([[0], (neighbours >= 0).cumsum()])
        arrays[f"{SCRATCH}/{prefix}ptr"] = np.diff(kept[ptr])
        at = at[neighbours >= 0]
        if not prefix and (relations := graph.edge_values("relations")) is not None:
            arrays["relations"] = relations[at]
        if not prefix and (sums := graph.edge_values("weight_sums")) is not None:
            arrays[f"{SCRATCH}/weight_sums"] = sums[at + 1] - sums[at]
    return arrays | feature_rows(graph, nodes)


def feature_rows(graph: Graph, nodes: ndarray) -> dict[str, ndarray]:
    if not isinstance(x := graph.features[nodes], SparseFeatures):
        return {"features": x}
    lengths = {f"{SCRATCH}/feature_ptr": np.diff(x.ptr)}
    return lengths | {"feature_indices": x.indices, "feature_values": x.values}


def _describe(graph: Graph, folder: Folder) -> Facts:
    facts = describe_part(graph, (folder / SCRATCH).array("number"), folder)
    facts["digests"]["labels"] = digest(folder.array("labels"), folder.array("split"))
    return facts


def describe_part(graph: Graph, number: ndarray, folder: Folder) -> Facts:
    """Finish the store of the nodes whose `number` is not -1, and return its facts."""
    scratch, facts = folder / SCRATCH, graph.facts
    for name in SUMS:
        if scratch.has_array(name):
            folder.save(name, np.concatenate([[0], scratch.array(name).cumsum()]))
    visible = Graph(folder, facts)
    edges, x = visible.incoming, visible.features
    features = (x.ptr, x.indices, x.values) if isinstance(x, SparseFeatures) else (x,)
    digests = {"edges": digest(edges.ptr, edges.indices), "features": digest(*features)}
    sizes = (int((number[span.start : span.stop] >= 0).sum()) for span in facts.spans)
    counts: Facts = {"num_nodes": edges.num_nodes, "num_edges": len(edges.indices)}
    counts["node_types"] = dict(zip(facts.node_types, sizes, strict=False))
    return facts.model_dump() | counts | {"digests": digests}
