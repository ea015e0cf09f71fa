"""The labels and the split of all nodes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from transgnn.config.schema import Config
from transgnn.errors import InputError
from transgnn.execution.shards import fill, ranges
from transgnn.graph.split import Split, is_labelled, stratified_split
from transgnn.graph.store import GraphFacts
from transgnn.ingest.columns.moments import Seen
from transgnn.ingest.columns.packing import Packed
from transgnn.ingest.columns.writing import stored_ranges
from transgnn.ingest.digests import digests_of
from transgnn.ingest.nodes.labels import Labels, class_labels, multilabel_labels, regression_labels
from transgnn.ingest.nodes.lots import SPLIT, Column, Finder, Lot
from transgnn.ingest.nodes.order import Order, Placed
from transgnn.ingest.nodes.rows import LABEL
from transgnn.ingest.nodes.shuffle import Arranged, Parcel, Route, arrange
from transgnn.ingest.nodes.table import NodeTable
from transgnn.ingest.problems import any_reported, attempt
from transgnn.ingest.read.cells import Faults, counted
from transgnn.ingest.read.tables import Tables
from transgnn.ingest.workers import Workers
from transgnn.monitor.progress import say
from transgnn.storage.folder import Folder
from transgnn.storage.parts import parts_of


def read_labels(
    config: Config, tables: list[NodeTable], trained: GraphFacts | None, workers: Workers
) -> Labels | None:
    """The tables with labels are the types of one in the config, so they share their places."""
    if not (labelled := [table for table in tables if table.has_labels]):
        return None
    column = Column(workers, [lot for table in labelled for lot in table.rows.lots], LABEL)
    task, faults = config.task, Faults(labelled[0].tables.place)
    if task.entry.labels == "number":
        notation = max((table.notation() for table in labelled), key=lambda x: (x.comma, x.certain))
        return regression_labels(column, notation, task.log_scale, faults)
    known = trained.class_values() if trained else None
    if task.entry.labels == "flags":
        return multilabel_labels(column, known, faults)
    return class_labels(column, known)


@dataclass(frozen=True)
class Roles:
    """What a table says of its nodes besides their features: any labels, then any split."""

    nodes: range
    values: Arranged
    has_labels: bool
    has_split: bool


def arrange_roles(workers: Workers, placed: Placed, labels: Labels | None) -> Roles:
    """Find the node of each row, too."""
    table, nodes = placed.table, range(placed.nodes.start, placed.nodes.stop)
    lots, labels = table.rows.lots, labels if table.has_labels else None
    has_split = SPLIT in lots[0].sections
    parts = [labels.absent.reshape(-1)] if labels else []
    absent = np.concatenate([*parts, np.full(int(has_split), Split.NONE, np.int8)])
    route = Route.of(lots[0].folder / "labels", len(nodes), len(absent))
    task = partial(_send, route, placed.find, nodes.start, labels)
    values = arrange(workers, route, lots, list(workers.each("reading labels", task, lots)), absent)
    if values.lacking:
        say(f"{table.tables} has no row for {counted(values.lacking, 'node')} named elsewhere")
    return Roles(nodes, values, bool(labels), has_split)


def _send(route: Route, find: Finder, first: int, labels: Labels | None, lot: Lot) -> Parcel:
    lot.number(find, first)
    parts = [np.empty((len(lot), 0), np.int8)]
    if labels:
        parts.append(np.concatenate([labels.encode(cells) for [cells] in lot.batches([LABEL])]))
    if SPLIT in lot.sections:
        parts.append(lot.split())
    return route.send_rows(lot, Packed(np.column_stack(parts)))


@dataclass(frozen=True)
class Supervision:
    """The store's `labels`, and any `split`."""

    tables: Sequence[Roles]
    absent: np.ndarray  # a node's label, if it has none
    tests_all: bool = False  # the split is made: every labelled node is in the test

    @property
    def names(self) -> list[str]:
        return ["labels", *["split"] * (self.tests_all or any(x.has_split for x in self.tables))]

    def arrays(self, names: Sequence[str], nodes: range) -> dict[str, np.ndarray]:
        labels = np.full((len(nodes), *self.absent.shape), self.absent)
        split = np.zeros(len(nodes), np.int8)
        for table in (x for x in self.tables if x.has_labels or x.has_split):
            if own := range(max(nodes.start, table.nodes.start), min(nodes.stop, table.nodes.stop)):
                rows = slice(own.start - nodes.start, own.stop - nodes.start)
                start = own.start - table.nodes.start
                values = table.values[range(start, start + len(own))]
                if table.has_labels:
                    labels[rows] = values[:, : self.absent.size].reshape(labels[rows].shape)
                if table.has_split:
                    split[rows] = np.maximum(split[rows], values[:, -1])
        split = is_labelled(labels) * np.int8(Split.TEST) if self.tests_all else split
        return {name: {"labels": labels, "split": split}[name] for name in names}

    def presence(self, nodes: range) -> tuple[bool, bool]:
        """Tell whether any of them has a label, and whether one of those is marked to train."""
        labels, split = self.arrays(["labels", "split"], nodes).values()
        return bool((found := is_labelled(labels)).any()), bool((split[found] == Split.TRAIN).any())


def write_labels(
    config: Config,
    labels: Labels | None,
    order: Order,
    roles: list[Roles],
    trained: GraphFacts | None,
    folder: Folder,
    workers: Workers,
) -> tuple[list[str], list[str]]:
    """Return the names of the arrays, and the types that have labelled nodes."""
    stored = Supervision(roles, labels.absent if labels else np.array(-1, np.int32))
    every = stored_ranges(folder, order.num_nodes, stored.absent.size + 4)

    def write(source: Supervision, *names: str) -> None:
        fill(workers, "ingest", f"storing {names[0]}", partial(source.arrays, names), every, folder)

    write(stored, *stored.names)
    # A label or a split that could not be read is no missing one.
    if any_reported() or not labels:
        return stored.names, []
    step = len(every[0])
    parts = [(name, x) for name, span in order.spans.items() for x in ranges(span, step)]
    found = list(workers.each("counting labels", stored.presence, [x for _, x in parts]))
    types = dict.fromkeys(name for (name, _), (has, _) in zip(parts, found, strict=True) if has)
    if not config.trained:
        source = next(x.table.tables for x in order.tables if x.table.has_labels)
        with attempt():
            _check_training(
                source, bool(types), stored.names == ["labels"] or any(x for _, x in found)
            )
    elif trained and stored.names == ["labels"]:
        digests = digests_of(workers, folder, {"labels": stored.names}, order.num_nodes, trained)
        if digests["labels"] != trained.digests["labels"]:
            say("without a split column, all labelled nodes are the test, trained on or not")
            write(stored := replace(stored, tests_all=True), "split")
    return stored.names, list(types) if len(order.spans) > 1 else []


def _check_training(tables: Tables, has_labels: bool, can_train: bool) -> None:
    """`tables` is the one with the labels."""
    if not has_labels:
        raise InputError(
            f'{tables}: column "{tables.names[LABEL]}" holds no label.\n'
            "Label some nodes, or set data.nodes.label to another column."
        )
    if not can_train:
        raise InputError(
            f'{tables}: no labelled node has "train" in the split column.\n'
            "Mark some, or remove data.nodes.split to have a split drawn."
        )


def seen_nodes(config: Config, folder: Folder, workers: Workers) -> Seen | None:
    """Return which nodes a fit may read, unless it may read all. `folder` has the labels."""
    if not config.train.inductive:
        return None
    if folder.has_array("split"):
        return Seen(folder)
    workers.call("ingest", partial(_draw_split, folder, config.seed, workers.scratch))
    return Seen(workers.scratch)


def _draw_split(folder: Folder, seed: int, scratch: Folder) -> None:
    """The draw lines up all labelled nodes, so it is one task."""
    labels = np.concatenate([part.read() for part in parts_of(folder, "labels")])
    scratch.save("split", stratified_split(labels, seed))
