"""Open a finished run from its own files alone. Its inputs may be gone."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from transgnn.defaults.positive import positive_class
from transgnn.defaults.resolve import spec_of
from transgnn.errors import InputError
from transgnn.execution.executor import Executor
from transgnn.graph.prepared import Prepared
from transgnn.graph.store import Graph, GraphFacts
from transgnn.infer.embed import has_states, make_outputs
from transgnn.live.opened import Opened
from transgnn.models.model import SavedModel
from transgnn.preprocess.stage import stored_parts
from transgnn.storage.artifact import MANIFEST, Artifact, Facts, build, find, place, read_manifest
from transgnn.storage.folder import Folder
from transgnn.storage.space import temporary_folder
from transgnn.workflow.run_folder import PATCH, folders, read_state
from transgnn.workflow.trained import Trained, finished_run


def open_run(url: str) -> Opened:
    run = finished_run(url, "the run")
    config, (top, prepared) = run.config, folders(run.config).values()
    root, state, model = top / "artifacts", read_state(top), run.model
    every = list(_matching(root, "outputs", lambda x: x["settings"]["model"] == model.fingerprint))
    if not every:
        raise _unfinished(top, prepared)
    if config.entry.level.events:
        outputs, read = every[0], {kind: prepared / x for kind, x in every[0].facts["read"].items()}
        store = _found(read.pop("graph"), top, prepared)
        graph = Graph(store.folder, GraphFacts(**store.facts))
    else:
        store, graph, outputs = _static(run, every, top, prepared)
    rarer = next((x.rarer for x in graph.facts.events.labels), 1) if graph.facts.events else 1
    positive = positive_class(
        config, graph.facts, model.facts.get("positive", _positive(top, graph, rarer))
    )
    spec = spec_of(config, graph.num_nodes, positive)
    if not config.entry.level.events:
        read = stored_parts(config, spec, graph.facts, prepared)
    parts = {kind: _found(x, top, prepared) for kind, x in read.items()}
    blend, known = run.blend(), None
    if config.entry.labels and not graph.facts.events:
        known = _known(run, graph, prepared)
        if spec.reads_labels:
            parts["known"] = known or _found(prepared / "known", top, prepared)
    patch = _found(root / state[PATCH], top, prepared) if PATCH in state else None
    methods = patch.folder if patch else top / "index"
    length = (run.item_length() or 0.0) * graph.facts.bipartite
    saved = SavedModel(spec, Prepared(graph, parts), model.folder)
    return Opened(config, saved, store, outputs, blend, known, length, methods, patch)


def _static(
    run: Trained, every: list[Artifact], top: Folder, prepared: Folder
) -> tuple[Artifact, Graph, Artifact]:
    digests = run.model.settings["graph"].items()
    for store in _matching(
        prepared, "graph", lambda x: _is_among(x["facts"].get("digests"), digests)
    ):
        graph = Graph(store.folder, GraphFacts(**store.facts))
        graphs = (
            [graph, graph.with_all_edges()]
            if any((graph.facts.held_out or {}).values())
            else [graph]
        )
        for own in graphs[-1:] if run.config.export.all_edges else graphs:
            found = [x for x in every if x.settings["edges"] == own.facts.digests["edges"]]
            if found:
                return store, own, max(found, key=lambda x: x.folder.exists("layer-0"))
    raise _unfinished(top, prepared)


def _is_among(digests: dict[str, str] | None, known: Any) -> bool:
    return bool(digests and "ids" in digests and digests.items() <= known)


def _positive(top: Folder, graph: Graph, otherwise: int) -> int:
    """A model that was only applied does not say it, but its run does."""
    shown = top.read_json("metrics.json").get("positive") if top.exists("metrics.json") else None
    return graph.facts.classes.index(shown) if shown in graph.facts.classes[:2] else otherwise


def _known(run: Trained, graph: Graph, prepared: Folder) -> Artifact | None:
    seed, is_applied = (
        None if graph.folder.has_array("split") else run.config.seed,
        "from" in run.model.settings,
    )

    def suits(manifest: Facts) -> bool:
        reads = manifest["settings"]
        is_own = reads.get("graph") == graph.facts.digests if is_applied else "kept" not in reads
        return is_own and (reads["labels"], reads.get("seed")) == (
            graph.facts.digests["labels"],
            seed,
        )

    return next(_matching(prepared, "known", suits), None)


def _matching(root: Folder, kind: str, suits: Callable[[Facts], bool]) -> Iterator[Artifact]:
    for name in (x for x in root.names() if x.startswith(f"{kind}-")):
        if (
            (manifest := read_manifest(root / name))
            and suits(manifest)
            and (found := find(root / name))
        ):
            yield found


def _found(folder: Folder, top: Folder, prepared: Folder) -> Artifact:
    if not (found := find(folder)):
        raise _unfinished(top, prepared)
    return found


def _unfinished(top: Folder, prepared: Folder) -> InputError:
    return InputError(
        f"{top} has not been exported, or {prepared} is gone.\nRun `transgnn export {top}` first."
    )


class Extras:
    """Makes what a run lacks: among its artifacts or, if it is read-only, until `stack` ends."""

    def __init__(self, root: Folder, stack: ExitStack) -> None:
        self.root, self._stack, self._spare = root, stack, list[Folder]()

    def build(self, kind: str, reads: Facts, make: Callable[[Folder], Facts]) -> Artifact:
        root = self.root
        if not (
            root.is_remote
            or os.access(root.url, os.W_OK)
            or place(root, kind, reads).exists(MANIFEST)
        ):
            self._spare = self._spare or [Folder(self._stack.enter_context(temporary_folder()))]
            root = self._spare[0]
        return build(root, kind, reads, make)

    def with_states(self, run: Opened) -> Opened:
        if run.graph.facts.events or has_states(run.saved, run.outputs.folder):
            return run

        def make(folder: Folder) -> Facts:
            return make_outputs(run.saved, Executor(), folder, keeps_states=True)

        return replace(
            run, outputs=self.build("outputs", {**run.outputs.settings, "states": True}, make)
        )


def extras_of(run: Opened, stack: ExitStack) -> Extras:
    return Extras(folders(run.config)["output"] / "artifacts", stack)
