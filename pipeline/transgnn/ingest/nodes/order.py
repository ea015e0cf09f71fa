"""Put the nodes of all tables and edges in order, by type and then by id, and store the ids."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from transgnn.errors import InputError
from transgnn.graph.store import GraphFacts
from transgnn.ingest.nodes.ids import Numbering, check_count, common_type, order_ids
from transgnn.ingest.nodes.table import NodeTable
from transgnn.ingest.nodes.types import UNTYPED, NodeTypes
from transgnn.ingest.read.cells import counted, listed
from transgnn.ingest.read.conventions import id_space
from transgnn.kernels.strings import hashes
from transgnn.monitor.progress import say
from transgnn.storage.folder import Folder


@dataclass(frozen=True)
class Placed:
    """A table whose rows have their nodes."""

    table: NodeTable
    node_type: str  # as the store calls it
    nodes: slice  # all of that type
    numbering: Numbering
    find: Callable[[pa.Array], np.ndarray]  # the node of each of the table's ids


@dataclass(frozen=True)
class Order:
    spans: dict[str, range]
    numbers: list[np.ndarray]  # for each of the `NodeTypes`, the node of each id
    tables: list[Placed]

    @property
    def num_nodes(self) -> int:
        return sum(map(len, self.spans.values()))


def listed_types(tables: list[NodeTable]) -> tuple[NodeTypes, list[np.ndarray]]:
    """Return the types and ids of the tables, and for each table its rows' numbers there."""
    types, met = NodeTypes(), []
    for table in tables:
        kind = types.number(table.type)
        met.append(types.add(kind, types.spelled(kind, table.rows.ids.values, is_table=True)))
        types.files |= {str(part.file) for part in table.tables.tables}
        if kind not in types.tables:
            types.tables[kind] = str(table.tables)
            types.id_types[kind].add(table.rows.id_type)
        if space := id_space(table.tables.names[0]):
            types.aliases[space] = table.type
    return types, met


def type_order(types: NodeTypes, ends: list[str], trained: GraphFacts | None) -> list[str]:
    """`ends` are the source's and the target's type, if the graph may have no others."""
    ends = [types.names[types.number(name)] for name in ends]
    names = list(types.names) or [UNTYPED]
    if ends and (others := sorted(set(names) - set(ends))):
        raise InputError(
            f"recommendation has the node types {listed(ends)}, and no {listed(others)}.\n"
            f"Give each table in data.nodes its type, as in data.nodes.type={ends[1]}."
        )
    if trained is None:
        return ends or sorted(names)
    known = list(trained.node_types) or names[:1]
    if new := sorted(set(names) - {types.names[types.number(name)] for name in known}):
        raise InputError(
            f"the model knows no node type {listed(new)}.\nChoose from {listed(known)}."
        )
    return known


def put_in_order(
    types: NodeTypes,
    names: list[str],
    tables: list[NodeTable],
    met: list[np.ndarray],
    folder: Folder,
) -> Order:
    kinds, count = list(map(types.number, names)), sum(map(len, types.ids))
    check_count(count)
    if not count:
        raise InputError("the input names no node.\nAdd a row for each edge.")
    names = names if len(names) > 1 else [UNTYPED]
    spans, numbers, ids, start = {}, {}, [], 0
    with folder.creating("hashes", (count,), np.uint64) as hashed:
        for name, kind in zip(names, kinds, strict=True):
            text = types.ids[kind].strings()
            types.warn_of_odd_ids(kind, text)
            ordered, places = order_ids(text, common_type(types.id_types[kind]))
            numbers[kind] = places + np.int32(start)
            hashed[numbers[kind]] = hashes(text) ^ hashes(pa.array([name]))
            spans[name] = range(start, start := start + len(text))
            ids.append(ordered)
    form = common_type({some.type for some in ids if len(some)})
    with folder.writing("ids.parquet") as path:
        pq.write_table(pa.table({"id": pa.chunked_array([x.cast(form) for x in ids])}), path)
    placed = []
    for table, rows in zip(tables, met, strict=True):
        kind = types.number(table.type)
        name = names[kinds.index(kind)]
        table.leave_out_ends(types.ends)
        span = spans[name]
        numbering = Numbering(numbers[kind][rows] - np.int32(span.start), len(span))
        find = partial(_find, copy(types), list(types.ids), kind, numbers[kind])
        placed.append(Placed(table, name, slice(span.start, span.stop), numbering, find))
        if lacking := int((numbering.row < 0).sum()):
            say(f"{table.tables} has no row for {counted(lacking, 'node')} named elsewhere")
    return Order(spans, [numbers[kind] for kind in range(len(kinds))], placed)


def _find(types: NodeTypes, kept: list, kind: int, nodes: np.ndarray, ids: pa.Array) -> np.ndarray:
    types.ids = kept
    return nodes[types.find(kind, ids)]
