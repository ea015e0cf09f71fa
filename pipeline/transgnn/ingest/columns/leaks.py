"""Find columns that give the label away."""

import numpy as np

from transgnn.graph.events import EventFacts
from transgnn.graph.features import SparseFeatures
from transgnn.graph.split import Split, is_labelled
from transgnn.graph.store import Graph, GraphFacts
from transgnn.ingest.columns.choice import transform_class
from transgnn.ingest.columns.dense import spans

MAX_VALUES = 2**23  # of the features that are read
MIN_NODES, MAX_NODES = 20, 20_000
MAX_LOOKED_AT, RUN = 2**20, 64  # nodes of a type whose labels are read, and those in a row
SURE = 0.97  # of the agreement that chance leaves to be gained


def leaking_columns(graph: Graph) -> list[str]:
    """Return the columns from which alone the label follows."""
    graph = graph.by_rows
    facts: GraphFacts | EventFacts = graph.facts
    features, given = graph.features, graph.labels
    if not (events := graph.facts.events):
        nodes = _labelled(graph)
    elif events.ends == 2 and events.columns and events.labels:
        facts, features, given = events, graph.events.features, graph.events.of_examples("labels")
        nodes = graph.events.examples(Split.TRAIN).items
    else:
        return []
    count = (
        MAX_NODES
        if facts.sparse
        else np.clip(MAX_VALUES // max(facts.num_features, 1), 200, MAX_NODES)
    )
    nodes = np.random.default_rng(0).permutation(nodes)[:count]
    if len(nodes) < MIN_NODES:
        return []
    x, labels = features[nodes], given[nodes]
    if isinstance(x, SparseFeatures):
        from scipy import sparse

        x = sparse.csr_array((x.values, x.indices, x.ptr), shape=x.shape).tocsc()
    classes = np.unique(labels, axis=0, return_inverse=True)[1].reshape(-1)
    found = []
    for column, place in zip(facts.columns, spans(facts.columns), strict=True):
        kind = transform_class(column.kind)
        if kind.is_one_hot:
            keys = x[:, place] @ np.arange(1.0, column.width + 1)
            named = keys <= len(column.values)  # rare values and empty cells tell nothing
            leaks = _decides(keys[named], classes[named], len(nodes), exact=True)
        elif kind.is_ordered:
            keys = x[:, place.start : place.start + 1] @ np.ones(1)
            leaks = _decides(keys, classes, len(nodes), exact=False)
            if labels.dtype.kind == "f" and labels.ndim == 1 and np.ptp(keys) and np.ptp(labels):
                leaks |= abs(rank_correlation(keys, labels)) > 0.99
        else:
            continue
        found += [column.name] * bool(leaks)
    return list(dict.fromkeys(found))


def _labelled(graph: Graph) -> np.ndarray:
    """Return the labelled nodes, or in a large graph those among a sample."""
    facts, found = graph.facts, []
    names = facts.labelled_types or facts.node_types
    typed = [x for name, x in zip(facts.node_types, facts.spans, strict=False) if name in names]
    for nodes in typed or facts.spans:
        starts = np.arange(nodes.start, nodes.stop, RUN)
        starts = np.sort(np.random.default_rng(0).permutation(starts)[: MAX_LOOKED_AT // RUN])
        for some in np.array_split(starts, len(starts) * RUN // 2**14 + 1):
            rows = (some[:, None] + np.arange(RUN)).reshape(-1)
            rows = rows[rows < nodes.stop]
            found.append(rows[is_labelled(graph.labels[rows])])
    return np.concatenate(found)


def rank_correlation(one: np.ndarray, other: np.ndarray) -> float:
    """Return Spearman's coefficient. `scipy.stats` takes half a second to import."""

    def ranks(values: np.ndarray) -> np.ndarray:
        _, places, ties = np.unique(values, return_inverse=True, return_counts=True)
        return (ties.cumsum() - ties / 2)[places]

    return float(np.corrcoef(ranks(one), ranks(other))[0, 1])


def _decides(keys: np.ndarray, classes: np.ndarray, total: int, exact: bool) -> bool:
    """Tell whether nodes with equal keys, or unless `exact` the nearest ones, share their class."""
    order = np.argsort(keys, kind="stable")
    pairs = np.diff(keys[order]) == 0 if exact else slice(None)
    agree = (np.diff(classes[order]) == 0)[pairs]
    if len(agree) < total / 3:
        return False
    chance = np.square(np.bincount(classes) / len(classes)).sum()
    # Lined up perfectly, the classes still change once each.
    changes = 0 if exact else min(len(np.unique(classes)) - 1, len(agree) // 4)
    return chance < 0.99 and (agree.sum() + changes) / len(agree) >= chance + SURE * (1 - chance)
