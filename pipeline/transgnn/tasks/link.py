"""Score held-out edges against pairs that no edge joins."""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from transgnn.execution.shards import ranges
from transgnn.graph.split import Split
from transgnn.graph.store import Graph
from transgnn.kernels.negatives import common_neighbours, sample_negatives
from transgnn.kernels.ranking import States
from transgnn.tasks.edges import EdgeTask, at_most
from transgnn.tasks.metrics import ranking_scores

NEGATIVES = 100  # for each edge: other targets of that type for its source
MAX_EDGES, QUICK_EDGES = 2**18, 2**14
CHUNK = 2**14


class Link(EdgeTask):
    monitor, baseline = "roc_auc", "common_neighbours"

    _kept: tuple[object, Tensor] | None = None

    def rank(
        self, graph: Graph, part: Split, embeddings: Tensor | None, quick: bool = False
    ) -> dict[str, float]:
        # Every epoch asks for the same pairs, so they stay on the device.
        device = torch.device("cpu") if embeddings is None else embeddings.device
        if self._kept is None or self._kept[0] != (graph, part, quick, device):
            pairs = link_pairs(graph, part, QUICK_EDGES if quick else MAX_EDGES)
            self._kept = (graph, part, quick, device), torch.from_numpy(pairs).to(device)
        sources, candidates = self._kept[1][:, 0], self._kept[1][:, 1:]
        if not len(sources):
            return {}
        if embeddings is None:
            edges = (graph.outgoing, graph.incoming)
            scores = common_neighbours(*edges, sources.numpy(), candidates.numpy())
        else:
            scores = self.scores(graph, embeddings, self._kept[1])
        return link_metrics(scores, self.settings.k)

    def scores(self, graph: Graph, embeddings: Tensor, pairs: Tensor) -> ndarray:
        """Take rows of `link_pairs`."""
        states = States(embeddings)
        found = [states.cosines(some[:, 0], some[:, 1:]).cpu() for some in pairs.split(CHUNK)]
        return torch.cat(found).numpy()


def link_pairs(graph: Graph, part: Split, most: int) -> ndarray:
    """Return a row for each edge that has negatives: its source, its target, and those."""
    edges, known = at_most(most, graph.held_out(part)), graph.with_all_edges().outgoing
    random, found = np.random.default_rng(part), [np.empty((0, 2 + NEGATIVES), np.int32)]
    spans = np.array([(span.start, span.stop) for span in graph.facts.spans])
    for chunk in ranges(range(len(edges)), CHUNK):
        sources, targets = edges[chunk].T
        chances = random.random((len(chunk), NEGATIVES))
        negatives = sample_negatives(known, sources, chances, spans[graph.facts.types_of(targets)])
        found.append(np.column_stack([sources, targets, negatives])[negatives[:, 0] >= 0])
    return np.concatenate(found)


def link_metrics(scores: ndarray, k: int) -> dict[str, float]:
    """Each row of `scores` is an edge's, then its negatives'. Ties count as in a random order."""
    own, others = scores[:, :1], scores[:, 1:]
    better, places = (others > own).sum(1), 1 + (others == own).sum(1)
    harmonic = np.concatenate([[0], (1 / np.arange(1, scores.shape[1] + 1)).cumsum()])
    is_edge = np.broadcast_to(np.arange(scores.shape[1]) == 0, scores.shape)
    found = ranking_scores(scores, is_edge)
    found["mrr"] = ((harmonic[better + places] - harmonic[better]) / places).mean()
    found |= {
        f"hits@{top}": ((top - better) / places).clip(0, 1).mean() for top in sorted({1, 10, k})
    }
    return {name: float(value) for name, value in found.items()}
