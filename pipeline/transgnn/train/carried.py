"""Carry a trained model over to another graph: to apply it there, or to train on from it."""

import shutil
from functools import partial

import numpy as np

from transgnn.execution.executor import Executor
from transgnn.graph.store import Graph
from transgnn.models.learner import IDS, WEIGHTS
from transgnn.preprocess.smoothing import neighbour_sum
from transgnn.preprocess.space import chunks
from transgnn.progress import warn
from transgnn.storage.artifact import Artifact, Facts, build
from transgnn.storage.folder import Folder
from transgnn.train.history import HISTORY

ROUNDS = 3  # how far a new node may be from a known one, and still be filled in


def carried_model(model: Artifact, graph: Graph, root: Folder, executor: Executor) -> Artifact:
    def make(folder: Folder) -> Facts:
        return executor.call("export", partial(_carry, model, graph, folder))

    carried = build(root, "model", {"from": model.fingerprint, "graph": graph.facts.digests}, make)
    if unseen := carried.facts["unseen_nodes"]:
        warn(
            f"the model has no id embedding for {unseen:,} of {graph.num_nodes:,} nodes, which it "
            "has never seen. Each gets the mean of its neighbours'."
        )
    return carried


def _carry(model: Artifact, graph: Graph, folder: Folder) -> Facts:
    for name in (WEIGHTS, HISTORY):
        with folder.writing(name) as path:
            shutil.copyfile(model.folder.local(name), path)
    kept = {name: model.facts[name] for name in ("epochs", "best_epoch", "graph")}
    has_ids = model.folder.exists(f"{IDS}.npy")
    return kept | {"unseen_nodes": _carry_ids(model.folder, graph, folder) if has_ids else 0}


def _carry_ids(source: Folder, graph: Graph, folder: Folder) -> int:
    """Match nodes by the hashes of their types and ids. Return how many have no match."""
    old, theirs, ours = source.array(IDS), source.array("hashes"), graph.folder.array("hashes")
    order = theirs.argsort()
    rows = order[np.searchsorted(theirs, ours, sorter=order).clip(max=len(order) - 1)]
    is_known = theirs[rows] == ours
    folder.save("hashes", ours)
    with folder.creating(IDS, (graph.num_nodes, old.shape[1]), np.float32) as ids:
        for nodes in chunks(range(graph.num_nodes), old.shape[1]):
            ids[nodes[is_known[nodes]]] = old[rows[nodes[is_known[nodes]]]]
        has_row = is_known.astype(np.float32)[:, None]
        sides = (graph.incoming, graph.outgoing)[: 1 + graph.facts.directed]
        for _ in range(ROUNDS):
            new = np.flatnonzero(has_row == 0)
            counts = np.sum([neighbour_sum(side, has_row, new) for side in sides], axis=0)
            new, counts = new[counts[:, 0] > 0], counts[counts[:, 0] > 0]
            total = np.sum([neighbour_sum(side, ids, new) for side in sides], axis=0)
            # The last number, a sum of squared gradients, stays 0: these have yet to learn.
            ids[new, :-1], has_row[new] = (total / counts)[:, :-1], 1
    return int((~is_known).sum())
