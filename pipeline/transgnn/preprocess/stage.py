"""Make the samples and encodings that a config needs, each under a fingerprint of its own."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from transgnn.config.plan import needs
from transgnn.config.schema import Config
from transgnn.config.section import changed
from transgnn.errors import InputError
from transgnn.execution.budget import require_host
from transgnn.execution.executor import Executor
from transgnn.graph.prepared import Prepared
from transgnn.graph.store import Graph, GraphFacts
from transgnn.preprocess import centrality
from transgnn.preprocess.hops import make_hops, make_landmarks
from transgnn.preprocess.laplacian import laplacian
from transgnn.preprocess.near import make_near
from transgnn.preprocess.samples import make_samples
from transgnn.preprocess.similarity import make_similarity
from transgnn.preprocess.structural import make_community, make_structural
from transgnn.preprocess.visible import make_visible
from transgnn.progress import warn
from transgnn.storage.artifact import Facts, build
from transgnn.storage.folder import Folder


def preprocess(config: Config, graph: Graph, root: Folder, executor: Executor) -> Prepared:
    wanted, prepared = needs(config, graph.num_nodes), Prepared(graph, {})
    if config.export.samples:
        wanted |= {"samples", "hops"}
    edges = {"edges": graph.facts.digests["edges"], "directed": graph.facts.directed}
    features: dict[str, Any] = {"features": graph.facts.digests["features"]}
    if not graph.facts.num_features:
        features["ids"] = graph.facts.digests["ids"]
    encodings = config.encodings
    reach = edges | {"max_hops": encodings.max_hops}

    def add(kind: str, settings: dict[str, Any], make: Callable[[Folder], Facts]) -> None:
        prepared.parts[kind] = build(root, kind, settings, make)

    def in_one_task(make: Callable[[Folder], Facts]) -> Callable[[Folder], Facts]:
        return lambda folder: executor.call("preprocess", partial(make, folder))

    # Each with its options, and the bytes that it holds for a node. They come first, since they
    # alone can be too large for the budget.
    node_encodings: dict[str, tuple[Callable[..., np.ndarray], dict[str, int], int]] = {
        "laplacian": (laplacian, {"count": encodings.eigenvectors}, 128 * encodings.eigenvectors),
        "betweenness": (centrality.betweenness, {"pivots": encodings.pivots}, 180),
        "pagerank": (centrality.pagerank, {}, 64),
        "degree": (centrality.degree, {}, 40),
    }
    for kind, (compute, options, size) in node_encodings.items():
        if kind in wanted:
            values, held = partial(compute, graph, **options), size * graph.num_nodes
            add(kind, edges | options, in_one_task(partial(_encode, config, kind, held, values)))
    named = edges | {"ids": graph.facts.digests.get("ids")}  # an inductive graph has none
    if "community" in wanted:
        add("community", named, partial(make_community, graph, executor))
    if not graph.facts.num_features:
        add("structural", named, partial(make_structural, graph, executor))
    if "samples" in wanted:
        search = changed(config.samples, exclude={"near", "update", "walk_length"})
        if config.samples.similarity == "dot":  # it undoes the scaling, so it depends on it
            search["scaling"] = [[part.shift, part.scale] for part in graph.facts.columns]
        if graph.facts.node_types:
            search["types"] = list(graph.facts.node_types.values())
        make = partial(make_samples, prepared, config, executor)
        add("samples", edges | features | search, make)
        _warn_of_low_recall(prepared.parts["samples"].facts["recall"], config.samples.recall)
        if isinstance(near := config.samples.near, int) and near:
            prepared.parts["search"] = top = prepared.parts.pop("samples")
            make = partial(make_near, graph, top, near, executor)
            add("samples", {"search": top.fingerprint, "near": near}, make)
    if "hops" in wanted:
        add("landmarks", reach, in_one_task(partial(make_landmarks, graph, encodings.max_hops)))
        make = partial(make_hops, prepared, encodings.max_hops, executor)
        add("hops", reach | {"samples": prepared.parts["samples"].fingerprint}, make)
    if "similarity" in wanted:
        add("similarity", edges | features, partial(make_similarity, prepared, executor))
    return prepared


def visible_graph(config: Config, graph: Graph, root: Folder, executor: Executor) -> Graph:
    """Return the graph without its validation and test nodes."""
    if not graph.facts.num_features:
        raise InputError(
            "train.inductive needs node features: those made from the edges do not carry over "
            "to unseen nodes.\nAdd feature columns, or set train.inductive=false."
        )
    seed = None if graph.folder.exists("split.npy") else config.seed
    make = partial(make_visible, graph, config.seed, executor)
    visible = build(root, "graph", {"visible": changed(graph.facts), "seed": seed}, make)
    return Graph(visible.folder, GraphFacts(**visible.facts))


def _encode(
    config: Config, kind: str, size: int, compute: Callable[[], np.ndarray], folder: Folder
) -> Facts:
    require_host(config.memory, size, f"the {kind} encoding", "leave it out of encodings.kinds")
    folder.save("values", compute().astype(np.float32))
    return {}


def _warn_of_low_recall(recall: float, target: float) -> None:
    if recall < target:
        warn(
            f"the search reached its cap on effort at a recall of {recall:.2f}, under "
            f"samples.recall={target}. samples.index=exact finds all, in quadratic time."
        )
