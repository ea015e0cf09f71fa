"""Write the run that an update makes of a static one. It shares every file that is unchanged.

`run.json` comes last, so until then the folder is no run, and the old one is only read.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import torch
from numpy import ndarray

from transgnn.config.load import load_config, to_yaml
from transgnn.config.schema import Config
from transgnn.config.section import dump
from transgnn.errors import InputError
from transgnn.execution.shards import MAX_SHARD, ranges, shards
from transgnn.execution.sharing import num_threads
from transgnn.graph.store import GraphFacts
from transgnn.infer.blend_files import FILE
from transgnn.infer.export import FOR_VECTORS, SPLIT_NAMES, part_file
from transgnn.live import drift
from transgnn.live.answers import Live
from transgnn.live.delta import Delta
from transgnn.live.files import edge_files, node_files
from transgnn.live.opened import Opened
from transgnn.live.patches import changed_nodes, feature_rows, feature_source
from transgnn.live.searching import FACTS
from transgnn.live.static import Static, StaticView
from transgnn.storage.artifact import FORMATS, MANIFEST, Facts, build, find, read_manifest
from transgnn.storage.folder import Folder
from transgnn.storage.sharing import share, share_folder
from transgnn.workflow.opening import Extras
from transgnn.workflow.run_folder import PATCH, STATE, folders, read_state

BEGUN = ".updating"  # until the folder is a run
WRITTEN = ("artifacts", "prepared", "embeddings", "predictions", "config.yaml", "metrics.json")


def patch_run(
    run: Opened,
    config: Config,
    kept: list[str],
    removed: list[str],
    tolerance: float,
    stack: ExitStack,
) -> dict[str, Any]:
    """A table whose path is `kept` gets no rows."""
    old, top = folders(run.config)["output"], folders(config)["output"]
    if not top.exists(BEGUN) and (held := top.names()):
        raise InputError(f"output: {top} is not empty, as it has {held[0]}.\nName a new folder.")
    top.write_text(BEGUN, "")
    for name in (STATE, *WRITTEN):
        top.remove(name)
    (top / "artifacts").write_text(BEGUN, "")
    live = Live(run := Extras(top / "artifacts", stack).with_states(run))
    (top / "artifacts").remove(BEGUN)
    assert isinstance(live.engine, Static)
    view = live.engine.view(delta := _read(live, config, kept, removed), None, tolerance)
    computed = view.fresh
    _export(live, view, computed, old, top)
    facts = {
        "nodes": view.names.count,
        "new_nodes": view.names.count - live.names.count,
        "changed_nodes": int((delta.nodes < live.names.count).sum()),
        "computed_nodes": len(computed),
        "updates": 1 + (run.patch.facts["updates"] if run.patch else 0),
        "drift": _drift(run, view),
    }

    def make(folder: Folder) -> Facts:
        if run.methods and run.methods.exists(FILE):
            share(run.methods, folder, [FILE, FACTS])
        return view.world.save(folder) | facts

    patch = build(
        top / "artifacts", "patch", {"model": run.outputs.settings["model"]} | facts, make
    )
    for folder in (x.folder for x in (run.saved, run.outputs, run.blend) if x):
        _share(folder, top / "artifacts")
    for name in (x for x in (old / "artifacts").names() if x.startswith("approximate-")):
        if index := find(old / "artifacts" / name):
            _share(index.folder, top / "artifacts")
    for part in filter(None, (run.store, run.known, *run.saved.prepared.parts.values())):
        _share(part.folder, top / "prepared")
    settled = load_config(run.config, f"output={config.output}", "prepared=null")
    metrics = (old.read_json("metrics.json") if old.exists("metrics.json") else {}) | {
        "update": facts
    }
    top.write_text("config.yaml", to_yaml(settled))
    top.write_json("metrics.json", metrics)
    state = {"format": FORMATS["run"], "model": read_state(old)["model"], "tables": {}}
    state |= {"config": dump(settled), "output": config.output, PATCH: f"patch-{patch.fingerprint}"}
    top.write_json(STATE, state)
    top.remove(BEGUN)
    return metrics


def _read(live: Live, config: Config, kept: list[str], removed: list[str]) -> Delta:
    reader, data = live.reader(), config.data
    live.forms.nodes, live.forms.edges = data.nodes, data.edges
    for at, nodes in enumerate(data.nodes):
        reader.add_nodes(node_files(config, live.forms, at, nodes) if nodes.path != kept else ())
    tables = [x.model_copy(update={"split": None, "time": None}) for x in data.edges]
    given = (
        y for at, x in enumerate(tables) if x.path != kept for y in edge_files(reader.names, at, x)
    )
    edges = reader.pairs(given, adds=True)
    only_ends = tables[0].model_copy(update={"path": removed, "weight": None, "type_column": None})
    return reader.delta(
        edges, reader.pairs(edge_files(reader.names, 0, only_ends) if removed else (), adds=False)
    )


def _share(folder: Folder, root: Folder) -> None:
    if not (into := root / folder.url.rstrip("/").rpartition("/")[2]).exists(MANIFEST):
        share_folder(folder, into)


def _drift(run: Opened, view: StaticView) -> dict[str, Any]:
    """Set all that has changed since the first run against that."""
    world, graph, columns = view.world, run.graph, dict[str, float]()
    changed, stored = changed_nodes(world["features"]), feature_source(graph.features)
    for kind, span in enumerate(graph.facts.spans):
        before = (lambda x: feature_rows(stored, x, graph.facts.num_features)), span
        after = world.features, changed[world.names.types_of(changed) == kind]
        for name, shift in drift.shifts(graph.facts.columns, before, after).items():
            columns[name] = max(shift, columns.get(name, 0.0))
    rewired = changed_nodes(world["incoming"])
    edges = graph.facts.num_edges + world["incoming"].lengths(rewired).sum()
    edges -= np.diff(graph.incoming.bounds(rewired[rewired < graph.num_nodes]), axis=0).sum()
    manifest = read_manifest(run.saved.folder)
    trained = (
        GraphFacts(**manifest["facts"]["graph"])
        if manifest and "from" in manifest["settings"]
        else graph.facts
    )
    degree = edges / world.names.count / max(trained.num_edges / trained.num_nodes, 1e-9)
    added = len(changed) + max(graph.num_nodes - trained.num_nodes, 0)
    return drift.judged(columns, float(degree), min(added / world.names.count, 1.0))


def _export(live: Live, view: StaticView, computed: ndarray, old: Folder, top: Folder) -> None:
    """A part without a computed node is the old run's."""
    run, names, ids = live.run, view.names, view.names.column()
    parts = shards(names.first_new) + ranges(range(names.first_new, names.count), MAX_SHARD)
    is_alike = ids.type == live.names.column().type
    split = run.outputs.folder.array("split") if run.outputs.folder.has_array("split") else None
    if live.entry.labels and split is None:
        split = run.graph.split(run.saved.spec.seed)

    def write(table: str, part: range) -> None:
        name, own = part_file(part), computed[np.searchsorted(computed, part.start) :][:1]
        if is_alike and not (len(own) and own[0] < part.stop) and (old / table).exists(name):
            share(old / table, top / table, [name])
            return
        nodes = np.arange(part.start, part.stop)
        columns = {"id": ids[part.start : part.stop]}
        columns |= (
            {"type": pa.array(names.types).take(names.types_of(nodes))} if names.types else {}
        )
        if table == "embeddings":
            x = live.searcher.exported(view, nodes)
            columns["embedding"] = pa.FixedSizeListArray.from_arrays(
                pa.array(x.reshape(-1)), x.shape[1]
            )
        else:
            assert split is not None
            columns |= live.engine.task.predictions(torch.from_numpy(view.outputs(nodes)))
            is_stored = part.start < names.first_new
            columns["split"] = SPLIT_NAMES.take(split[nodes] if is_stored else np.zeros_like(nodes))
        rows = pa.table(columns)
        if table == "predictions" and (labelled := live.facts.labelled_types):
            rows = rows.filter(pc.field("type").isin(labelled))
        with (top / table).writing(name) as path:
            pq.write_table(rows, path, **(FOR_VECTORS if table == "embeddings" else {}))

    with ThreadPoolExecutor(num_threads()) as threads:
        jobs = [threads.submit(write, "embeddings", part) for part in parts]
        if live.entry.labels:
            view.outputs(computed)  # while those are written
            jobs += [threads.submit(write, "predictions", part) for part in parts]
    for job in jobs:
        job.result()
