"""Describe the graph as its files are read today, even if an earlier release stored it."""

import uuid
from collections.abc import Callable
from functools import partial
from typing import Any

from transgnn.execution.executor import Executor
from transgnn.graph.store import Graph, GraphFacts
from transgnn.ingest.describe import UNDERSTOOD, describe, summary
from transgnn.monitor.progress import say, warn
from transgnn.storage.artifact import Artifact, Facts
from transgnn.storage.disk import DRAFT
from transgnn.storage.folder import Folder


def described(
    read: Callable[[Folder], Artifact],
    estimate: Callable[[Artifact, int], Facts],
    root: Folder,
    executor: Executor,
    seed: int,
) -> dict[str, Any]:
    """`read` returns the store under a root, and makes it there if it is absent.

    `estimate` takes that store and the number of its training examples.
    """

    def facts_of(store: Artifact) -> dict[str, Any]:
        graph = Graph(store.folder, GraphFacts(**store.facts))
        found = executor.call("ingest", partial(describe, graph, store.facts, seed))
        return found | {"estimate": estimate(store, found["split"]["train"])}

    stored = read(root)
    if UNDERSTOOD in stored.facts:
        return facts_of(stored)
    say(f"an earlier release stored {stored.folder}, so the files are read anew")
    apart = DRAFT + uuid.uuid4().hex[:12]  # under the root, which every machine can reach
    try:
        fresh = read(root / apart)
        if _essence(fresh) != _essence(stored):
            counts = summary(stored.facts).partition("\n")[0].removeprefix("graph: ")
            older = [root / x for x in (root / apart).names() if x.startswith("tables-")]
            warn(
                f"a run would use the graph that an earlier release stored ({counts}), which "
                f"differs from the one described here. To use this one, remove "
                f"{' and '.join(map(str, [stored.folder, *older]))}."
            )
        return facts_of(fresh)
    finally:
        root.remove(apart)


def _essence(store: Artifact) -> list[Any]:
    facts = GraphFacts(**store.facts)
    return [facts.digests, facts.classes, facts.node_types, facts.edge_types]
