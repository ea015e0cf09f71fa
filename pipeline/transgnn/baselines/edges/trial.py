"""Try on validation whether the nodes' features tell their links better than the edges do."""

import numpy as np
from numpy import ndarray

from transgnn.baselines.labels.excerpt import Excerpt, Matrix, excerpt, most_nodes
from transgnn.config.spec import RunSpec
from transgnn.graph.features import WIDE
from transgnn.graph.split import Split
from transgnn.graph.store import Graph
from transgnn.kernels.rows import unit_rows
from transgnn.preprocess.structural import WIDTH
from transgnn.storage.artifact import Facts
from transgnn.tasks.link import link_metrics, link_pairs

MIN_EDGES, MAX_EDGES, NEGATIVES = 20, 2000, 3
# Smoothed, any features say as much as random ones. This is how much more ROC AUC they must give.
MARGIN = 0.01


def try_features(spec: RunSpec, graph: Graph) -> Facts:
    """Rank edges by the cosine of smoothed features, and by that of smoothed random numbers."""
    most = most_nodes(graph, WIDTH // 8, spec.memory)
    count = MAX_EDGES if most is None else min(MAX_EDGES, most // (2 + NEGATIVES))
    pairs = link_pairs(graph.by_rows, Split.VAL, count)[:, : 2 + NEGATIVES]
    if len(pairs) < MIN_EDGES:
        return {"suffice": graph.facts.num_features >= WIDE}
    part, random = excerpt(graph, None if most is None else pairs), np.random.default_rng(0)
    x: Matrix = part.x
    if x.shape[1] > WIDTH:
        x = x @ random.standard_normal((x.shape[1], WIDTH), np.float32)
    x = x if isinstance(x, ndarray) else x.toarray()
    noise = random.standard_normal((len(part.nodes), WIDTH), np.float32)
    ours, theirs = (_roc_auc(part, rows, part.places(pairs)) for rows in (x - x.mean(0), noise))
    return {"suffice": ours > theirs + MARGIN, "features": ours, "structure": theirs}


def _roc_auc(part: Excerpt, x: ndarray, pairs: ndarray) -> float:
    for _ in range(3):
        x = unit_rows(x) + part.mean @ unit_rows(x) * 3
    x = unit_rows(x)[pairs]
    return link_metrics(np.einsum("pd,pcd->pc", x[:, 0], x[:, 1:]), 1)["roc_auc"]
