"""Turn the config's node tables into one for each type and for each file of features."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from transgnn.config.data import Nodes
from transgnn.config.schema import Config
from transgnn.graph.columns import TYPE, FeatureColumn
from transgnn.graph.store import GraphFacts
from transgnn.ingest.nodes.columns import NodeColumns, node_columns
from transgnn.ingest.nodes.lots import RowIds
from transgnn.ingest.nodes.masks import MASKS
from transgnn.ingest.nodes.table import NodeTable
from transgnn.ingest.nodes.types import UNTYPED, check_types, read_types
from transgnn.ingest.problems import attempt
from transgnn.ingest.read.cells import Faults, listed
from transgnn.ingest.read.conventions import id_space
from transgnn.ingest.read.files import find_files
from transgnn.ingest.read.layout import fold, spellings
from transgnn.ingest.read.matrices import NAME, Ids, open_matrix
from transgnn.ingest.read.pieces import Piece, read_pieces
from transgnn.ingest.read.tables import Tables
from transgnn.ingest.read.text import TextTable
from transgnn.ingest.workers import Workers
from transgnn.monitor.progress import say, warn


def open_node_tables(
    config: Config, trained: GraphFacts | None, workers: Workers
) -> tuple[list[NodeTable], bool]:
    """Return the tables, and whether all could be read. `trained` is a saved model's graph."""
    found, whole = [], 0
    for at, nodes in enumerate(config.data.nodes):
        with attempt():
            found += list(_Opener(config, nodes, str(at), trained, workers).tables())
            whole += 1
    return found, whole == len(config.data.nodes)


@dataclass(frozen=True)
class _Opener:
    config: Config
    nodes: Nodes
    place: str
    trained: GraphFacts | None
    workers: Workers

    def tables(self) -> Iterator[NodeTable]:
        if not self.nodes.path:
            yield from self._feature_files(self.nodes.type or UNTYPED, None, None)
            return
        columns = self._columns()
        name = self.nodes.type or id_space(columns.tables.names[0])
        if name or columns.types is None:
            table = self._table(columns, self.place, name or UNTYPED)
            yield table
            ids = RowIds(table.rows.spills, range(table.rows.count))
            yield from self._feature_files(table.type, ids, None)
            return
        (types, are_all_typed), views = _types_in(self.workers, columns.types), []
        positions = [at for [at] in columns.types.columns]
        for name, group in spellings(types).items():
            only = replace(columns, tables=replace(columns.tables, only=(positions, group)))
            views.append(self._table(only, self.place, name))
        yield from views
        if self.nodes.feature_files and are_all_typed and views:
            lots = [lot for view in views for lot in view.rows.lots]
            order = np.concatenate([lot.places() for lot in lots]).argsort()
            listed_ids = pa.concat_arrays([lot.ids.read() for lot in lots]).take(order)
            owners = np.arange(len(views)).repeat([view.rows.count for view in views])[order]
            for at, view in enumerate(views):
                yield from self._feature_files(view.type, listed_ids, owners == at)

    def _columns(self) -> NodeColumns:
        wanted = None
        if self.trained:
            own = (x for x in self.trained.columns if x.table == self.place and x.kind != TYPE)
            wanted = list(dict.fromkeys(column.name for column in own))
        files = find_files(self.nodes.path, "data.nodes.path")
        columns = node_columns(files, self.nodes, self.config, wanted)
        tables = columns.tables
        tables.mention_titles()
        if isinstance(first := tables.tables[0], TextTable) and first.names[0] == "1":
            say(f"{tables}: the first row is taken as a node, and the columns are numbered")
        if masks := [
            x for x, role in zip(tables.names, columns.roles, strict=False) if role in MASKS
        ]:
            say(f"{tables}: the split is read from {listed(masks)}")
        if unused := columns.unused_labels:
            warn(
                f"{tables}: {listed(unused)} is left out. To predict it, set "
                f"data.nodes.label={unused[0]}; to read it, name it in data.nodes.features."
            )
        return columns

    def _feature_files(
        self, node_type: str, ids: Ids | None, chosen: np.ndarray | None
    ) -> Iterator[NodeTable]:
        for at, file in enumerate(find_files(self.nodes.feature_files, "data.nodes.feature_files")):
            table = open_matrix(file, ids, chosen)
            if len(table.rows):
                kinds = {NAME: "list"} if table.holds_indices else {}
                columns = NodeColumns(Tables([table], [[0, 1]], table.names), ["id"], kinds=kinds)
                yield self._table(columns, f"{self.place}.{at}", node_type)

    def _table(self, columns: NodeColumns, place: str, node_type: str) -> NodeTable:
        fitted: list[FeatureColumn] | None = None
        if self.trained:
            name = node_type if self.trained.node_types else UNTYPED
            fitted = [
                column
                for column in self.trained.columns
                if (column.table, fold(column.node_type)) == (place, fold(name))
                and column.kind != TYPE
            ]
        return NodeTable(self.workers, self.nodes, columns, place, node_type, fitted)


def _types_in(workers: Workers, column: Tables) -> tuple[list[str], bool]:
    """Return the distinct types, and whether every row has one."""
    [(types, faults)] = read_pieces(workers, "reading types", _types_of_piece, column, _joined)
    replace(faults, locate=column.place).refuse()
    check_types(len(types), f'{column}: column "{column.names[0]}"')
    return types.to_pylist(), not faults.counts


def _types_of_piece(piece: Piece) -> tuple[pa.Array, Faults]:
    faults = Faults()
    parts = [read_types(cells, faults).unique() for [cells] in piece.batches()]
    return pa.chunked_array(parts, pa.string()).unique().drop_null(), faults


def _joined(
    one: tuple[pa.Array, Faults], later: tuple[pa.Array, Faults]
) -> tuple[pa.Array, Faults]:
    one[1].merge(later[1])
    return pa.concat_arrays([one[0], later[0]]).unique(), one[1]
