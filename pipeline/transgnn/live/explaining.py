"""Why a node got its prediction: how far it moves when a column, neighbour or sample is taken away.

Each weight is measured, with the blend, and none is read off the attention.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy import ndarray
from scipy import special

from transgnn.graph.columns import TYPE, FeatureColumn, starts_of
from transgnn.live.answers import Live
from transgnn.live.delta import Delta
from transgnn.live.view import View
from transgnn.tasks.classification import Classification

MOST = 100  # neighbours that are tried
MAX_COLUMNS = 256  # beyond that, those in which the node stands out most


def explain(
    live: Live, node: int, most: int = MOST, most_columns: int = MAX_COLUMNS
) -> dict[str, Any]:
    nodes, nothing, names = np.array([node]), Delta(live.names, explains=True), live.names
    is_predicted = live.entry.labels and live.entry.level.ends == 1
    is_predicted = is_predicted and names.types_of(nodes)[0] in live.labelled_kinds()
    loss = _measure(live, live.engine.view(nothing, nodes), nodes, bool(is_predicted))

    def weighed(taken: list[tuple[dict[str, Any], dict[str, Any]]]) -> list[dict[str, Any]]:
        found = []
        for shown, change in taken:
            effect = loss(live.engine.view(replace(nothing, **change), nodes))
            found.append(shown | {"weight": abs(effect), "effect": effect})
        return sorted(found, key=lambda x: -x["weight"])

    def named(other: int) -> dict[str, Any]:
        own = np.array([other])
        kind = {"type": names.types[names.types_of(own)[0]]} if names.types else {}
        return {"id": names.ids_of(own)[0]} | kind

    neighbours, samples = live.engine.surroundings(node, most)
    columns = _columns(live, np.concatenate([nodes, neighbours]), most_columns)
    predicted = (
        live.predictions(live.engine.stored, nodes)[0] if is_predicted else {"prediction": None}
    )
    return (
        named(node)
        | predicted
        | {
            "columns": weighed([({"name": x}, {"blank": blank}) for x, blank in columns.items()]),
            "neighbors": weighed(
                [(named(x), {"removed": np.array([[x, node]])}) for x in neighbours]
            ),
            "samples": weighed([(named(x), {"hidden_sample": x}) for x in samples[:most]]),
        }
    )


def _measure(
    live: Live, whole: View, nodes: ndarray, is_predicted: bool
) -> Callable[[View], float]:
    """Return how much a view has lost: of the log odds of a class, or of a number.

    With several outputs it is their distance, and without labels that of the unit embeddings.
    """
    task = live.engine.task

    def values(view: View) -> ndarray:
        if is_predicted:
            return view.outputs(nodes)[0].astype(float)
        return (x := view.states(nodes)[0].astype(float)) / max(np.linalg.norm(x), 1e-30)

    before = values(whole)
    if is_predicted and isinstance(task, Classification) and len(before) > 1:
        best = int((before + np.asarray(task.offsets)).argmax())

        def odds(x: ndarray) -> float:
            return float(x[best] - special.logsumexp(np.delete(x, best)))

        return lambda view: odds(before) - odds(values(view))
    if is_predicted and live.entry.labels == "number" and len(before) == 1:
        first = live.predictions(whole, nodes)[0]["prediction"]
        return lambda view: float(first - live.predictions(view, nodes)[0]["prediction"])
    return lambda view: float(np.linalg.norm(before - values(view)))


def _columns(
    live: Live, nodes: ndarray, most: int
) -> dict[str, tuple[ndarray | None, ndarray | None]]:
    """Return the features of each column that these nodes' types, or the events, have."""
    facts, found = live.facts, dict[str, tuple[ndarray | None, ndarray | None]]()
    types = {live.names.types[x] for x in live.names.types_of(nodes)} if facts.node_types else None
    own = _features(facts.columns, types)
    if len(own) > most:
        rows = live.engine.features(nodes[:1])
        sizes = (
            np.abs(rows[0])
            if isinstance(rows, ndarray)
            else np.bincount(rows.indices, np.abs(rows.values), rows.width)
        )
        own = {
            x: own[x]
            for x in sorted(own, key=lambda x: -sum(sizes[y].sum() for y in own[x]))[:most]
        }
    found |= {name: (_marked(x, facts.num_features), None) for name, x in own.items()}
    if facts.events:
        of_edges = list(_features(facts.events.columns, None).items())[:most]
        found |= {
            name + " (edges)" * (name in own): (None, _marked(x, facts.events.num_features))
            for name, x in of_edges
        }
    return found


def _features(columns: list[FeatureColumn], types: set[str] | None) -> dict[str, list[slice]]:
    """A name that several types have starts with its type."""
    kept = {
        at: x
        for at, x in starts_of(columns).items()
        if x.kind != TYPE and (not types or x.node_type in types)
    }
    owners, found = defaultdict(set), defaultdict(list)
    for column in kept.values() if types else ():
        owners[column.name].add(column.node_type)
    for at, x in kept.items():
        found[f"{x.node_type}." * (len(owners[x.name]) > 1) + x.name].append(
            slice(at, at + x.width)
        )
    return found


def _marked(parts: list[slice], width: int) -> ndarray:
    found = np.zeros(width, bool)
    for part in parts:
        found[part] = True
    return found
