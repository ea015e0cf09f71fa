"""Open the edge files, and decide from their first lines which column is which."""

from dataclasses import dataclass

from transgnn.config.data import Edges
from transgnn.errors import InputError
from transgnn.graph.split import Split
from transgnn.ingest.cells import counted, quoted
from transgnn.ingest.columns import check_distinct, is_named, used
from transgnn.ingest.files import File, find_files
from transgnn.ingest.lists import ListsTable, holds_lists
from transgnn.ingest.tables import Table, Tables, find_column, matches, open_table
from transgnn.ingest.text import TextTable

ROLES = ("source", "target", "split", "time")
PARTS = {"path": Split.TRAIN, "val": Split.VAL, "test": Split.TEST}


@dataclass(frozen=True)
class EdgeFiles:
    tables: Tables  # a text file's first row counts as its header until `settle_headers`
    roles: list[str]  # of the columns: source, target, then any of split and time
    parts: list[Split]  # of each file


def find_edge_files(edges: Edges) -> dict[File, Split]:
    """A file that `val` or `test` names is held out, although a folder in `path` holds it too."""
    return {
        file: part
        for name, part in PARTS.items()
        for file in find_files(getattr(edges, name), f"data.edges.{name}")
    }


def column_names(edges: Edges) -> list[str]:
    """Return the columns that are given by name, and so imply a header."""
    given = filter(None, (getattr(edges, role) for role in ROLES))
    return [name for name in given if edges.header is True or not name.isdecimal()]


def open_edges(files: dict[File, Split], edges: Edges) -> EdgeFiles:
    names = column_names(edges)
    if names and edges.header is False:
        raise InputError(
            f"data.edges names the column {quoted(names[0])}, but data.edges.header is false.\n"
            "Without a header, give a column's number, from 1, or remove that setting."
        )
    tables = [open_table(file, names) for file in files]
    named = {role: name for role in ROLES if (name := getattr(edges, role))}
    if edges.format == "lists" and named:
        raise InputError(
            f"data.edges.{next(iter(named))} is a column, but data.edges.format=lists has none.\n"
            "Remove one of the two settings."
        )
    texts = [table for table in tables if isinstance(table, TextTable)]
    may_be_lists = edges.format == "auto" and not named
    if edges.format == "lists" or (may_be_lists and any(map(holds_lists, texts))):
        tables = [
            ListsTable(table.file, edges.header is True) if isinstance(table, TextTable) else table
            for table in tables
        ]
    roles = [*ROLES[:2], *(role for role in ROLES[2:] if role in named)]
    columns = [_positions(table, roles, named, edges.header is True) for table in tables]
    found = Tables(tables, columns, [tables[0].names[at] for at in columns[0]])
    return EdgeFiles(found, roles, list(files.values()))


def _positions(table: Table, roles: list[str], named: dict[str, str], header: bool) -> list[int]:
    found = {
        role: _position(table, name, f"data.edges.{role}", header) for role, name in named.items()
    }
    free, missing = [at for at in used(table) if at not in found.values()], len(roles) - len(found)
    if len(free) > missing:
        free = [at for at in free if is_named(table.names[at])] or free
    if len(free) < missing:
        raise InputError(
            f"{table.file} has only the column {quoted(table.names[0])}, but edges need a "
            "source and a target.\nSeparate them by a comma, semicolon, tab, bar or space."
        )
    positions = [found[role] if role in found else free.pop(0) for role in roles]
    check_distinct(
        table, [(f"data.edges.{role}", at) for role, at in zip(roles, positions, strict=True)]
    )
    return positions


def _position(table: Table, name: str, setting: str, header: bool) -> int:
    is_header = header or not isinstance(table, TextTable)
    if not name.isdecimal() or (is_header and matches(table, name)):
        return find_column(table, name, setting)
    if not 1 <= int(name) <= len(table.names):
        raise InputError(
            f"{setting} is {name}, but {table.file} has {counted(len(table.names), 'column')}.\n"
            "Count them from 1."
        )
    return int(name) - 1
