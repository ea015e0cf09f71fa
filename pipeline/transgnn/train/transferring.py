"""Copy a model's files for another graph, and match its id embeddings to that graph's nodes."""

import shutil

import numpy as np
from safetensors.torch import load_file

from transgnn.graph.store import Graph
from transgnn.kernels.rows import chunks
from transgnn.kernels.smoothing import neighbour_sum
from transgnn.models.model import COMMUNITY, COMMUNITY_HASHES, IDS, WEIGHTS
from transgnn.preprocess.known import KEPT
from transgnn.storage.artifact import Artifact, Facts
from transgnn.storage.folder import Folder
from transgnn.train.checkpoint import write_weights
from transgnn.train.history import HISTORY
from transgnn.train.stage import CODE

ROUNDS = 3  # how far a new node may be from a known one, and still be filled in
MIN_LIKENESS = 0.2  # of the community encoding, for the bypass to be of use
COMPARED = 2**16  # nodes
COPIED: tuple[str, ...] = (WEIGHTS, HISTORY, CODE, f"{COMMUNITY}.npy", f"{COMMUNITY_HASHES}.npy")
COPIED += tuple(f"{name}.npy" for name in KEPT)


def transfer(model: Artifact, graph: Graph, community: Artifact | None, folder: Folder) -> Facts:
    for name in filter(model.folder.exists, COPIED):
        with folder.writing(name, model.folder.size(name)) as path:
            shutil.copyfile(model.folder.local(name), path)
    facts = {name: model.facts[name] for name in ("epochs", "best_epoch", "graph")}
    if community and _likeness(model.folder, graph, community.folder) < MIN_LIKENESS:
        weights = load_file(model.folder.local(WEIGHTS))
        weights["encoder.bypass.mix"].zero_()
        write_weights(folder, WEIGHTS, weights)
        facts["other_communities"] = True
    has_ids = model.folder.exists(f"{IDS}.npy")
    return facts | {"unseen_nodes": _transfer_ids(model.folder, graph, folder) if has_ids else 0}


def _match(theirs: np.ndarray, graph: Graph) -> tuple[np.ndarray, np.ndarray]:
    """Return each node's row among the hashes of types and ids, and whether it has one."""
    ours = graph.folder.array("hashes")
    order = theirs.argsort()
    rows = order[np.searchsorted(theirs, ours, sorter=order).clip(max=len(order) - 1)]
    return rows, theirs[rows] == ours


def _likeness(source: Folder, graph: Graph, community: Folder) -> float:
    """Return the correlation of the encoding with the saved one. A new node counts as 0."""
    rows, is_known = _match(source.array(COMMUNITY_HASHES), graph)
    some = np.flatnonzero(is_known)[:: -(-graph.num_nodes // COMPARED)]
    if not len(some):
        return 0.0
    old, new = source.array(COMMUNITY)[rows[some]], community.array("values")[some]
    old, new = old - old.mean(0), new - new.mean(0)
    if not (lengths := np.linalg.norm(old) * np.linalg.norm(new)):
        return float(is_known.mean())
    return float(is_known.mean() * np.vdot(old, new) / lengths)


def _transfer_ids(source: Folder, graph: Graph, folder: Folder) -> int:
    """Return how many nodes have no id embedding in `source`."""
    old, (rows, is_known) = source.array(IDS), _match(source.array("hashes"), graph)
    folder.save("hashes", graph.folder.array("hashes"))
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
