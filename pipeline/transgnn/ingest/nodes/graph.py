"""Number the nodes of all tables and edges, and store their ids, labels and features."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from transgnn.config.schema import Config
from transgnn.errors import InputError
from transgnn.graph.split import Split, is_labelled, stratified_split
from transgnn.graph.store import GraphFacts, digest
from transgnn.ingest.features.writing import all_columns, is_sparse, write_features
from transgnn.ingest.nodes.ids import Numbering, check_count, common_type, order_ids
from transgnn.ingest.nodes.labels import Labels, class_labels, multilabel_labels, regression_labels
from transgnn.ingest.nodes.rows import check_training_nodes
from transgnn.ingest.nodes.table import NodeTable
from transgnn.ingest.nodes.types import UNTYPED, NodeTypes
from transgnn.ingest.problems import any_reported, attempt
from transgnn.ingest.read.cells import Faults, counted, listed
from transgnn.ingest.read.conventions import id_space
from transgnn.kernels.strings import hashes
from transgnn.progress import say, warn
from transgnn.storage.artifact import Facts
from transgnn.storage.folder import Folder


class AllNodes:
    """Its steps come in the order of its methods, with the edges read before `number`."""

    def __init__(self, config: Config, tables: list[NodeTable], trained: GraphFacts | None) -> None:
        self.config, self.tables, self.trained = config, tables, trained
        self.types = types = NodeTypes()
        self._met = []  # for each table, its rows' numbers in `types`
        for table in tables:
            kind = types.number(table.type)
            self._met.append(types.add(kind, table.rows.ids.values))
            if kind not in types.tables:
                types.tables[kind] = str(table.tables)
                types.id_types[kind].add(table.rows.id_type)
            if space := id_space(table.tables.names[0]):
                types.aliases[space] = table.type
        self._labelled = [table for table in tables if "label" in table.columns.roles]
        self._is_numeric = config.task.kind == "regression"
        self.labels: Labels | None = None
        with attempt():
            self.labels = self._read_labels() if self._labelled else None

    def _read_labels(self) -> Labels:
        """The tables with labels are the types of one in the config, so they share their places."""
        column = [cells for table in self._labelled for cells in table.rows.labels]
        task, faults = self.config.task, Faults(self._labelled[0].tables.place)
        known = self.trained.class_values() if self.trained else None
        if self._is_numeric:
            notations = [table.notation(True) for table in self._labelled]
            notation = max(notations, key=lambda x: (x.comma, x.certain))
            return regression_labels(column, notation, task.log_scale, faults)
        if task.kind == "multilabel":
            return multilabel_labels(column, known, faults)
        return class_labels(column, known)

    def number(self, first: list[str], reached: set[int], folder: Folder) -> list[np.ndarray]:
        """Store the ids, by type and sorted. Return, for each of `types`, its ids' nodes.

        `first` are the only types of a bipartite graph, in order. Edges touch those in `reached`.
        """
        types = self.types
        names = self._ordered([types.names[types.number(name)] for name in first])
        kinds = list(map(types.number, names))
        check_count(sum(map(len, types.ids)))
        self.spans: dict[str, range] = {}
        self._within, numbers, ids, start = {}, {}, [], 0
        with folder.creating("hashes", (sum(map(len, types.ids)),), np.uint64) as hashed:
            for name, kind in zip(names, kinds, strict=True):
                text, name = types.ids[kind].strings(), name if len(names) > 1 else UNTYPED
                ordered, self._within[kind] = order_ids(text, common_type(types.id_types[kind]))
                numbers[kind] = self._within[kind] + np.int32(start)
                hashed[numbers[kind]] = hashes(text) ^ hashes(pa.array([name]))
                self.spans[name] = range(start, start := start + len(text))
                ids.append(ordered)
                if kind in types.tables and kind not in reached and reached and len(names) > 1:
                    warn(f'no edge has a node of type "{name}"; the types are {listed(names)}')
        if not start:
            raise InputError("the input names no node.\nAdd a row for each edge.")
        form = common_type({some.type for some in ids if len(some)})
        with folder.writing("ids.parquet") as path:
            pq.write_table(pa.table({"id": pa.chunked_array([x.cast(form) for x in ids])}), path)
        self._names = dict(zip(kinds, self.spans, strict=True))
        self.num_nodes = start
        return [numbers[kind] for kind in range(len(kinds))]

    def _ordered(self, first: list[str]) -> list[str]:
        names = self.types.names or [UNTYPED]
        if first and (others := sorted(set(names) - set(first))):
            raise InputError(
                f"recommendation has the node types {listed(first)}, and no {listed(others)}.\n"
                f"Give each table in data.nodes its type, as in data.nodes.type={first[1]}."
            )
        if self.trained is None:
            return first or sorted(names)
        known = list(self.trained.node_types) or names[:1]
        if new := sorted(set(names) - {self.types.names[self.types.number(x)] for x in known}):
            raise InputError(
                f"the model knows no node type {listed(new)}.\nChoose from {listed(known)}."
            )
        return known

    def describe(self, sentences: Folder | None, folder: Folder, scratch: Folder) -> Facts:
        """Store the labels, the split and the features. Return the facts about the nodes."""
        placed = []
        for table, met in zip(self.tables, self._met, strict=True):
            kind = self.types.number(table.type)
            name, numbering = (
                self._names[kind],
                Numbering(self._within[kind][met], len(self._within[kind])),
            )
            placed.append((table, name, numbering))
            if lacking := int((numbering.row < 0).sum()):
                say(f"{table.tables} has no row for {counted(lacking, 'node')} named elsewhere")
        answers, seen = self._answers(placed), np.ones(self.num_nodes, bool)
        if self.config.train.inductive and not self.trained:
            split = answers.get("split")
            split = (
                stratified_split(answers["labels"], self.config.seed) if split is None else split
            )
            seen = (split != Split.VAL) & (split != Split.TEST)
        parts = []
        for at, (table, name, numbering) in enumerate(placed):
            own, span = scratch / f"table-{at}", self.spans[name]
            Path(own.url).mkdir()
            notation = table.notation(self._is_numeric)
            with attempt():
                if part := table.features(
                    numbering, seen[span.start : span.stop], notation, sentences, own
                ):
                    for column in part.columns:
                        column.node_type = name
                    parts.append(part)
        if any_reported():
            return {}
        if trained := self.trained:
            columns, sparse = trained.columns, trained.sparse
            self._check_given({(x.table, x.node_type) for part in parts for x in part.columns})
        else:
            columns = all_columns(parts, list(self.spans))
            sparse = is_sparse(parts, self.num_nodes, sum(column.width for column in columns))
        precision = max((nodes.precision for nodes in self.config.data.nodes), default="float32")
        features = write_features(
            parts, columns, self.spans, "sparse" if sparse else precision, folder
        )
        for name, array in answers.items():
            folder.save(name, array)
        typed, has_label = len(self.spans) > 1, is_labelled(answers["labels"])
        facts = {
            "num_nodes": self.num_nodes,
            "columns": columns,
            "sparse": sparse,
            "classes": self.labels.classes if self.labels else [],
            "label_type": str(self.labels.type) if self.labels else "string",
            "node_types": {name: len(span) for name, span in self.spans.items() if typed},
            "labelled_types": [
                name
                for name, x in self.spans.items()
                if typed and has_label[x.start : x.stop].any()
            ],
            "digests": {
                "features": features,
                "labels": digest(*answers.values()),
                "ids": digest(folder.array("hashes")),
            },
            "left_out": [
                [name, *pair] for table, name, _ in placed for pair in table.left_out.items()
            ],
        }
        kept = {"classes", "label_type", "labelled_types"}
        return facts | (trained.model_dump(include=kept) if trained else {})

    def _answers(self, placed: list[tuple[NodeTable, str, Numbering]]) -> dict[str, np.ndarray]:
        labels, start = self.labels, 0
        answers = {"labels": np.full(self.num_nodes, -1, np.int32)}
        if labels:
            shape = (self.num_nodes, *labels.values.shape[1:])
            answers["labels"] = np.full(shape, labels.absent, labels.values.dtype)
        for table, name, numbering in placed:
            nodes = slice(self.spans[name].start, self.spans[name].stop)
            if labels and table in self._labelled:
                own = labels.values[start : (start := start + len(numbering.node))]
                answers["labels"][nodes] = numbering.arrange(own, labels.absent)
            if table.rows.split is not None:
                split = answers.setdefault("split", np.zeros(self.num_nodes, np.int8))
                split[nodes] = np.maximum(
                    split[nodes], numbering.arrange(table.rows.split, Split.NONE)
                )
        if self.config.trained and self.trained and labels and "split" not in answers:
            if digest(answers["labels"]) != self.trained.digests["labels"]:
                say("without a split column, all labelled nodes are the test, trained on or not")
                answers["split"] = is_labelled(answers["labels"]) * np.int8(Split.TEST)
        elif labels and not self.config.trained:
            with attempt():
                check_training_nodes(
                    self._labelled[0].tables, answers["labels"], answers.get("split")
                )
        return answers

    def _check_given(self, given: set[tuple[str, str]]) -> None:
        for column in self.trained.columns if self.trained else ():
            is_needed = column.kind != "type" and len(self.spans[column.node_type])
            if is_needed and (column.table, column.node_type) not in given:
                raise InputError(
                    f'no table has the column "{column.name}" (a feature of the model).\n'
                    "List the tables in data.nodes as they were in training."
                )
