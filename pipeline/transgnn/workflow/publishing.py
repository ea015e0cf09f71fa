"""Bring a pipeline's results to the top of the run's folder."""

import time
from dataclasses import replace
from functools import partial
from typing import Any

from transgnn.execution.shards import shards
from transgnn.graph.store import Graph
from transgnn.monitor.progress import quietly, say, warn
from transgnn.preprocess.stage import known_labels
from transgnn.reporting.files import DIAGNOSTICS
from transgnn.reporting.page import report
from transgnn.reporting.verdict import shortfall, verdict
from transgnn.storage import audit
from transgnn.storage.artifact import Artifact, fingerprint
from transgnn.workflow.pipeline import Pipeline
from transgnn.workflow.run_folder import exported_tables
from transgnn.workflow.trained import blend_settings

TRAINING_FACTS = ("epochs", "best_epoch", "unreached_nodes", "unseen_nodes")


def publish(run: Pipeline, evaluate: bool, export: bool) -> dict[str, Any]:
    """Show the model; if `evaluate` also its metrics, which are returned; if `export` all else."""
    tables, metrics = _tables(run), _metrics(run) if evaluate else None
    staged = _export(run, tables, metrics) if metrics and export else []
    run.folder.publish(run.config, run.model, metrics, tables, staged)
    for line in verdict(metrics or {}):
        say(line)
    if metrics and (problem := shortfall(metrics, _is_balanced(run))):
        warn(problem)
    if metrics and export:
        if staged or not run.folder.top.exists(DIAGNOSTICS):
            run.folder.top.write_json(DIAGNOSTICS, _diagnostics(run))
        report(run.folder.top.url)
    return metrics or {}


def _is_balanced(run: Pipeline) -> bool:
    return run.config.task.class_weights == "balanced"


def _tables(run: Pipeline) -> dict[str, str]:
    """Return the fingerprint of each table that the config exports."""
    model = [run.model.fingerprint, run.config.export.all_edges]
    sources: dict[str, Any] = dict.fromkeys(exported_tables(run.config), model)
    if positive := run.config.task.positive:
        sources["predictions"] = [*model, positive]
    reads = run.config.task.entry.blend and blend_settings(run.config.task, run.model)
    if reads and (table := "predictions" if run.config.task.entry.labels else "index") in sources:
        sources[table] = [*sources[table], reads]
    if "samples" in sources:
        sources["samples"] = run.searched.parts["hops"].fingerprint
    return {
        name: fingerprint({"table": name, "ids": run.store.fingerprint, "from": source})
        for name, source in sources.items()
    }


def _metrics(run: Pipeline) -> dict[str, Any]:
    parts, facts = run.prepared.parts, run.model.facts
    samples = {"recall": parts["samples"].facts["recall"]} if "samples" in parts else {}
    if "hops" in parts:
        samples["exact_hops"] = parts["hops"].facts["exact"]
    made = {part.folder: part.seconds for part in (*parts.values(), *run.seen.parts.values())}
    found, search = dict(run.outputs.facts), parts.get("search", parts.get("samples"))
    found.pop("read", None)
    ran = {
        "search": search and search.facts.get("path"),
        "train": facts.get("path"),
        "export": found.pop("path", None),
    }
    if paths := {stage: path for stage, path in ran.items() if path}:
        found["paths"] = paths
    seconds = {
        "ingest": run.store.seconds,
        "preprocess": sum(made.values()),
        "train": run.model.seconds,
        "export": run.outputs.seconds,
    }
    if run.blend and "baselines" in found:  # else nothing was held out
        blended = {key: x for key, x in run.blend.facts.items() if key not in ("chosen", "applied")}
        blended["baselines"] = found["baselines"] | blended.get("baselines", {})
        found |= {"network": {part: found[part] for part in ("val", "test")}} | blended
        seconds["baselines"] = run.blend.seconds
    return found | {
        "samples": samples,
        "train": {name: facts[name] for name in TRAINING_FACTS if name in facts},
        "seconds": seconds,
    }


def _export(run: Pipeline, tables: dict[str, str], metrics: dict[str, Any]) -> list[str]:
    """Stage the tables that the top lacks, and return their names."""
    started, folder = time.monotonic(), run.folder
    staged = [name for name, mark in tables.items() if not folder.holds(name, mark)]
    outputs = run.outputs if run.exported is run.prepared else run.infer(run.exported)
    if staged:
        _write_tables(run, outputs, {name: tables[name] for name in staged}, metrics)
        folder.state["export_seconds"] = time.monotonic() - started
    metrics["seconds"]["export"] += folder.state.get("export_seconds", 0.0)
    _warn_of_unlearned(run)
    say(f"export: {'wrote ' + ', '.join(staged) if staged else 'up to date'}")
    return staged


def _write_tables(
    run: Pipeline, outputs: Artifact, tables: dict[str, str], metrics: dict[str, Any]
) -> None:
    from transgnn.infer.export import Export
    from transgnn.infer.formats import write_npy, write_word2vec
    from transgnn.infer.index import write_index
    from transgnn.models.model import SavedModel

    length = metrics.get("item_length", run.spec.task.item_length or 0.0)
    model = SavedModel(run.spec, run.exported, run.model.folder)
    export = Export(model, outputs.folder, length * run.graph.facts.bipartite, run.blend)
    for name, mark in tables.items():
        into = run.folder.staging(name, mark)
        if name == "index":
            is_given = any(table.test or table.split for table in run.config.data.edges)
            write_index(export, is_given and not run.config.export.all_edges, run.executor, into)
        elif write := {"npy": write_npy, "word2vec": write_word2vec}.get(name):
            run.executor.call("export", partial(write, export, into))
        elif name == "samples":
            searched = replace(export, saved=replace(model, prepared=run.searched))
            searched.write(name, run.executor, into)
        else:
            export.write(name, run.executor, into)


def _warn_of_unlearned(run: Pipeline) -> None:
    graph = run.exported.graph
    is_bare = not (run.spec.task.entry.labels or graph.facts.num_features)
    if is_bare and (count := audit.reading(graph.folder, partial(_isolated, graph))):
        warn(
            f"{count:,} of {graph.num_nodes:,} nodes have no features and no edge that the model "
            "reads, so their embeddings say nothing about them."
        )
    if unreached := run.model.facts.get("unreached_nodes"):
        warn(
            f"training never reached {unreached:,} of {graph.num_nodes:,} nodes, so "
            "they have no id embedding: only their features and edges describe them."
        )


def _isolated(graph: Graph) -> int:
    graph, count = graph.by_rows, 0
    for shard in shards(graph.num_nodes):
        (a, b), (c, d) = graph.incoming.bounds(shard), graph.outgoing.bounds(shard)
        count += int(((a == b) & (c == d)).sum())
    return count


def _diagnostics(run: Pipeline) -> dict[str, Any]:
    from transgnn.models.model import SavedModel
    from transgnn.reporting.diagnostics import diagnose

    model = SavedModel(run.spec, run.prepared, run.model.folder)
    found = run.executor.call("export", partial(diagnose, model, run.outputs.folder, run.blend))
    made = {"graph": run.store, **run.prepared.parts, "model": run.model, "outputs": run.outputs}
    made |= {"baselines": run.blend} if run.blend else {}
    # Training workers measure themselves.
    found["costs"] = {
        name: [x.seconds, max(x.peak_bytes, x.facts.get("peak_bytes", 0))]
        for name, x in made.items()
    }
    found["explained"] = _explained(run)
    found["balanced"] = _is_balanced(run)
    return found | {key: run.model.facts.get(key) for key in ("plan", "peak_gpu_bytes")}


def _explained(run: Pipeline) -> list[dict[str, Any]]:
    """A spread graph has none, since one task would have to hold all of it."""
    from transgnn.live.opened import Opened
    from transgnn.models.model import SavedModel
    from transgnn.reporting.explained import explained

    if not run.config.task.entry.labels or run.config.entry.level.ends > 1 or run.graph.is_spread:
        return []
    known = None
    if not run.spec.reads_events and run.config.task.baselines:
        root = run.folder.prepared
        with quietly():
            known = known_labels(run.prepared.graph, run.config.seed, run.kept, root, run.executor)
    saved = SavedModel(run.spec, run.prepared, run.model.folder)
    opened = Opened(run.config, saved, run.store, run.outputs, run.blend, known)
    return run.executor.call("export", partial(explained, opened))
