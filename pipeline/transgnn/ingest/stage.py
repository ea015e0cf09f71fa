"""The ingest stage: the user's tables in, the graph store out."""

import tempfile
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from transgnn.config.schema import Config
from transgnn.config.section import dump
from transgnn.errors import InputError
from transgnn.execution.executor import Executor
from transgnn.graph.store import GraphFacts, digest
from transgnn.ingest.cells import counted
from transgnn.ingest.columns import node_columns
from transgnn.ingest.edge_files import PARTS, find_edge_files, open_edges
from transgnn.ingest.files import find_files
from transgnn.ingest.holdout import shares
from transgnn.ingest.ids import Numbering, common_type
from transgnn.ingest.node_table import NodeTable
from transgnn.ingest.scaling import write_features
from transgnn.ingest.structure import write_structure
from transgnn.progress import say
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
    edge_files, labelled = find_edge_files(config.data.edges), not config.task.on_edges
    if labelled and not config.data.nodes:
        raise InputError(
            "data.nodes.label is not set.\n"
            "Set data.nodes.path to a node table, and data.nodes.label to one of its columns."
        )
    for nodes in config.data.nodes:
        node_columns(find_files(nodes.path, "data.nodes.path")[:CHECKED_FILES], nodes, labelled)
    open_edges(dict(list(edge_files.items())[:CHECKED_FILES]), config.data.edges)


def _settings(config: Config) -> dict[str, Any]:
    """Return all that the store depends on."""
    data = config.data
    settings = {
        "nodes": [
            dump(nodes)
            | {"path": [f.identity() for f in find_files(nodes.path, "data.nodes.path")]}
            for nodes in data.nodes
        ],
        "edges": dump(data.edges, exclude=set(PARTS)),
        "edge_files": [
            [file.identity(), part] for file, part in find_edge_files(data.edges).items()
        ],
        "directed": data.directed,
        "task": config.task.kind,
        "inductive": config.train.inductive,
    }
    if config.task.on_edges:
        settings["shares"] = shares(config)
    draws_edges = config.task.on_edges and any(shares(config)) and not data.edges.time
    if draws_edges or (config.train.inductive and data.nodes[0].split is None):
        settings["seed"] = config.seed
    return settings


def _make_store(config: Config, folder: Folder) -> Facts:
    names = ["user", "item"] if config.task.kind == "recommendation" else ["node"]
    edges = open_edges(find_edge_files(config.data.edges), config.data.edges)
    edges.tables.mention_titles()
    given: dict[str, NodeTable] = {
        nodes.type or "node": NodeTable(config, nodes) for nodes in config.data.nodes
    }
    types = [given.get(name) for name in names]
    with tempfile.TemporaryDirectory(prefix="transgnn-") as temporary:
        scratch = Folder(temporary)
        numberings, held_out = write_structure(config, edges, types, folder, scratch)
        sizes = [len(numbering.ids) for numbering in numberings]
        described = [
            table.describe(numberings[at], sum(sizes[:at]), scratch)
            for at, table in enumerate(types)
            if table
        ]
        precision = max((nodes.precision for nodes in config.data.nodes), default="float32")
        features = write_features([d.features for d in described], sum(sizes), precision, folder)
    answers = {"labels": np.full(sum(sizes), -1, np.int32)}
    for part in described:
        answers |= {
            name: x for name in ("labels", "split") if (x := getattr(part, name)) is not None
        }
    for name, array in answers.items():
        folder.save(name, array)
    _write_ids(numberings, folder)

    def digest_of(*arrays: str) -> str:
        return digest(*map(folder.array, arrays))

    digests = {
        "edges": digest_of("ptr", "indices"),
        "features": features.pop("digest"),
        "labels": digest_of(*(("val_edges", "test_edges") if held_out else answers)),
    }
    labels = given["node"].labels if "node" in given else None
    return GraphFacts(
        num_nodes=sum(sizes),
        num_edges=len(folder.array("indices")),
        directed=config.data.directed,
        **features,
        classes=labels.classes if labels else [],
        label_type=str(labels.type) if labels else "string",
        node_types=dict(zip(names, sizes, strict=True)) if len(names) > 1 else {},
        held_out=held_out,
        digests=digests | ({"all_edges": digest_of("all_ptr", "all_indices")} if held_out else {}),
    ).model_dump()


def _write_ids(numberings: list[Numbering], folder: Folder) -> None:
    kind = common_type({numbering.ids.type for numbering in numberings})
    ids = pa.chunked_array([numbering.ids.cast(kind) for numbering in numberings])
    with folder.writing("ids.parquet") as path:
        pq.write_table(pa.table({"id": ids}), path)


def _summary(facts: GraphFacts) -> str:
    edges = facts.num_edges if facts.directed else facts.num_edges // 2
    parts = [
        *(
            counted(size, name)
            for name, size in (facts.node_types or {"node": facts.num_nodes}).items()
        ),
        counted(edges, "directed edge" if facts.directed else "edge"),
        counted(facts.num_features, "sparse feature" if facts.sparse else "feature"),
        counted(len(facts.classes), "class") if facts.classes else "a numeric label",
    ]
    if facts.held_out:
        parts[-1] = "{val:,} more edges held out for val and {test:,} for test".format(
            **facts.held_out
        )
    return f"graph: {', '.join(parts)}"
