"""Decide from the headers alone which column is which."""

from dataclasses import dataclass

from transgnn.config.data import Edges, Nodes
from transgnn.errors import InputError
from transgnn.ingest.cells import listed, quoted
from transgnn.ingest.files import File
from transgnn.ingest.layout import fold
from transgnn.ingest.tables import Table, Tables, find_column, open_table
from transgnn.ingest.text import TextTable

MAX_FEATURES = 2**17


@dataclass(frozen=True)
class NodeColumns:
    """The node files' columns: id, label, the split if there is one, then possible features."""

    tables: Tables
    has_split: bool

    @property
    def candidates(self) -> range:
        return range(2 + self.has_split, len(self.tables.names))


def node_columns(files: list[File], nodes: Nodes) -> NodeColumns:
    named = [name for name in (nodes.id, nodes.label, nodes.split) if name is not None]
    tables = [open_table(file, named) for file in files]
    first = tables[0]
    id_at = _used(first)[0] if nodes.id is None else find_column(first, nodes.id, "data.nodes.id")
    if nodes.label is None:
        others = [name for at, name in enumerate(first.names) if name and at != id_at]
        raise InputError(
            "data.nodes.label is not set.\nSet it to the column to predict. "
            + (f"{first.file} has {listed(others)}." if others else f"{first.file} has only ids.")
        )
    roles = [("data.nodes.id", id_at)]
    for setting, name in (("data.nodes.label", nodes.label), ("data.nodes.split", nodes.split)):
        if name is not None:
            roles.append((setting, find_column(first, name, setting)))
    taken = {at for _, at in roles}
    rest = [name for at, name in enumerate(first.names) if at not in taken and _is_named(name)]
    wanted = rest if nodes.features is None else nodes.features
    check_width(len(wanted))
    setting = "data.nodes.features"
    roles += [(setting, at) for at in _find_all(first, wanted, setting)]
    _check_distinct(first, roles)

    names = [first.names[at] for _, at in roles]
    columns = [_find_all(table, names, f"as {first.file} has") for table in tables[1:]]
    if nodes.features is None:
        for table in tables[1:]:
            _find_all(first, list(filter(_is_named, table.names)), f"as {table.file} has")
    positions = [[at for _, at in roles], *columns]
    return NodeColumns(Tables(tables, positions, names), nodes.split is not None)


def edge_columns(files: list[File], edges: Edges) -> Tables:
    """Return the source and target columns. A text file's first row counts as its header."""
    named = {"data.edges.source": edges.source, "data.edges.target": edges.target}
    given = [name for name in named.values() if name is not None]
    if given and edges.header is False:
        raise InputError(
            "data.edges.source and data.edges.target name columns, but data.edges.header is "
            "false.\nWithout a header the first two columns are used: remove those settings."
        )
    tables = [open_table(file, given) for file in files]
    columns: list[list[int]] = []
    for table in tables:
        found = {key: find_column(table, name, key) for key, name in named.items() if name}
        free = [at for at in _used(table) if at not in found.values()]
        if len(free) > 2 - len(found):
            free = [at for at in free if _is_named(table.names[at])] or free
        if len(found) + len(free) < 2:
            raise InputError(
                f"{table.file} has only the column {quoted(table.names[0])}, but edges need a "
                "source and a target.\nSeparate them by a comma, semicolon, tab, bar or space."
            )
        positions = [found[key] if key in found else free.pop(0) for key in named]
        _check_distinct(table, list(zip(named, positions, strict=True)))
        columns.append(positions)
    return Tables(tables, columns, [tables[0].names[at] for at in columns[0]])


def check_width(width: int) -> None:
    if width > MAX_FEATURES:
        raise InputError(
            f"the node table has {width:,} features, but the most is {MAX_FEATURES:,}.\n"
            "Choose columns with data.nodes.features, or reduce their dimension first."
        )


def looks_like_split(name: str) -> bool:
    words = fold(name).replace("_", " ").replace("-", " ").split()
    return bool({"split", "splits", "fold", "partition", "subset", "mask"} & set(words))


def _is_named(name: str) -> bool:
    """Tell a user's column from the row numbers that pandas adds."""
    return bool(name) and not name.startswith(("__index_level_", "Unnamed: "))


def _used(table: Table) -> list[int]:
    """Return the columns other than the blank ones that a spreadsheet leaves as a margin."""
    if not isinstance(table, TextTable):
        return list(range(len(table.names)))
    rows = [table.layout.first, *table.layout.body]
    return [at for at in range(len(table.names)) if any(any(r.cells[at : at + 1]) for r in rows)]


def _find_all(table: Table, names: list[str], setting: str) -> list[int]:
    """Return what `find_column` would for each name, without a search of a wide header for each."""
    index: dict[str, list[int]] = {}
    for at, name in enumerate(table.names):
        index.setdefault(name, []).append(at)
    return [
        index[name][0] if len(index.get(name, [])) == 1 else find_column(table, name, setting)
        for name in names
    ]


def _check_distinct(table: Table, roles: list[tuple[str, int]]) -> None:
    seen: dict[int, str] = {}
    for setting, at in roles:
        if at in seen:
            raise InputError(
                f'{table.file}: column "{table.names[at]}" is used as {seen[at]} and again as '
                f"{setting}.\nName another column for one of them."
            )
        seen[at] = setting
