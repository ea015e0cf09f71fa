"""Find the samples and encodings that a config needs, each under a fingerprint of its own.

The code that makes them is imported only when one is missing.
"""

from functools import partial
from typing import Any

from transgnn.config.baseline import off_baseline
from transgnn.config.load import load_config
from transgnn.config.registry import ENCODINGS
from transgnn.config.schema import Config
from transgnn.config.section import changed
from transgnn.config.spec import RunSpec
from transgnn.errors import InputError
from transgnn.execution.executor import Executor
from transgnn.graph.prepared import Prepared
from transgnn.graph.store import Graph, GraphFacts
from transgnn.monitor.progress import warn
from transgnn.preprocess.search_size import is_small, key_width
from transgnn.storage.artifact import MANIFEST, Artifact, Facts, build, fingerprint, place
from transgnn.storage.folder import Folder


def preprocess(
    config: Config,
    spec: RunSpec,
    graph: Graph,
    root: Folder,
    executor: Executor,
    kept: Artifact | None = None,
) -> Prepared:
    """`kept` has the training labels of a model that is applied to `graph`."""
    prepared = Prepared(graph, {})
    if spec.reads_labels:
        prepared.parts["known"] = known_labels(graph, config.seed, kept, root, executor)

    def make(kind: str, folder: Folder) -> Facts:
        from transgnn.preprocess.makers import make_part

        return make_part(kind, config, spec, prepared, executor, folder)

    for name, settings in _parts(config, spec, graph.facts).items():
        kind = "samples" if name == "search" else name
        prepared.parts[name] = made = build(root, kind, settings, partial(make, kind))
        if kind == "samples" and "search" not in settings:
            _warn_of_low_recall(made.facts["recall"], config.samples.recall)
    return prepared


def known_labels(
    graph: Graph, seed: int, kept: Artifact | None, root: Folder, executor: Executor
) -> Artifact:
    def make(folder: Folder) -> Facts:
        from transgnn.preprocess.known import make_known

        return make_known(graph, seed, kept.folder if kept else None, executor, folder)

    reads: Facts = {"labels": graph.facts.digests["labels"]}
    reads |= {} if graph.folder.has_array("split") else {"seed": seed}
    reads |= {"kept": kept.fingerprint, "graph": graph.facts.digests} if kept else {}
    return build(root, "known", reads, make)


def fingerprints(config: Config, spec: RunSpec, facts: GraphFacts) -> dict[str, str]:
    """Return those of the parts that `preprocess` would make."""
    return {name: fingerprint(part) for name, part in _parts(config, spec, facts).items()}


def stored_parts(
    config: Config, spec: RunSpec, facts: GraphFacts, root: Folder
) -> dict[str, Folder]:
    """Return where they lie."""
    parts = _parts(config, spec, facts)
    return {x: place(root, "samples" if x == "search" else x, own) for x, own in parts.items()}


def _parts(config: Config, spec: RunSpec, facts: GraphFacts) -> dict[str, dict[str, Any]]:
    """Return what each part depends on, in the order in which they are made."""
    wanted, parts = spec.needs, {}
    if config.export.samples:
        wanted |= {"samples", "hops"}
    edges = {"edges": facts.digests["edges"], "directed": facts.directed}
    features: dict[str, Any] = {"features": facts.digests["features"]}
    if not facts.num_features:
        features["ids"] = facts.digests["ids"]
    reach = edges | {"max_hops": spec.max_hops}

    def digests(*names: str) -> dict[str, Any]:
        return edges | {name: facts.digests.get(name) for name in names}

    # They come first, since they alone can be too large for the budget.
    for kind, settings in reversed(list(spec.encodings.items())):
        parts[kind] = digests(*ENCODINGS[kind].digests) | dict(settings)
    if not facts.num_features:
        parts["structural"] = digests("ids")
    elif "structural" in wanted:
        parts["structural"] = digests("ids", "features")
    if "samples" in wanted:
        unread = {"partition", "near", "update", "walk_length"}
        search = off_baseline(config.samples, "samples", exclude=unread)
        if _may_use_cells(config, facts):
            search["partition"] = "cells"
        if config.samples.similarity == "dot":  # it undoes the scaling, so it depends on it
            search["scaling"] = [[part.shift, part.scale] for part in facts.columns]
        if facts.node_types:
            search["types"] = list(facts.node_types.values())
        parts["samples"] = edges | features | search
        if isinstance(near := config.samples.near, int) and near:
            parts["search"] = parts.pop("samples")
            parts["samples"] = {"search": fingerprint(parts["search"]), "near": near}
    if "hops" in wanted:
        parts["landmarks"] = reach
        parts["hops"] = reach | {"samples": fingerprint(parts["samples"])}
    if "similarity" in wanted:
        parts["similarity"] = edges | features
    return parts


def _may_use_cells(config: Config, facts: GraphFacts) -> bool:
    samples, largest = config.samples, max(map(len, facts.spans))
    is_open = samples.index == "auto" and samples.partition != "nodes" and samples.count > 0
    return is_open and not is_small(largest, key_width(facts))


def with_partition(config: Config, spec: RunSpec, facts: GraphFacts, root: Folder) -> Config:
    """Settle `samples.partition`, so that a search by nodes and its models stay up to date."""
    if config.samples.partition != "auto":
        return config
    cells, nodes = (load_config(config, f"samples.partition={way}") for way in ("cells", "nodes"))

    def is_stored(choice: Config) -> bool:
        parts = _parts(choice, spec, facts)
        search = parts.get("search", parts.get("samples"))
        return bool(search and place(root, "samples", search).exists(MANIFEST))

    is_kept = _may_use_cells(config, facts) and is_stored(nodes) and not is_stored(cells)
    return nodes if is_kept else cells


def visible_graph(config: Config, graph: Graph, root: Folder, executor: Executor) -> Graph:
    """Return the graph without its validation and test nodes."""
    if not graph.facts.num_features:
        raise InputError(
            "train.inductive needs node features: those made from the edges do not carry over "
            "to unseen nodes.\nAdd feature columns, or set train.inductive=false."
        )
    seed = None if graph.folder.has_array("split") else config.seed

    def make(folder: Folder) -> Facts:
        from transgnn.preprocess.visible import make_visible

        return make_visible(graph, config.seed, executor, folder)

    visible = build(root, "graph", {"visible": changed(graph.facts), "seed": seed}, make)
    return Graph(visible.folder, GraphFacts(**visible.facts))


def _warn_of_low_recall(recall: float, target: float) -> None:
    if recall < target:
        warn(
            f"the search reached its cap on effort at a recall of {recall:.2f}, under "
            f"samples.recall={target}. samples.index=exact finds all, in quadratic time."
        )
