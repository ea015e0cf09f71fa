"""The labels that predictions may read: those of the training nodes.

A model keeps them by their nodes' ids, so that it finds them again in a grown graph.
"""

from functools import partial

import numpy as np
from numpy import ndarray

from transgnn.execution.executor import Executor
from transgnn.execution.shards import fill
from transgnn.graph.split import Split, blanked, is_labelled
from transgnn.graph.store import Graph
from transgnn.storage.artifact import Facts
from transgnn.storage.folder import Folder

KEPT = HASHES, LABELS, WITNESSES = "known_hashes", "known_labels", "known_witnesses"
MAX_WITNESSES = 2**12
MIN_LIKENESS = 0.2  # the share of the witnesses' edges that a graph has, if it is the same one


def make_known(
    graph: Graph, seed: int, kept: Folder | None, executor: Executor, folder: Folder
) -> Facts:
    """Store `labels`, with the graph's own and, for its other nodes, those `kept` by a model."""
    graph = graph.by_rows
    if kept and not executor.call("preprocess", partial(_is_the_same, graph, kept)):
        kept = None
    work = partial(_shard, graph, seed, kept)
    # Each task would have to draw the whole split.
    nodes = graph.num_nodes if graph.folder.has_array("split") else [range(graph.num_nodes)]
    counts = fill(executor, "preprocess", "known labels", work, nodes, folder, ["nodes"])
    return {"count": sum(counts["nodes"])}


def _shard(graph: Graph, seed: int, kept: Folder | None, shard: range) -> dict[str, ndarray]:
    rows = slice(shard.start, shard.stop)
    labels = blanked(graph.labels[rows], graph.split(seed)[rows] != Split.TRAIN)
    if kept:
        at, is_kept = _places(kept.array(HASHES), graph.array("hashes")[rows])
        is_kept &= ~is_labelled(labels)
        labels[is_kept] = kept.array(LABELS)[at[is_kept]]
    return {"labels": labels, "nodes": shard.start + np.flatnonzero(is_labelled(labels))}


def keep_known(graph: Graph, nodes: ndarray, labels: ndarray, folder: Folder) -> None:
    """Save the labels of `nodes`, and an edge of some of them, by which to recognise the graph."""
    every, graph = graph.by_rows.array("hashes"), graph.by_rows
    order = (hashes := every[nodes]).argsort()
    folder.save(HASHES, hashes[order])
    folder.save(LABELS, labels[order])
    some = nodes[order[:MAX_WITNESSES]]
    starts, stops = graph.incoming.bounds(some)
    ends = some[starts < stops], graph.incoming.indices[starts[starts < stops]]
    folder.save(WITNESSES, np.column_stack([every[end] for end in ends]))


def _is_the_same(graph: Graph, kept: Folder) -> bool:
    """Another graph may have the same ids, as where they are just numbers from 0."""
    witnesses, hashes = kept.array(WITNESSES), graph.array("hashes")[:]
    if not len(witnesses):
        return False
    nodes = np.flatnonzero(_places(witnesses[:, 0], hashes)[1])
    edges = graph.incoming.rows(nodes)
    wanted = witnesses[_places(witnesses[:, 0], hashes[nodes])[0], 1]
    found = np.count_nonzero(hashes[edges.indices] == wanted.repeat(edges.degree()))
    return bool(found > MIN_LIKENESS * np.count_nonzero(edges.degree()))


def _places(ordered: ndarray, values: ndarray) -> tuple[ndarray, ndarray]:
    at = np.searchsorted(ordered, values).clip(max=len(ordered) - 1)
    return at, ordered[at] == values
