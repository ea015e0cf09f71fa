"""Find the columns of a labelled table, its own or borrowed, that predict the label too well."""

import numpy as np
from numpy import ndarray

from transgnn.graph.columns import EMPTY, FeatureColumn, starts_of
from transgnn.graph.features import taken
from transgnn.graph.split import Split
from transgnn.graph.store import Graph
from transgnn.ingest.columns.choice import transform_class

MIN_ROWS, MAX_ROWS, MAX_VALUES = 40, 20_000, 2**24
BINS = 16
# Of the labels' variance. What never changes can say little of what differs from time to time.
SURE, SURE_AT_TIMES = 0.9, 0.4


def leak_warnings(graph: Graph, seed: int, has_own_times: bool) -> list[str]:
    """With `has_own_times`, a row is asked about at other times than its own."""
    facts, examples = graph.facts, graph.examples(Split.TRAIN, seed)
    assert facts.database
    examples = examples[np.sort(np.random.default_rng(0).permutation(len(examples))[:MAX_ROWS])]
    if len(examples) < MIN_ROWS:
        return []
    nodes, times = examples.items, None
    if facts.events:
        nodes, times = (graph.events.of_examples(x)[examples.items] for x in ("ends", "times"))
        times = times * (facts.events.past.seconds or np.nan)
    nodes, labels, found = nodes.reshape(-1), _as_numbers(examples.labels), dict[str, str]()
    tables = {facts.database.tables[at].name: at for at in np.unique(facts.types_of(nodes))}
    for start, column in starts_of(facts.columns).items():
        if column.node_type not in tables:
            continue
        keys = _keys(graph, nodes, start, column, times if has_own_times else None)
        share = max((explained(x, labels, nodes % 2 == 0) for x in keys), default=0.0)
        if share >= (SURE_AT_TIMES if has_own_times else SURE):
            table = facts.database.tables[tables[column.node_type]]
            source = table.borrowed.get(column.name, table.name)
            place = f'column "{column.name}" of "{table.name}"'
            cure = f"set data.tables.{source}.kinds.{column.name}=skip"
            if column.name in table.borrowed:
                place = f'table "{source}", through "{column.name}",'
                cure = f"set data.tables.{source}.time, or leave it out"
            found.setdefault(
                source if column.name in table.borrowed else column.name,
                f"{place} explains {share:.0%} of the label alone, and may leak it. Unless it is "
                f"known before the label, {cure}.",
            )
    return list(found.values())


def _as_numbers(labels: ndarray) -> ndarray:
    """Return [rows, columns]: flags for the commonest classes, or ranks."""
    table = np.nan_to_num(labels.reshape(len(labels), -1))
    if labels.dtype.kind == "f":
        return np.column_stack([np.searchsorted(np.sort(x), x) for x in table.T]).astype(float)
    if labels.ndim == 2:
        return table[:, :256].astype(float)
    return (table == np.argsort(-np.bincount(labels))[:256]).astype(float)


def _keys(
    graph: Graph, nodes: ndarray, start: int, column: FeatureColumn, times: ndarray | None
) -> list[ndarray]:
    """Return ways to group the examples by it. A date is also set against the example's time."""
    kind, features = transform_class(column.kind), graph.by_rows.features
    if kind.is_one_hot:
        own, step = start + np.arange(column.width), max(MAX_VALUES // column.width, 1)
        parts = (nodes[at : at + step] for at in range(0, len(nodes), step))
        return [np.concatenate([taken(features, x, own).argmax(1) for x in parts])]
    if not (kind.is_ordered or column.kind == EMPTY):
        return []
    found = [values := taken(features, nodes, np.array([start]))[:, 0]]
    if column.kind == "date" and times is not None and np.isfinite(times).all():
        found.append(column.given(values) - times)
    edges = [np.unique(np.quantile(x, np.linspace(0, 1, BINS + 1), method="lower")) for x in found]
    # A value that many rows share is a group of its own.
    return [
        np.searchsorted(own, x) + np.searchsorted(own, x, "right")
        for x, own in zip(found, edges, strict=True)
    ]


def explained(keys: ndarray, labels: ndarray, is_first: ndarray) -> float:
    """Return the share of the variance that a group's mean in one half explains in the other."""
    errors, mean = 0.0, labels.mean(0)
    for fitted in (is_first, ~is_first):
        sums = np.zeros((keys.max() + 1, labels.shape[1]))
        np.add.at(sums, keys[fitted], labels[fitted])
        counts = np.bincount(keys[fitted], minlength=len(sums))[:, None]
        guesses = (sums + 0.1 * mean) / (counts + 0.1)
        errors += np.square(labels[~fitted] - guesses[keys[~fitted]]).sum()
    total = np.square(labels - mean).sum()
    return float(1 - errors / total) if total else 0.0
