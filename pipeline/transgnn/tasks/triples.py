"""Held-out edges with their types, ranked among all targets that are not right as well."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy import ndarray
from scipy import sparse

from transgnn.execution.shards import ranges
from transgnn.graph.features import positions
from transgnn.graph.split import Split
from transgnn.graph.store import Graph
from transgnn.kernels.bisect import first_from
from transgnn.tasks.edges import at_most

# Takes [n, 3] sources, targets and types, and some nodes; returns the scores of those as targets.
Scorer = Callable[[ndarray, range], ndarray]
MIN_RANKED, TRIPLES_AT_ONCE, NODES_AT_ONCE = 256, 256, 2**14


class Triples:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.whole = graph, Graph(graph.folder, graph.facts).with_all_edges()
        sets = graph.facts.relations or [[0]]
        self._ptr, self._members = np.cumsum([0, *map(len, sets)]), np.concatenate(sets)

    def types(self, sources: ndarray, targets: ndarray) -> tuple[ndarray, ndarray]:
        """Return each type of any edge between a pair, with the pair's place."""
        edges, sets = self.whole.incoming, self.whole.edge_values("relations")
        starts, stops = edges.bounds(targets)
        at = first_from(edges.indices, starts, stops, sources.astype(np.int32))
        pairs = np.flatnonzero(
            (at < stops) & (edges.indices[at.clip(max=len(edges.indices) - 1)] == sources)
        )
        ptr, places = positions(
            self._ptr, np.zeros_like(pairs) if sets is None else sets[at[pairs]]
        )
        return self._members[places], pairs.repeat(np.diff(ptr))

    def one_type(self, pairs: ndarray) -> ndarray:
        """Return one for each edge."""
        types, places = self.types(pairs[:, 0], pairs[:, 1])
        counts = np.bincount(places, minlength=len(pairs))
        return types[counts.cumsum() - 1 - np.arange(len(pairs)) % counts]

    def are_true(self, triples: ndarray) -> ndarray:
        types, places = self.types(triples[:, 0], triples[:, 1])
        return np.bincount(places[types == triples[places, 2]], minlength=len(triples)) > 0

    def held_out(self, part: Split, pairs: int) -> ndarray:
        """Return as many as can be ranked with so many `pairs` scored."""
        edges = at_most(max(pairs // self.graph.num_nodes, MIN_RANKED), self.graph.held_out(part))
        types, places = self.types(edges[:, 0], edges[:, 1])
        return np.column_stack([edges[places], types])

    def filtered(self, triples: ndarray, scorer: Scorer) -> dict[str, float]:
        """Ties count as the middle of their ranks."""
        facts, ranks = self.graph.facts, []
        for kind, span in enumerate(facts.spans):
            own = triples[facts.types_of(triples[:, 1]) == kind]
            chunks = ranges(range(len(own)), TRIPLES_AT_ONCE)
            ranks += [self._ranks(own[chunk], span, scorer) for chunk in chunks]
        if not ranks:
            return {}
        found = np.concatenate(ranks)
        hits = {f"filtered_hits@{k}": float((found <= k).mean()) for k in (1, 10)}
        return {"filtered_mrr": float((1 / found).mean())} | hits

    def _ranks(self, triples: ndarray, span: range, scorer: Scorer) -> ndarray:
        (sources, targets, types), rows = triples.T, np.arange(len(triples))
        known = self.whole.outgoing.rows(sources)
        owners = rows.repeat(known.degree())
        is_right = self.are_true(np.column_stack([sources[owners], known.indices, types[owners]]))
        owners, others = (
            np.append(owners[is_right], rows),
            np.append(known.indices[is_right], sources),
        )
        parts = ranges(span, NODES_AT_ONCE)
        own, ranks = np.zeros((len(triples), 1), np.float32), np.ones(len(triples))
        for nodes in parts:  # from the same products as the others', so that ties are seen
            if len(here := np.flatnonzero((targets >= nodes.start) & (targets < nodes.stop))):
                own[here, 0] = (scores := scorer(triples, nodes))[here, targets[here] - nodes.start]
        for nodes in parts:
            scores = scorer(triples, nodes) if parts[1:] else scores
            here = np.flatnonzero((others >= nodes.start) & (others < nodes.stop))
            scores[owners[here], others[here] - nodes.start] = -np.inf
            ranks += (scores > own).sum(1) + (scores == own).sum(1) / 2
        return ranks

    def popularity(self, triples: ndarray, nodes: range) -> ndarray:
        """A `Scorer`: how many training edges of the type each node receives."""
        counts = self._received[triples[:, 2]][:, nodes.start : nodes.stop]
        return counts.toarray()

    @cached_property
    def _received(self) -> sparse.csr_array:
        graph = Graph(self.graph.folder, self.graph.facts)
        targets, sets = (
            np.arange(graph.num_nodes).repeat(graph.incoming.degree()),
            graph.edge_values("relations"),
        )
        ptr, places = positions(self._ptr, np.zeros_like(targets) if sets is None else sets)
        pairs = self._members[places], targets.repeat(np.diff(ptr))
        shape = max(len(graph.facts.edge_types), 1), graph.num_nodes
        return sparse.csr_array((np.ones(len(places), np.float32), pairs), shape)
