"""Open an edge table's files, and decide from their first lines which column is which."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from transgnn.config.data import Edges
from transgnn.errors import InputError
from transgnn.graph.split import Split
from transgnn.ingest.edges.shapes import settle_shapes
from transgnn.ingest.edges.triples import RELATIONS, bare_name, ends_by_name, find_relation
from transgnn.ingest.read.cells import quoted
from transgnn.ingest.read.conventions import column_for, id_space
from transgnn.ingest.read.files import File, find_files
from transgnn.ingest.read.json_lines import JsonTable
from transgnn.ingest.read.layout import fold
from transgnn.ingest.read.parquet import ParquetTable
from transgnn.ingest.read.patterns import TRIPLE, PatternTable
from transgnn.ingest.read.tables import (
    Table,
    Tables,
    check_distinct,
    is_named,
    is_position,
    locate,
    matches,
    open_tables,
    own_columns,
    used,
)
from transgnn.ingest.read.text import TextTable
from transgnn.monitor.progress import say, warn

ENDS = ("source", "target")
TYPES = ("type_column", "source_type_column", "target_type_column")
ROLES = (*ENDS, "split", "time", "weight", *TYPES)
PARTS = {"path": Split.TRAIN, "val": Split.VAL, "test": Split.TEST}

Remarks = list[Callable[[], None]]


@dataclass(frozen=True)
class EdgeFiles:
    settings: Edges  # with what the headers' conventions say filled in
    tables: Tables  # a text file's first row counts as its header until `settle_headers`
    roles: list[str]  # of the columns: source, target, then any others
    parts: list[Split]  # of each file
    remarks: Remarks = field(default_factory=list)  # for when they are read, which is once


def find_edge_files(edges: Edges) -> dict[File, Split]:
    """A file that `val` or `test` names is held out, although a folder in `path` holds it too."""
    return {
        file: part
        for name, part in PARTS.items()
        for file in find_files(getattr(edges, name), f"data.edges.{name}")
    }


def column_names(edges: Edges, file: File) -> list[str]:
    """Return the file's own columns that are given by name, and so imply a header."""
    given = own_columns(file, _named(edges).values())
    return [name for name in given if edges.header is True or not is_position(name)]


def open_edges(files: dict[File, Split], edges: Edges) -> EdgeFiles:
    names = column_names(edges, next(iter(files)))
    if names and edges.header is False:
        raise InputError(
            f"data.edges names the column {quoted(names[0])}, but data.edges.header is false.\n"
            "Without a header, give a column's number, from 1, or remove that setting."
        )
    tables = open_tables(list(files), names)
    for table in (x for x in tables if isinstance(x, JsonTable) and x.unit == "entry"):
        raise InputError(
            f"{table.file} seems to hold a value or a list for each id, and no rows of edges.\n"
            'Write an object for each edge, as {"source": 1, "target": 2}.'
        )
    edges = _by_convention(tables[0], edges)
    named = _named(edges)
    if edges.format == "lists" and named:
        raise InputError(
            f"data.edges.{next(iter(named))} is a column, but data.edges.format=lists has none.\n"
            "Remove one of the two settings."
        )
    remarks: Remarks = []
    edges = _by_konect(tables[0], edges, remarks)
    tables = settle_shapes(tables, edges, named)
    if isinstance(tables[0], PatternTable) and tables[0].pattern == TRIPLE and not edges.type:
        edges = edges.model_copy(update={"type_column": "relation"})
    if not (edges.source or edges.target):
        edges = _find_ends(tables[0], edges, remarks)
    named = _named(edges)
    roles = [*ENDS, *(role for role in ROLES[2:] if role in named)]
    columns = [_positions(table, roles, named, edges.header is True) for table in tables]
    found = Tables(tables, columns, [tables[0].names[at] for at in columns[0]])
    return EdgeFiles(edges, found, roles, list(files.values()), remarks)


def _named(edges: Edges) -> dict[str, str]:
    """Return the columns of the roles, and those that can therefore be no ends."""
    named = {role: name for role in ROLES if (name := getattr(edges, role))}
    for key, names in (("label", edges.label or []), ("features", edges.features or [])):
        named |= {key + f".{at}" * (len(names) > 1): x for at, x in enumerate(names, 1)}
    return named


def gephi_directions(table: Table) -> set[str]:
    """Return what the first rows of Gephi's column Type hold, if the table has that column."""
    if not isinstance(table, TextTable) or not all(matches(table, x) for x in (*ENDS, "type")):
        return set()
    at = matches(table, "type")[0]
    found = {fold(cell) for row in table.layout.body for cell in row.cells[at : at + 1]}
    return found if found <= {"directed", "undirected", "mixed"} else set()


def _by_convention(table: Table, edges: Edges) -> Edges:
    found = {role: column_for(role, table.names) for role in (*ENDS, "type_column")}
    if gephi_directions(table) or isinstance(table, JsonTable):  # whose keys have no order
        found |= {end: end for end in ENDS if matches(table, end)}
    if (edges.label or edges.features) and all(matches(table, end) for end in ENDS):
        found |= {end: end for end in ENDS if not (edges.source or edges.target)}
    if isinstance(table, ParquetTable) and not (edges.source or edges.target or found["source"]):
        found |= table.index.ends([getattr(edges, role) for role in ROLES])
    if gephi_directions(table) and matches(table, "weight"):
        found["weight"] = "weight"
    found |= {f"{end}_type": id_space(getattr(edges, end) or found[end]) for end in ENDS}
    for name in ("type", "source_type", "target_type"):
        if getattr(edges, name) or getattr(edges, f"{name}_column"):
            found[name] = found[f"{name}_column"] = None
    return edges.model_copy(update={k: v for k, v in found.items() if v and not getattr(edges, k)})


def _is_typed(edges: Edges) -> bool:
    return any(getattr(edges, f"{x}_type") or getattr(edges, f"{x}_type_column") for x in ENDS)


def _by_konect(table: Table, edges: Edges, remarks: Remarks) -> Edges:
    """KONECT marks with `% bip` a file whose columns each count their own nodes from 1."""
    is_marked = isinstance(table, TextTable) and re.match(r"\W?% *bip\b", table.head[0])
    if _is_typed(edges) or not is_marked:
        return edges
    text = 'is marked as bipartite, so its sources have the type "user" and its targets "item"'
    remarks.append(partial(say, f"{table.file} {text}"))
    return edges.model_copy(update={"source_type": "user", "target_type": "item"})


def _find_ends(table: Table, edges: Edges, remarks: Remarks) -> Edges:
    """Name the ends, and any relation, unless they are the first two columns."""
    free, found = _free(table, _located(table, _named(edges), edges.header is True), 2), {}
    is_typed = _is_typed(edges)
    if edges.header is True or (edges.header and not _is_among_ids(table)):
        found = {role: table.names[at] for role, at in ends_by_name(table, free, is_typed).items()}
    if not found and isinstance(table, TextTable) and (seen := find_relation(table, free)):
        (middle, verdict), numbers = seen, [at + 1 for at in free[:3]]
        source, target = (at for at in numbers if at != middle + 1)
        found = {"source": str(source), "target": str(target), "type_column": str(middle + 1)}
        cure = " ".join(
            f"data.edges.{x}={y}" for x, y in found.items() if x in ENDS or not edges.type
        )
        doubt = f"{table.file} may hold triples, with the relation in column {middle + 1}."
        cure = f"If so, set {cure}. If not, set data.edges.source={numbers[0]}."
        if verdict == "unclear":
            raise InputError(f"{doubt}\n{cure}")
        if verdict == "odd":
            remarks.append(partial(warn, f"{doubt} It is read as ids. {cure}"))
            return edges
    if edges.type or edges.type_column:
        found.pop("type_column", None)
    if found:
        shown = (
            f"{role.removesuffix('_column')} in column {quoted(x)}" for role, x in found.items()
        )
        remarks.append(partial(say, f"{table.file}: each edge has its {', '.join(shown)}"))
    elif not (edges.type or edges.type_column):
        for name in [table.names[at] for at in free if bare_name(table.names[at]) in RELATIONS][:1]:
            text = f"the edges have one type, unless you set data.edges.type_column={name}"
            remarks.append(partial(say, f"{table.file}: {text}"))
    return edges.model_copy(update=found)


def _is_among_ids(table: Table) -> bool:
    if not isinstance(table, TextTable):
        return False
    named, below = (
        list(filter(None, table.names)),
        {x for row in table.layout.body for x in row.cells},
    )
    return named != ["0", "1"] and any(name.isdecimal() or name in below for name in named)


def _located(table: Table, named: dict[str, str], header: bool) -> dict[str, int]:
    is_headed = header or not isinstance(table, TextTable)
    return {role: locate(table, x, f"data.edges.{role}", is_headed) for role, x in named.items()}


def _free(table: Table, found: dict[str, int], missing: int) -> list[int]:
    """Return the columns that may take the `missing` roles."""
    free = [at for at in used(table) if at not in found.values()]
    # An empty first cell is the index that pandas writes, unless the row is an edge itself.
    if len(free) > missing and not _is_among_ids(table):
        return [at for at in free if is_named(table.names[at])] or free
    return free


def _positions(table: Table, roles: list[str], named: dict[str, str], header: bool) -> list[int]:
    found, missing = _located(table, named, header), len(set(roles) - set(named))
    free = _free(table, found, missing)
    if len(free) < missing and found:
        role, at = next(iter(found.items()))
        raise InputError(
            f"{table.file}: data.edges.{role} takes column {at + 1}, which leaves too few for a "
            "source and a target.\nRemove that setting, or add the column."
        )
    if len(free) < missing:
        raise InputError(
            f"{table.file} has only the column {quoted(table.names[0])}, but edges need a "
            "source and a target.\nSeparate them by a comma, semicolon, tab, bar or space."
        )
    positions = [found[role] if role in found else free.pop(0) for role in roles]
    taken = dict(zip(roles, positions, strict=True)) | found
    check_distinct(table, [(f"data.edges.{role}", at) for role, at in taken.items()])
    return positions
