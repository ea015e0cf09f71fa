"""Read the node table of one type, in two steps: before the nodes are numbered, and after."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from transgnn.config.data import Nodes
from transgnn.config.schema import Config
from transgnn.graph.split import Split, stratified_split
from transgnn.ingest.cells import Faults, listed
from transgnn.ingest.columns import node_columns
from transgnn.ingest.features import choose_features, read_features
from transgnn.ingest.files import find_files
from transgnn.ingest.ids import Numbering
from transgnn.ingest.labels import Labels, class_labels, multilabel_labels, regression_labels
from transgnn.ingest.nodes import check_training_nodes, report_duplicates, survey
from transgnn.ingest.numbers import Census, find_notation
from transgnn.ingest.scaling import Scaled, fit_scaling
from transgnn.progress import warn
from transgnn.storage.folder import Folder


@dataclass(frozen=True)
class Described:
    """What a node table says of its nodes, in their order."""

    features: Scaled
    labels: np.ndarray | None
    split: np.ndarray | None


class NodeTable:
    def __init__(self, config: Config, nodes: Nodes) -> None:
        """Read and check all but the features' values, which wait for the nodes' numbers."""
        self.config, self.nodes = config, nodes
        files = find_files(nodes.path, "data.nodes.path")
        columns = node_columns(files, nodes, labelled=not config.task.on_edges)
        self.tables = tables = columns.tables
        tables.mention_titles()
        if unused := columns.unused_labels:
            warn(
                f"{tables}: {listed(unused)} is left out. To predict it, set "
                f"data.nodes.label={unused[0]}; to read it, name it in data.nodes.features."
            )
        self.rows = survey(columns)
        self.chosen = choose_features(tables, self.rows.censuses, nodes)
        label = Census()
        if config.task.kind == "regression":
            for cells in self.rows.labels:
                label.add(cells)
        self.notation = find_notation(nodes.decimal, [label, *self.chosen.values()])
        self.labels = self._labels() if columns.has_label else None
        if self.labels:
            check_training_nodes(tables, self.labels.values, self.rows.split)

    def _labels(self) -> Labels:
        column, faults = self.rows.labels, Faults(self.tables.place)
        if self.config.task.kind == "regression":
            return regression_labels(column, self.notation, faults)
        if self.config.task.kind == "multilabel":
            return multilabel_labels(column, faults)
        return class_labels(column)

    def describe(self, numbering: Numbering, first: int, scratch: Folder) -> Described:
        """`first` is the number in the graph of this type's first node."""
        labels = split = None
        if self.labels:
            labels = numbering.arrange(self.labels.values, self.labels.absent)
        if self.rows.split is not None:
            split = numbering.arrange(self.rows.split, Split.NONE)
        given = read_features(self.tables, self.chosen, self.notation, numbering, scratch)
        report_duplicates(self.tables, self.nodes, self.rows, numbering)
        seen = np.ones(len(numbering.ids), bool)
        if labels is not None:
            check_training_nodes(self.tables, labels, split)
            if self.config.train.inductive:
                parts = stratified_split(labels, self.config.seed) if split is None else split
                seen = (parts != Split.VAL) & (parts != Split.TEST)
        scaling = fit_scaling(given, self.nodes.scaling, seen)
        return Described(Scaled(given, scaling, self.nodes.type or "node", first), labels, split)


def listed_ids(table: NodeTable | None) -> pa.Array:
    return table.rows.ids.values if table else pa.array([], pa.large_string())
