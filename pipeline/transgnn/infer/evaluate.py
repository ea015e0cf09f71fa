"""Score exact embeddings against the held-out labels."""

import numpy as np
import torch

from transgnn.execution.shards import ranges
from transgnn.graph.split import Split, is_labelled, labelled_nodes
from transgnn.graph.store import Graph
from transgnn.models.learner import SavedModel
from transgnn.storage.folder import Folder

CHUNK = 2**16
HOMOPHILY_EDGES = 2**20  # a graph with more is measured on a random choice of them


def scores(model: SavedModel, outputs: Folder) -> dict[str, dict[str, float]]:
    graph, learner, embeddings = model.prepared.graph, model.load(), outputs.array("x")
    split, found = graph.split(model.config.seed), {}
    for part in (Split.VAL, Split.TEST):
        nodes = labelled_nodes(graph.labels, split, part)
        chunks = [learner.outputs(embeddings[nodes[at]]) for at in ranges(range(len(nodes)), CHUNK)]
        metrics = learner.task.metrics(torch.cat(chunks), graph.labels[nodes]) if chunks else {}
        found[part.name.lower()] = metrics
    return found


def homophily(graph: Graph) -> float | None:
    """Return how alike the labels at an edge's ends are, over edges with both ends labelled.

    For classes it is the share of equal ones, for several classes their Jaccard similarity, and
    for numbers their correlation.
    """
    edges, labels = graph.incoming, graph.labels
    count = max(HOMOPHILY_EDGES * 16 // max(labels[0].size, 16), 1)
    if len(edges.indices) <= count:
        chosen = np.arange(len(edges.indices))
    else:
        chosen = np.sort(np.random.default_rng(0).integers(len(edges.indices), size=count))
    one = labels[np.searchsorted(edges.ptr, chosen, "right") - 1]
    other = labels[edges.indices[chosen]]
    both = is_labelled(one) & is_labelled(other)
    one, other = one[both], other[both]
    if not len(one):
        return None
    if labels.ndim == 2:
        either = (one | other).sum(1)
        return float(np.where(either, (one & other).sum(1) / np.maximum(either, 1), 1).mean())
    if labels.dtype.kind == "f":
        return float(np.corrcoef(one, other)[0, 1]) if one.std() and other.std() else None
    return float((one == other).mean())
