"""How alike the labels at the two ends of an edge are."""

import numpy as np

from transgnn.graph.features import positions
from transgnn.graph.split import is_labelled
from transgnn.graph.store import Graph

MAX_VALUES = 2**24  # label values compared; a graph with more is measured on random edges
MIN_EDGES = 20  # both directions counted; fewer say nothing


def homophily(graph: Graph) -> float | None:
    """Return the `agreement` of the edges' ends."""
    edges, labels = graph.by_rows.incoming, graph.by_rows.labels
    count = _most_edges(labels)
    if len(edges.indices) <= count:
        chosen = np.arange(len(edges.indices))
    else:
        chosen = np.sort(np.random.default_rng(0).integers(len(edges.indices), size=count))
    one = labels[edges.ptr.searchsorted(chosen, "right") - 1]
    return agreement(one, labels[edges.indices[chosen]])


def agreement(one: np.ndarray, other: np.ndarray) -> float | None:
    """Compare pairs of labels, if any pair has both.

    For classes it is the share of equal ones, for several classes their Jaccard similarity, and
    for numbers their correlation.
    """
    both = is_labelled(one) & is_labelled(other)
    one, other = one[both], other[both]
    if not len(one):
        return None
    if one.ndim == 2:
        either = (one | other).sum(1)
        return float(np.where(either, (one & other).sum(1) / np.maximum(either, 1), 1).mean())
    if one.dtype.kind == "f":
        return float(np.corrcoef(one, other)[0, 1]) if one.std() and other.std() else None
    return float((one == other).mean())


def adjusted_homophily(graph: Graph, nodes: np.ndarray) -> float | None:
    """Return the agreement of labels among `nodes` alone: 0 by chance, and 1 at most.

    It is 1 less the labels' squared distance over an edge, as a share of that between random ends.
    For classes, that is the measure of Platonov et al. 2023, which compares between graphs.
    """
    edges, labels = graph.by_rows.incoming, graph.by_rows.labels
    room = _most_edges(labels)
    some = np.random.default_rng(0).permutation(nodes)
    degrees = edges.ptr[some + 1] - edges.ptr[some]
    some = some[degrees.cumsum() - degrees < room]
    ptr, at = positions(edges.ptr, some)
    sources = edges.indices[at[:room]]
    inside = np.isin(sources, nodes)
    if inside.sum() < MIN_EDGES:
        return None
    one, other = labels[some.repeat(np.diff(ptr))[:room][inside]], labels[sources[inside]]
    both = np.concatenate([one, other])
    if one.ndim == 1 and one.dtype.kind != "f":
        apart, by_chance = (one != other).mean(), 1 - np.square(np.bincount(both) / len(both)).sum()
    else:
        apart, by_chance = np.square(one - other.astype(float)).mean(), 2 * both.var(0).mean()
    return float(1 - apart / by_chance) if by_chance > 0 else None


def _most_edges(labels: np.ndarray) -> int:
    return MAX_VALUES // max(labels[0].size, 16)
