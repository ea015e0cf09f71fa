"""Decide from the headers alone which column of a node table is which."""

from dataclasses import dataclass

from transgnn.config.data import Nodes
from transgnn.errors import InputError
from transgnn.ingest.cells import listed
from transgnn.ingest.files import File
from transgnn.ingest.layout import fold
from transgnn.ingest.tables import Table, Tables, find_column, open_table
from transgnn.ingest.text import TextTable

MAX_FEATURES = 2**17
LABEL_NAMES = ("label", "labels", "class", "target")


@dataclass(frozen=True)
class NodeColumns:
    """The node files' columns: id, the label and split if they are read, then possible features."""

    tables: Tables
    has_label: bool
    has_split: bool
    unused_labels: list[str]  # columns that are left out, as their names suggest labels

    @property
    def candidates(self) -> range:
        return range(1 + self.has_label + self.has_split, len(self.tables.names))


def node_columns(files: list[File], nodes: Nodes, labelled: bool) -> NodeColumns:
    """Unless the task is `labelled`, a label or split column is only kept from the features."""
    named = [name for name in (nodes.id, nodes.label, nodes.split) if name is not None]
    tables = [open_table(file, named) for file in files]
    first = tables[0]
    id_at = used(first)[0] if nodes.id is None else find_column(first, nodes.id, "data.nodes.id")
    if labelled and nodes.label is None:
        others = [name for at, name in enumerate(first.names) if name and at != id_at]
        raise InputError(
            "data.nodes.label is not set.\nSet it to the column to predict. "
            + (f"{first.file} has {listed(others)}." if others else f"{first.file} has only ids.")
        )
    roles = [("data.nodes.id", id_at)]
    for setting, name in (("data.nodes.label", nodes.label), ("data.nodes.split", nodes.split)):
        if name is not None:
            roles.append((setting, find_column(first, name, setting)))
    taken, roles = {at for _, at in roles}, roles if labelled else roles[:1]
    rest = [name for at, name in enumerate(first.names) if at not in taken and is_named(name)]
    unused = []
    if nodes.label is None and nodes.features is None:
        unused = [name for name in rest if fold(name) in LABEL_NAMES]
        rest = [name for name in rest if name not in unused]
    wanted = rest if nodes.features is None else nodes.features
    check_width(len(wanted))
    setting = "data.nodes.features"
    roles += [(setting, at) for at in _find_all(first, wanted, setting)]
    check_distinct(first, roles)

    names = [first.names[at] for _, at in roles]
    columns = [_find_all(table, names, f"as {first.file} has") for table in tables[1:]]
    if nodes.features is None:
        for table in tables[1:]:
            _find_all(first, list(filter(is_named, table.names)), f"as {table.file} has")
    positions = [[at for _, at in roles], *columns]
    has_split = labelled and nodes.split is not None
    return NodeColumns(Tables(tables, positions, names), labelled, has_split, unused)


def check_width(width: int) -> None:
    if width > MAX_FEATURES:
        raise InputError(
            f"the node table has {width:,} features, but the most is {MAX_FEATURES:,}.\n"
            "Choose columns with data.nodes.features, or reduce their dimension first."
        )


def looks_like_split(name: str) -> bool:
    words = fold(name).replace("_", " ").replace("-", " ").split()
    return bool({"split", "splits", "fold", "partition", "subset", "mask"} & set(words))


def is_named(name: str) -> bool:
    """Tell a user's column from the row numbers that pandas adds."""
    return bool(name) and not name.startswith(("__index_level_", "Unnamed: "))


def used(table: Table) -> list[int]:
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


def check_distinct(table: Table, roles: list[tuple[str, int]]) -> None:
    seen: dict[int, str] = {}
    for setting, at in roles:
        if at in seen:
            raise InputError(
                f'{table.file}: column "{table.names[at]}" is used as {seen[at]} and again as '
                f"{setting}.\nName another column for one of them."
            )
        seen[at] = setting
