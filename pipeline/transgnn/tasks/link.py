"""Score held-out edges against pairs that no edge joins."""

import numpy as np
from numpy import ndarray

from transgnn.execution.shards import ranges
from transgnn.graph.split import Split
from transgnn.graph.store import Graph
from transgnn.kernels.strangers import common_neighbours, draw_strangers
from transgnn.preprocess.rescore import table_products
from transgnn.preprocess.space import unit_rows
from transgnn.tasks.edges import EdgeTask, at_most
from transgnn.tasks.metrics import roc_auc

NEGATIVES = 100  # for each edge: other targets of that type for its source
MAX_EDGES, QUICK_EDGES = 2**18, 2**14
CHUNK = 2**14


class Link(EdgeTask):
    monitor, baseline = "roc_auc", "common_neighbours"

    def rank(
        self, graph: Graph, part: Split, embeddings: ndarray | None, quick: bool = False
    ) -> dict[str, float]:
        edges = at_most(QUICK_EDGES if quick else MAX_EDGES, graph.held_out(part))
        known, random, found = graph.with_all_edges().outgoing, np.random.default_rng(part), []
        spans = np.array([(span.start, span.stop) for span in graph.facts.spans])
        for chunk in ranges(range(len(edges)), CHUNK):
            sources, targets = edges[chunk].T
            chances = random.random((len(chunk), NEGATIVES))
            strangers = draw_strangers(
                known, sources, chances, spans[graph.facts.types_of(targets)]
            )
            candidates = np.column_stack([targets, strangers])
            if embeddings is None:
                scores = common_neighbours(graph.outgoing, graph.incoming, sources, candidates)
            else:
                scores = table_products(
                    unit_rows(embeddings[sources]), embeddings, candidates, True
                )
            found.append(scores[strangers[:, 0] >= 0])
        return link_metrics(np.concatenate(found), self.settings.k) if sum(map(len, found)) else {}


def link_metrics(scores: ndarray, k: int) -> dict[str, float]:
    """Each row of `scores` is an edge's, then its negatives'. Ties count as in a random order."""
    own, others = scores[:, :1], scores[:, 1:]
    better, places = (others > own).sum(1), 1 + (others == own).sum(1)
    harmonic = np.concatenate([[0], (1 / np.arange(1, scores.shape[1] + 1)).cumsum()])
    is_edge = np.broadcast_to(np.arange(scores.shape[1]) == 0, scores.shape)
    found = {
        "roc_auc": roc_auc(scores, is_edge),
        "mrr": ((harmonic[better + places] - harmonic[better]) / places).mean(),
    }
    found |= {
        f"hits@{top}": ((top - better) / places).clip(0, 1).mean() for top in sorted({1, 10, k})
    }
    return {name: float(value) for name, value in found.items() if value is not None}
