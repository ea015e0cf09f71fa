"""Measure what the report shows beyond the metrics, on bounded parts of the graph."""

from dataclasses import replace
from typing import Any

import numpy as np

from transgnn.baselines.labels.blended import Blended
from transgnn.graph.homophily import agreement
from transgnn.graph.split import Split, is_labelled
from transgnn.graph.store import Graph
from transgnn.models.model import SavedModel
from transgnn.reporting.chances import curves
from transgnn.reporting.projection import two_dimensions
from transgnn.reporting.schema import drawn_schema
from transgnn.storage.artifact import FORMATS, Artifact
from transgnn.storage.folder import Folder
from transgnn.storage.spread import spread
from transgnn.tasks.classification import Classification
from transgnn.tasks.edges import some_of
from transgnn.tasks.multilabel import Multilabel

MAP_NODES, MEASURED_NODES = 1000, 20_000
MEASURED_VALUES = 2**23
MAX_GROUPS = 10  # classes or types that are told apart; the rarer ones are shown as one
MAX_TEXT = 40


def diagnose(saved: SavedModel, outputs: Folder, blend: Artifact | None = None) -> dict[str, Any]:
    schema = drawn_schema(saved) if saved.prepared.graph.facts.database else None
    saved = replace(saved, prepared=saved.prepared.by_rows)
    graph, x = saved.prepared.graph, spread(outputs, "x")
    facts, nodes = graph.facts, some_of(MAP_NODES, graph.num_nodes)
    names, groups = _groups(graph, nodes)
    points = two_dimensions(x[nodes]).round(3).tolist()
    ids = map(_short, graph.ids_of(nodes).to_pylist())
    return {
        "format": FORMATS["diagnostics"],
        "task": saved.spec.task.kind,
        "model": saved.spec.model.kind,
        "nodes": facts.num_nodes,
        "edges": facts.events.count if facts.events else facts.num_edges // (2 - facts.directed),
        "features": facts.num_features,
        "map": {
            "groups": names,
            "points": [[*p, g, i] for p, g, i in zip(points, groups, ids, strict=True)],
        },
        **_of_classes(saved, Blended.of(outputs, blend) if facts.classes else None),
        "schema": schema,
        "samples": _samples(saved) if "samples" in saved.prepared.parts else None,
    }


def _short(value: Any) -> str:
    text = str(value)
    return text if len(text) <= MAX_TEXT else text[: MAX_TEXT - 1] + "\N{HORIZONTAL ELLIPSIS}"


def _commonest(values: np.ndarray, names: list[Any]) -> tuple[list[str], np.ndarray]:
    """Return the names to show, and the place of each of `names` among them."""
    counts = np.bincount(values, minlength=len(names))
    kept = np.arange(len(names))
    if len(names) > MAX_GROUPS:
        kept = np.sort(np.argsort(-counts, kind="stable")[: MAX_GROUPS - 1])
    places = np.full(len(names), len(kept))
    places[kept] = np.arange(len(kept))
    return [_short(names[at]) for at in kept] + ["(others)"] * (len(kept) < len(names)), places


def _groups(graph: Graph, nodes: np.ndarray) -> tuple[list[str], list[int]]:
    """Colour by class, by fifths of a numeric label, or else by type. -1 has no colour."""
    facts, labels = graph.facts, graph.labels[nodes]
    known = is_labelled(labels)
    if not known.any():
        values, names = facts.types_of(nodes), list(facts.node_types) or ["node"]
        known[:] = True
    elif facts.classes:
        values, names = labels if labels.ndim == 1 else labels.argmax(1), facts.classes
        known &= labels.any(1) if labels.ndim == 2 else True
    else:
        bounds = np.unique(np.quantile(labels[known], [0.2, 0.4, 0.6, 0.8, 1]))
        values, names = np.searchsorted(bounds, labels), [f"up to {x:.3g}" for x in bounds]
    shown, places = _commonest(values[known], names)
    return shown, np.where(known, places[np.where(known, values, 0)], -1).tolist()


def _of_classes(saved: SavedModel, blended: Blended | None) -> dict[str, Any]:
    """Return the confusion matrix and the curves of the probabilities."""
    graph, model, found = saved.prepared.graph, saved.load(), dict[str, Any](confusion=None)
    is_suited = isinstance(model.task, Classification | Multilabel)
    for part in (Split.TEST, Split.VAL) if is_suited else ():
        examples = graph.examples(part, saved.spec.seed)
        most = min(MEASURED_NODES, MEASURED_VALUES // len(graph.facts.classes))
        if not (blended and (examples := examples[some_of(most, len(examples))])):
            continue
        outputs, labels = blended.outputs(model, examples.items), examples.labels
        if isinstance(model.task, Multilabel):
            return found | {"chances": curves(outputs.sigmoid().numpy(), labels > 0, "every label")}
        guessed, chances = (outputs + model.node_task.offsets).argmax(1).numpy(), outputs.softmax(1)
        names, places = _commonest(labels, graph.facts.classes)
        counts = np.zeros((len(names), len(names)), int)
        np.add.at(counts, (places[labels], places[guessed]), 1)
        found["confusion"] = {
            "part": part.name.lower(),
            "classes": names,
            "counts": counts.tolist(),
        }
        about, shown = guessed, "the predicted class"
        if len(graph.facts.classes) == 2:
            about, shown = np.full_like(guessed, saved.spec.task.positive), "the positive class"
        chances_of = chances.numpy()[np.arange(len(about)), about]
        return found | {"chances": curves(chances_of, labels == about, shown)}
    return found


def _samples(saved: SavedModel) -> dict[str, Any]:
    prepared, graph = saved.prepared, saved.prepared.graph
    nodes = some_of(MEASURED_NODES * 16 // max(saved.spec.samples.k, 16), graph.num_nodes)
    samples, found = prepared.array("samples")[nodes], dict[str, Any]()
    row, rank = (samples >= 0).nonzero()
    if "hops" in prepared.parts and len(row):
        counts = np.bincount(
            prepared.array("hops")[nodes][row, rank], minlength=saved.spec.max_hops + 2
        )
        found["hops"] = (counts[1:] / len(row)).tolist()
    own, theirs = nodes[row], samples[row, rank]
    if graph.labels.ndim == 2:  # a row of flags for each pair
        own, theirs = (
            own[:: max(graph.labels.shape[1] // 50, 1)],
            theirs[:: max(graph.labels.shape[1] // 50, 1)],
        )
    shuffled = np.random.default_rng(0).permutation(theirs)
    found["agreement"] = agreement(graph.labels[own], graph.labels[theirs])
    found["chance"] = agreement(graph.labels[own], graph.labels[shuffled])
    return found
