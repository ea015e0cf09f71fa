"""The ingest stage: the user's tables in, the graph store out."""

import tempfile
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from transgnn.config.data import Nodes
from transgnn.config.schema import Config
from transgnn.config.section import dump
from transgnn.errors import InputError
from transgnn.execution.budget import host_budget
from transgnn.execution.executor import Executor
from transgnn.graph.split import Split, stratified_split
from transgnn.graph.store import GraphFacts, digest
from transgnn.ingest.adjacency import number_edges, write_adjacency
from transgnn.ingest.cells import Faults, counted
from transgnn.ingest.columns import edge_columns, node_columns
from transgnn.ingest.edges import database, load_edges, report_dangling, unknown_ids
from transgnn.ingest.features import choose_features, read_features
from transgnn.ingest.files import File, find_files
from transgnn.ingest.headers import settle_headers
from transgnn.ingest.ids import Numbering, number_nodes
from transgnn.ingest.labels import Labels, class_labels, multilabel_labels, regression_labels
from transgnn.ingest.nodes import NodeRows, check_training_nodes, report_duplicates, survey
from transgnn.ingest.numbers import Census, Notation, find_notation
from transgnn.ingest.scaling import describe, fit_scaling, write_features
from transgnn.ingest.tables import Tables
from transgnn.progress import say, warn
from transgnn.storage.artifact import Artifact, Facts, build
from transgnn.storage.folder import Folder

CHECKED_FILES = 16  # of each table; the headers of any others are read when the work starts


def ingest(config: Config, root: Folder, executor: Executor) -> Artifact:
    """Return the store of `config`'s graph, and make it under `root` unless it is there."""
    check_inputs(config)

    def make(folder: Folder) -> Facts:
        return executor.call("ingest", partial(_make_store, config, folder))

    artifact = build(root, "graph", _settings(config), make)
    say(_summary(GraphFacts(**artifact.facts)))
    return artifact


def check_inputs(config: Config) -> None:
    """Refuse, within seconds, input whose files or columns are not what the config says."""
    nodes, node_files, edge_files = _inputs(config)
    node_columns(node_files[:CHECKED_FILES], nodes)
    edge_columns(edge_files[:CHECKED_FILES], config.data.edges)


def _inputs(config: Config) -> tuple[Nodes, list[File], list[File]]:
    nodes = config.data.nodes
    edge_files = find_files(config.data.edges.path, "data.edges.path")
    if nodes is None:
        raise InputError(
            "data.nodes.label is not set.\n"
            "Set data.nodes.path to a node table, and data.nodes.label to one of its columns."
        )
    return nodes, find_files(nodes.path, "data.nodes.path"), edge_files


def _settings(config: Config) -> dict[str, Any]:
    """Return all that the store depends on."""
    nodes, node_files, edge_files = _inputs(config)
    settings = {
        "data": dump(config.data, exclude={"nodes": {"path"}, "edges": {"path"}}),
        "node_files": [file.identity() for file in node_files],
        "edge_files": [file.identity() for file in edge_files],
        "task": config.task.kind,
        "inductive": config.train.inductive,
    }
    if config.train.inductive and nodes.split is None:
        settings["seed"] = config.seed
    return settings


def _make_store(config: Config, folder: Folder) -> Facts:
    nodes, node_files, edge_files = _inputs(config)
    columns = node_columns(node_files, nodes)
    tables, edges = columns.tables, edge_columns(edge_files, config.data.edges)
    tables.mention_titles()
    edges.mention_titles()

    rows = survey(columns)
    chosen = choose_features(tables, rows.censuses, nodes)
    notation = _notation(config, nodes, rows, chosen)
    given_labels = _labels(config, rows, notation, Faults(tables.place))
    check_training_nodes(tables, given_labels.values, rows.split)

    with tempfile.TemporaryDirectory(prefix="transgnn-") as temporary:
        scratch = Folder(temporary)
        numbering = _write_edges(config, edges, tables, rows, folder, scratch)
        labels = numbering.arrange(given_labels.values, given_labels.absent)
        split = None if rows.split is None else numbering.arrange(rows.split, Split.NONE)
        given = read_features(tables, chosen, notation, numbering, scratch)
        report_duplicates(tables, nodes, rows, numbering)
        check_training_nodes(tables, labels, split)
        scaling = fit_scaling(given, nodes.scaling, _seen_in_training(config, labels, split))
        features_digest = write_features(given, scaling, nodes.precision, folder)

    folder.save("labels", labels)
    if split is not None:
        folder.save("split", split)
    with folder.writing("ids.parquet") as path:
        pq.write_table(pa.table({"id": numbering.ids}), path)
    ptr, indices = folder.array("ptr"), folder.array("indices")
    return GraphFacts(
        num_nodes=len(numbering.ids),
        num_edges=len(indices),
        directed=config.data.directed,
        columns=describe(given, scaling),
        sparse=scaling.sparse,
        classes=given_labels.classes,
        label_type=str(given_labels.type),
        digests={
            "edges": digest(ptr, indices),
            "features": features_digest,
            "labels": digest(labels) if split is None else digest(labels, split),
        },
    ).model_dump()


def _notation(config: Config, nodes: Nodes, rows: NodeRows, chosen: dict[int, Census]) -> Notation:
    label = Census()
    if config.task.kind == "regression":
        for cells in rows.labels:
            label.add(cells)
    return find_notation(nodes.decimal, [label, *chosen.values()])


def _labels(config: Config, rows: NodeRows, notation: Notation, faults: Faults) -> Labels:
    if config.task.kind == "regression":
        return regression_labels(rows.labels, notation, faults)
    if config.task.kind == "multilabel":
        return multilabel_labels(rows.labels, faults)
    return class_labels(rows.labels)


def _write_edges(
    config: Config, edges: Tables, nodes: Tables, rows: NodeRows, folder: Folder, scratch: Folder
) -> Numbering:
    """Store the adjacency. Edges may add nodes, so this is also where the nodes are numbered."""
    settings, directed, ids = config.data.edges, config.data.directed, rows.ids.values
    edges = settle_headers(edges, settings, ids)
    with database(scratch, host_budget(config.memory)) as db:
        given = load_edges(db, edges)
        added = unknown_ids(db, ids) if settings.unknown == "add" else ids[:0]
        if len(added):
            say(f"added {counted(len(added), 'node')} that only edges name, without labels")
        numbering = number_nodes(ids, added, rows.id_type)
        pairs, loops = number_edges(db, numbering.ids)
        if pairs < given:
            report_dangling(db, edges, nodes, given - pairs, settings.unknown)
        write_adjacency(db, len(numbering.ids), pairs - loops, directed, folder, scratch)
    kept = len(folder.array("indices")) // (1 if directed else 2)
    if kept < pairs:
        repeats = counted(pairs - loops - kept, "repeated edge")
        say(f"dropped {repeats} and {counted(loops, 'self-loop')}")
    if not kept:
        warn(f"{edges} holds no edge between two nodes, so each node stands alone")
    return numbering


def _seen_in_training(config: Config, labels: np.ndarray, split: np.ndarray | None) -> np.ndarray:
    if not config.train.inductive:
        return np.ones(len(labels), bool)
    split = stratified_split(labels, config.seed) if split is None else split
    return (split != Split.VAL) & (split != Split.TEST)


def _summary(facts: GraphFacts) -> str:
    edges = facts.num_edges if facts.directed else facts.num_edges // 2
    parts = [
        counted(facts.num_nodes, "node"),
        counted(edges, "directed edge" if facts.directed else "edge"),
        counted(facts.num_features, "sparse feature" if facts.sparse else "feature"),
        counted(len(facts.classes), "class") if facts.classes else "a numeric label",
    ]
    return f"graph: {', '.join(parts)}"
