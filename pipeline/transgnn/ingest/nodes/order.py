"""Put the nodes of all tables and edges in order, by type and then by id, and store the ids."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from transgnn.errors import InputError
from transgnn.graph.store import GraphFacts
from transgnn.ingest.nodes.census import Census
from transgnn.ingest.nodes.id_files import write_ids
from transgnn.ingest.nodes.table import NodeTable
from transgnn.ingest.nodes.types import UNTYPED, NodeTypes
from transgnn.ingest.read.cells import listed
from transgnn.ingest.read.conventions import id_space
from transgnn.ingest.workers import Workers
from transgnn.storage.folder import Folder


@dataclass(frozen=True)
class Placed:
    """A table whose rows have their nodes."""

    table: NodeTable
    node_type: str  # as the store calls it
    nodes: slice  # all of that type
    find: Callable[[pa.Array], np.ndarray]  # the node of each of the table's ids


@dataclass(frozen=True)
class Order:
    spans: dict[str, range]
    tables: list[Placed]

    @property
    def num_nodes(self) -> int:
        return sum(map(len, self.spans.values()))


def take_census(
    workers: Workers, tables: list[NodeTable], ends: list[str], trained: GraphFacts | None
) -> Census:
    """Number the ids of the tables."""
    census = Census(workers, partial(_kinds_in_order, ends, trained))
    types = census.types
    for table in tables:
        if (kind := types.number(table.type)) not in types.tables:
            census.ids[kind].id_types.add(table.rows.id_type)
        census.add(kind, table.rows.spills, is_table=True)
        census.files |= {str(part.file) for part in table.tables.tables}
        types.tables.setdefault(kind, str(table.tables))
        if space := id_space(table.tables.names[0]):
            types.aliases[space] = table.type
    census.number()
    return census


def _kinds_in_order(ends: list[str], trained: GraphFacts | None, types: NodeTypes) -> list[int]:
    """Types that cannot be are refused only after the edges, whose problems come first."""
    names, more = types.names, types.copy()
    with suppress(InputError):
        names = type_order(more, ends, trained)
    return list(dict.fromkeys(map(more.number, names)))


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
    census: Census, names: list[str], tables: list[NodeTable], folder: Folder
) -> Order:
    types, kinds = census.types, list(map(census.types.number, names))
    if not len(census):
        raise InputError("the input names no node.\nAdd a row for each edge.")
    names = names if len(names) > 1 else [UNTYPED]
    spans, start = {}, 0
    for name, kind in zip(names, kinds, strict=True):
        census.warn_of_odd_ids(kind)
        spans[name] = range(start, start := start + len(census.ids[kind]))
    write_ids(census.workers, {x: census.ids[k] for x, k in zip(names, kinds, strict=True)}, folder)
    placed = []
    for table in tables:
        kind = types.number(table.type)
        name, find = names[kinds.index(kind)], partial(types.find, kind)
        table.leave_out_ends(census.ends)
        span = spans[name]
        placed.append(Placed(table, name, slice(span.start, span.stop), find))
    return Order(spans, placed)
