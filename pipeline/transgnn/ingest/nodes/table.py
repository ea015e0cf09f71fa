"""The rows of one type in one node table: parsed before the nodes are numbered, arranged after."""

from dataclasses import replace
from functools import partial

import numpy as np

from transgnn.config.data import Nodes
from transgnn.errors import InputError
from transgnn.graph.columns import EMPTY, FeatureColumn
from transgnn.ingest.columns.bags import read_bags
from transgnn.ingest.columns.choice import LIKE_A_SPLIT, choose, may_be_id, transform_class
from transgnn.ingest.columns.dense import read_dense
from transgnn.ingest.columns.far import note_far_values
from transgnn.ingest.columns.moments import Fitted, Seen
from transgnn.ingest.columns.numbers import Notation, points_may_group
from transgnn.ingest.columns.scaling import Scaling, fit_scaling
from transgnn.ingest.columns.sentences import ARRAY
from transgnn.ingest.columns.stats import find_notation
from transgnn.ingest.columns.transform import BagTransform, ColumnTransform, DenseTransform
from transgnn.ingest.columns.writing import TableFeatures
from transgnn.ingest.nodes.columns import NodeColumns
from transgnn.ingest.nodes.lots import CELLS, NUMBERS, Column, Lot
from transgnn.ingest.nodes.repeats import Repeats, report_repeats
from transgnn.ingest.nodes.rows import survey
from transgnn.ingest.nodes.shuffle import Groups
from transgnn.ingest.notes import warn_of
from transgnn.ingest.problems import any_reported, report
from transgnn.ingest.read.cells import Faults
from transgnn.ingest.read.conventions import declared_kind
from transgnn.ingest.read.layout import fold
from transgnn.ingest.workers import Workers
from transgnn.monitor.progress import holding_back, warn
from transgnn.storage.artifact import fingerprint
from transgnn.storage.folder import Folder
from transgnn.storage.parts import parts_of


class NodeTable:
    def __init__(
        self,
        workers: Workers,
        nodes: Nodes,
        columns: NodeColumns,
        place: str,
        node_type: str,
        fitted: list[FeatureColumn] | None,
    ) -> None:
        """Read and check all but the features' values, which wait for the nodes' numbers.

        `place` is the table's in the config. `fitted` are its columns in a trained model.
        """
        self.nodes, self.columns, self.place, self.type = nodes, columns, place, node_type
        self.tables, self.fitted, self.has_labels = columns.tables, fitted, "label" in columns.roles
        self._name = fingerprint({"table": place, "type": node_type})
        self.rows = survey(workers, columns, self._name, self._no_amounts())
        self.chosen: dict[int, ColumnTransform] = {}  # by position in `tables`
        self.left_out: dict[str, str] = {}  # with the reason
        if fitted is None:
            self._choose()
            return
        positions = {fold(self.tables.names[at]): at for at in columns.candidates}
        positions |= {self.tables.names[at]: at for at in columns.candidates}
        for column in (column for column in fitted if column.kind != EMPTY):
            if (at := positions.get(column.name, positions.get(fold(column.name)))) is None:
                raise InputError(
                    f'{self.tables} has no column "{column.name}" (a feature of the model).\n'
                    "Give it the columns that the model was trained on."
                )
            self.chosen[at] = transform_class(column.kind)(column, self.rows.stats[at], nodes)

    def _no_amounts(self) -> set[int]:
        """Return the columns that seem, before they are read, to be needed as they are written."""
        kinds = self.columns.kinds | {x.name: x.kind for x in self.fitted or () if x.kind != EMPTY}
        names = {at: self.tables.names[at] for at in self.columns.candidates}
        return {
            at
            for at, name in names.items()
            if self.nodes.decimal == "comma"
            or (kinds.get(name) or declared_kind(name) or may_be_id(name)) not in ("number", False)
        }

    def _choose(self) -> None:
        for at, stats in self.rows.stats.items():
            name = self.tables.names[at]
            found = choose(name, stats, self.columns.kinds.get(name), self.nodes)
            if isinstance(found, ColumnTransform):
                found.column.node_type, found.column.table = self.type, self.place
                self.chosen[at] = found
                continue
            self.left_out[name] = found
            if found == LIKE_A_SPLIT and self.has_labels and not self.nodes.split:
                warn(
                    f'column "{name}" is not used as the split, which is drawn at random. '
                    f"If it holds train, val and test, set data.nodes.split={name}."
                )
            if self.nodes.features is not None and found not in ("empty", "skipped"):
                problem = f'{self.tables}: column "{name}" holds {found}.'
                report(InputError(f"{problem}\nRemove it from data.nodes.features."))

    def leave_out_ends(self, ends: set[tuple[str, str]]) -> None:
        """Where the table is the edges' too, the column of their other end holds ids."""
        if self.fitted is not None or self.nodes.features is not None:
            return
        files = {str(table.file) for table in self.tables.tables}
        names = {name for file, name in ends if file in files} - self.columns.kinds.keys()
        for at in [at for at in self.chosen if self.tables.names[at] in names]:
            self.left_out[self.chosen.pop(at).column.name] = "an end of the edges"

    def notation(self) -> Notation:
        numbers = [at for at, x in self.chosen.items() if x.is_number]
        stats = [*(self.rows.stats[at] for at in numbers), self.rows.label_stats]
        notation = find_notation(self.nodes.decimal, stats, "data.nodes.decimal")
        if not (notation.comma or notation.certain) and points_may_group(
            self.tables.select(numbers)
        ):
            return replace(notation, comma=True)  # under which such a number is refused as unclear
        return notation

    def sentence_columns(self, workers: Workers) -> dict[str, Column]:
        """Return the columns that a text model embeds, by a name that is safe for a folder."""
        embedded = {at: x.column for at, x in self.chosen.items() if x.is_embedded}
        self._keep_cells(workers, set(embedded))
        return {self._key(x): Column(workers, self.rows.lots, at) for at, x in embedded.items()}

    def _keep_cells(self, workers: Workers, needed: set[int]) -> None:
        """Parse the table again if some of these columns were kept only as numbers."""
        if any(needed.intersection(lot.numbered) for lot in self.rows.lots):
            with holding_back():  # it has all been said
                self.rows.lots = survey(workers, self.columns, self._name, needed).lots

    def _key(self, column: FeatureColumn) -> str:
        return fingerprint({"table": self.place, "type": column.node_type, "name": column.name})

    def features(
        self,
        workers: Workers,
        nodes: range,
        repeated: list[Groups],
        seen: Seen | None,
        trained_nodes: int,
        notation: Notation,
        sentences: Folder | None,
    ) -> TableFeatures | None:
        """Arrange the features, and fit them on the nodes marked `seen`. None after a problem.

        `nodes` are all of the table's type. `repeated` are the repeats that its labels showed.
        """
        dense = {at: x for at, x in self.chosen.items() if isinstance(x, DenseTransform)}
        bagged = {at: x for at, x in self.chosen.items() if isinstance(x, BagTransform)}
        plain = {at for at, x in dense.items() if x.is_plain and not notation.comma}
        self._keep_cells(workers, self.chosen.keys() - plain)
        lots, seen = self.rows.lots, seen and replace(seen, first=nodes.start)
        embeddings, method, notes = {}, self.nodes.scaling, Faults(self.tables.place)
        # Among n standardised values, none is beyond the root of n.
        reach = trained_nodes**0.5 if method == "standard" else np.inf
        for column in (x.column for x in dense.values() if x.is_embedded):
            if sentences:
                embeddings[column.name] = sentences / self._key(column)
                column.width = parts_of(embeddings[column.name], ARRAY)[0].shape[1]
        faults, repeats = Faults(self.tables.place), Repeats.of(lots, repeated)
        given = read_dense(workers, lots, len(nodes), dense, notation, embeddings, faults)
        if self.fitted is None:
            chosen = partial(_are_fitted, repeats, seen) if repeated or seen else None
            # New transforms, so that these rows are treated just as a stored model's would be.
            bagged = {
                at: replace(x, column=x.fit(Column(workers, lots, at, chosen)))
                for at, x in bagged.items()
            }
        bags = read_bags(workers, lots, len(nodes), bagged, repeats, reach, notes)
        for kind in (CELLS, NUMBERS):
            lots[0].folder.remove(kind)
        repeated = [*repeated, *(given.rows.repeats if given.rows else ()), *bags.repeats]
        report_repeats(workers, self.tables, self.nodes, lots, Repeats.of(lots, repeated))
        if any_reported():
            return None
        if self.fitted is None:
            values = Fitted(workers, given, seen)
            scaled, mostly_zeros = fit_scaling(values, [*dense.values()], method)
        else:
            scaled, mostly_zeros = self.fitted[: len(self.fitted) - len(bagged)], False
        columns = scaled + [x.column for x in bagged.values()]
        scaling = Scaling(scaled, method, reach)
        note_far_values(workers, lots, given, scaling, [*dense.values()], notes)
        warn_of(notes)
        return TableFeatures(columns, given, scaling, bags, mostly_zeros)


def _are_fitted(repeats: Repeats, seen: Seen | None, lot: Lot) -> np.ndarray:
    return repeats.are_first(lot) & (seen[lot.nodes()] if seen else True)
