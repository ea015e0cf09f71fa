"""What ingest made of each table: its columns' roles, its first rows, and what it did not read.

These facts hold no file's name, since a store outlasts a move of its files.
"""

import pyarrow as pa

from transgnn.config.schema import Config
from transgnn.graph.split import Split
from transgnn.ingest.edges.files import ENDS, EdgeFiles
from transgnn.ingest.edges.records import SHOWN, Records
from transgnn.ingest.nodes.order import Order, Placed
from transgnn.ingest.nodes.table import NodeTable
from transgnn.ingest.read.layout import fold
from transgnn.ingest.read.parquet import ParquetTable
from transgnn.ingest.read.tables import Tables, is_named, used
from transgnn.ingest.read.text import TextTable
from transgnn.monitor.progress import warn
from transgnn.storage.artifact import Facts


def understood(config: Config, order: Order, records: Records) -> Facts:
    """Nodes are given by their numbers."""
    by_table: dict[str, list[Placed]] = {}
    for placed in order.tables:
        if "." not in placed.table.place:  # as a file of features has
            by_table.setdefault(placed.table.place, []).append(placed)
    nodes = [
        {"table": _key("nodes", len(config.data.nodes), int(at))} | _of_nodes(views)
        for at, views in by_table.items()
    ]
    edges = [
        {"table": _key("edges", len(config.data.edges), at)} | _of_edges(at, records)
        for at in range(len(records.tables))
    ]
    return {"nodes": nodes, "edges": edges}


def _key(kind: str, count: int, at: int) -> str:
    return f"data.{kind}" + f".{at + 1}" * (count > 1)


def _of_nodes(views: list[Placed]) -> Facts:
    """`views` are the types of one table."""
    table, columns = views[0].table, views[0].table.columns
    roles = dict(zip(columns.roles, table.tables.names, strict=False))
    roles |= {"type": columns.types.names[0]} if columns.types else {}
    rows = sorted(
        (place, int(x.find(pa.array([text], pa.large_string()))[0]))
        for x in views
        for place, text in x.table.rows.firsts
    )
    unread = _unread(table.tables, *filter(None, [columns.types]))
    return {
        "columns": roles,
        "rows": [node for _, node in rows[:SHOWN]],
        "unread": {name: _why_unread(name, table) for name in unread},
    }


def _why_unread(name: str, table: NodeTable) -> str:
    nodes = table.nodes
    if not is_named(name) or (name.isdecimal() and name not in table.tables.tables[0].names):
        return "without a name"
    if fold(name) in (fold(x) for x in (nodes.label, nodes.split) if x):
        return "of no use to a task on edges"
    if name in table.columns.unused_labels:
        return "called like a label"
    if table.fitted is not None:
        return "no feature of the model"
    return "named by no setting" if nodes.features is None else "not in data.nodes.features"


def _of_edges(at: int, records: Records) -> Facts:
    (files, read), types = records.tables[at], records.types.strings().to_pylist()
    rows = []
    for values in zip(*read.firsts.values(), strict=True):
        record = dict(zip(read.firsts, values, strict=True))
        row: Facts = {end: int(record[end]) for end in ENDS}
        if files.settings.type or "type_column" in files.roles:
            row["type"] = types[record["type"]]
        if "split" in files.roles:
            row["split"] = Split(record["part"]).name.lower()
        rows.append(row | read.values.shown(record))
    own = files.settings
    read_later = set(map(fold, (*(own.label or ()), *(own.features or ()))))
    unread = [x for x in _unread(files.tables) if fold(x) not in read_later]
    unread = [] if own.label and own.features is None else unread
    _warn_of_index(files, unread)
    roles = (role.removesuffix("_column").replace("_", " ") for role in files.roles)
    return {
        "columns": dict(zip(roles, files.tables.names, strict=True)),
        "rows": rows,
        "unread": dict.fromkeys(unread, "named by no setting"),
    }


def _warn_of_index(files: EdgeFiles, unread: list[str]) -> None:
    first, ends = files.tables.tables[0], files.tables.names[:2]
    if not isinstance(first, ParquetTable) or files.settings.source or files.settings.target:
        return
    if first.index.may_start_edges(ends) and (level := first.index.levels[0]) in unread:
        warn(
            f'{first.file}: edges go from "{ends[0]}" to "{ends[1]}". If they start at the index, '
            f"set data.edges.source={level}."
        )


def _unread(*read: Tables) -> list[str]:
    """Return the other columns of the same files, by number where they have no name."""
    found: dict[str, None] = {}
    for number, table in enumerate(read[0].tables):
        taken, names = {at for x in read for at in x.columns[number]}, list(table.names)
        if isinstance(table, TextTable) and not (table.has_header or table.given_names):
            names[: table.layout.width] = [""] * table.layout.width
        if len(taken) < len(names):
            held = {*used(table), *(at for at, name in enumerate(names) if name)}
            found |= dict.fromkeys(names[at] or str(at + 1) for at in sorted(held - taken))
    return list(found)
