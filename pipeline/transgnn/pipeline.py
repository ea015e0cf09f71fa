"""One run of the stages, each made on demand from those before it."""

import time
from functools import cached_property, partial
from typing import Any

import numpy as np

from transgnn.config.applied import shaped_like
from transgnn.config.defaults import Traits, has_few_labels, resolve
from transgnn.config.load import load_config
from transgnn.config.schema import Config
from transgnn.execution.executor import Executor
from transgnn.graph.homophily import adjusted_homophily
from transgnn.graph.prepared import Prepared
from transgnn.graph.split import Split, labelled_nodes
from transgnn.graph.store import Graph, GraphFacts
from transgnn.infer.embed import make_outputs
from transgnn.infer.export import Export
from transgnn.infer.formats import write_npy, write_word2vec
from transgnn.infer.index import write_index
from transgnn.ingest.datasets.stage import as_tables
from transgnn.ingest.describe import describe
from transgnn.ingest.stage import ingest
from transgnn.models.learner import SavedModel
from transgnn.preprocess.stage import preprocess, visible_graph
from transgnn.progress import say, warn
from transgnn.reporting.diagnostics import diagnose
from transgnn.reporting.page import report
from transgnn.run_folder import DIAGNOSTICS, RunFolder, exported_tables, finished_run, folders
from transgnn.storage.artifact import Artifact, build, fingerprint
from transgnn.storage.folder import Folder
from transgnn.train.carried import carried_model
from transgnn.train.stage import check_memory, train

TRAINING_FACTS = ("epochs", "best_epoch", "unreached_nodes", "unseen_nodes")


class Pipeline:
    def __init__(self, config: Config, folder: RunFolder, executor: Executor) -> None:
        """Ingest, and settle the settings that follow the graph."""
        self.folder, self.executor = folder, executor
        self.earlier: Artifact | None = None  # the model that is applied, or trained further
        config = self._adopt(config)
        self.store, config = _ingest(config, self.earlier, folder.prepared, executor)
        self.graph = graph = Graph(self.store.folder, GraphFacts(**self.store.facts))
        self.config = resolve(config, _traits(config, graph))
        folder.begin(self.config)

    def _adopt(self, config: Config) -> Config:
        if not config.train.init_from:
            return config
        trained, self.earlier = finished_run(config.train.init_from, "train.init_from")
        return shaped_like(config, trained)

    @cached_property
    def start(self) -> Artifact | None:
        """The earlier model, with id embeddings for this graph's nodes."""
        root = self.folder.artifacts
        return self.earlier and carried_model(self.earlier, self.graph, root, self.executor)

    @cached_property
    def prepared(self) -> Prepared:
        return preprocess(self.config, self.graph, self.folder.prepared, self.executor)

    @cached_property
    def seen(self) -> Prepared:
        """What training reads."""
        if not self.config.train.inductive:
            return self.prepared
        visible = visible_graph(self.config, self.graph, self.folder.prepared, self.executor)
        return preprocess(self.config, visible, self.folder.prepared, self.executor)

    @cached_property
    def exported(self) -> Prepared:
        """What the exported tables read."""
        if not (self.config.export.all_edges and any((self.graph.facts.held_out or {}).values())):
            return self.prepared
        whole = self.graph.with_all_edges()
        return preprocess(self.config, whole, self.folder.prepared, self.executor)

    @cached_property
    def model(self) -> Artifact:
        live = None
        if self.folder.is_empty:  # otherwise the model may be up to date, and need no memory
            check_memory(self.config, self.graph, self.executor)
            live = self.folder.top
        root = self.folder.artifacts
        return train(self.config, self.seen, self.prepared, root, self.executor, live, self.start)

    @cached_property
    def outputs(self) -> Artifact:
        return self._infer(self.prepared)

    def _infer(self, prepared: Prepared) -> Artifact:
        model = SavedModel(self.config, prepared, self.model.folder)
        reads = {"model": self.model.fingerprint, "edges": prepared.graph.facts.digests["edges"]}
        make = partial(make_outputs, model, self.executor)
        return build(self.folder.artifacts, "outputs", reads, make)

    def publish(self, evaluate: bool, export: bool) -> dict[str, Any]:
        """Bring the model to the top of the run's folder; return the metrics if `evaluate`."""
        tables, staged = self._tables(), []
        metrics = self._metrics() if evaluate else None
        if metrics and export:
            started = time.monotonic()
            staged = [name for name, mark in tables.items() if not self.folder.holds(name, mark)]
            outputs = self.outputs if self.exported is self.prepared else self._infer(self.exported)
            model = SavedModel(self.config, self.exported, self.model.folder)
            fixed = self.config.task.item_length
            length = metrics.get("item_length", 0.0 if fixed == "auto" else fixed)
            writer = Export(model, outputs.folder, length * self.graph.facts.bipartite)
            for name in staged:
                self._write(writer, name, self.folder.staging(name, tables[name]))
            if staged:
                self.folder.state["export_seconds"] = time.monotonic() - started
            metrics["seconds"]["export"] += self.folder.state.get("export_seconds", 0.0)
            if self.config.task.on_edges and not self.graph.facts.num_features:
                _warn_of_isolated(self.exported.graph)
            if unreached := self.model.facts.get("unreached_nodes"):
                warn(
                    f"training never reached {unreached:,} of {self.graph.num_nodes:,} nodes, so "
                    "they have no id embedding: only their features and edges describe them."
                )
            say(f"export: {'wrote ' + ', '.join(staged) if staged else 'up to date'}")
        self.folder.publish(self.config, self.model, metrics, tables, staged)
        if metrics and export:
            self._report(bool(staged))
        return metrics or {}

    def _write(self, export: Export, name: str, folder: Folder) -> None:
        if name == "index":
            write_index(export, self.executor, folder)
        elif write := {"npy": write_npy, "word2vec": write_word2vec}.get(name):
            self.executor.call("export", partial(write, export, folder))
        else:
            export.write(name, self.executor, folder)

    def _report(self, has_changed: bool) -> None:
        top = self.folder.top
        if has_changed or not top.exists(DIAGNOSTICS):
            model = SavedModel(self.config, self.prepared, self.model.folder)
            found = self.executor.call("export", partial(diagnose, model, self.outputs.folder))
            made = {
                "graph": self.store,
                **self.prepared.parts,
                "model": self.model,
                "outputs": self.outputs,
            }
            costs = {name: [x.seconds, _peak(x)] for name, x in made.items()}
            facts = {key: self.model.facts.get(key) for key in ("plan", "peak_gpu_bytes")}
            top.write_json(DIAGNOSTICS, found | facts | {"costs": costs})
        report(top.url)

    def _tables(self) -> dict[str, str]:
        """Return the fingerprint of each table that the config exports."""
        model = [self.model.fingerprint, self.config.export.all_edges]
        sources: dict[str, Any] = dict.fromkeys(exported_tables(self.config), model)
        if "samples" in sources:
            sources["samples"] = self.exported.parts["hops"].fingerprint
        return {
            name: fingerprint({"table": name, "ids": self.store.fingerprint, "from": source})
            for name, source in sources.items()
        }

    def _metrics(self) -> dict[str, Any]:
        parts, facts = self.prepared.parts, self.model.facts
        samples = {"recall": parts["samples"].facts["recall"]} if "samples" in parts else {}
        if "hops" in parts:
            samples["exact_hops"] = parts["hops"].facts["exact"]
        made = {part.folder: part.seconds for part in (*parts.values(), *self.seen.parts.values())}
        return self.outputs.facts | {
            "samples": samples,
            "train": {name: facts[name] for name in TRAINING_FACTS if name in facts},
            "seconds": {
                "ingest": self.store.seconds,
                "preprocess": sum(made.values()),
                "train": self.model.seconds,
                "export": self.outputs.seconds,
            },
        }


def describe_data(config: Config, executor: Executor) -> dict[str, Any]:
    earlier = None
    if run := config.trained or config.train.init_from:
        earlier = finished_run(run, "trained" if config.trained else "train.init_from")[1]
    store, config = _ingest(
        config, earlier, folders(config)["prepared"], executor, all_problems=True
    )
    graph = Graph(store.folder, GraphFacts(**store.facts))
    return executor.call("ingest", partial(describe, graph, store.facts, config.seed))


def _ingest(
    config: Config,
    earlier: Artifact | None,
    root: Folder,
    executor: Executor,
    all_problems: bool = False,
) -> tuple[Artifact, Config]:
    """Return the store, and the config with the task that a data set's labels suit."""
    tabled, trained = (
        as_tables(config, root, executor),
        earlier and GraphFacts(**earlier.facts["graph"]),
    )
    store = ingest(tabled, root, executor, trained or None, all_problems)
    return store, load_config(config, f"task.kind={tabled.task.kind}")


def _peak(artifact: Artifact) -> int:
    return max(artifact.peak_bytes, artifact.facts.get("peak_bytes", 0))  # of a training worker


def _warn_of_isolated(graph: Graph) -> None:
    if count := int((graph.incoming.degree() + graph.outgoing.degree() == 0).sum()):
        warn(
            f"{count:,} of {graph.num_nodes:,} nodes have no features and no edge that the model "
            "reads, so their embeddings say nothing about them."
        )


def _traits(config: Config, graph: Graph) -> Traits:
    """Measure what the defaults follow. It reads no test label, nor if inductive any of val."""
    if config.task.on_edges:
        (sources, targets), edges = graph.ends, graph.outgoing
        density = edges.ptr[sources.stop] / (len(sources) * len(targets))
        count = graph.count(Split.TRAIN, config.seed)
        return Traits(graph.num_nodes, count, graph.facts.num_features, density=float(density))
    split, homophily = graph.split(config.seed), None
    known = labelled_nodes(graph.labels, split, Split.TRAIN)
    num_train = len(known)
    if has_few_labels(config, num_train):
        if not config.train.inductive:
            known = np.concatenate([known, labelled_nodes(graph.labels, split, Split.VAL)[:5000]])
        homophily = adjusted_homophily(graph, known)
    return Traits(graph.num_nodes, num_train, graph.facts.num_features, homophily)
