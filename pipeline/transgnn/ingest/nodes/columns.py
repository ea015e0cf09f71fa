"""Decide from the headers alone which column of a node table is which."""

from collections import defaultdict
from dataclasses import dataclass, field

from transgnn.config.data import Nodes
from transgnn.config.schema import Config
from transgnn.errors import InputError
from transgnn.ingest.nodes.headers import settle_header
from transgnn.ingest.nodes.masks import find_masks
from transgnn.ingest.problems import attempt, report
from transgnn.ingest.read.cells import listed
from transgnn.ingest.read.conventions import column_for
from transgnn.ingest.read.files import File
from transgnn.ingest.read.json_lines import JsonTable
from transgnn.ingest.read.layout import fold
from transgnn.ingest.read.lists import ListsTable
from transgnn.ingest.read.parquet import ParquetTable
from transgnn.ingest.read.tables import (
    ABSENT,
    SAMENESS,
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

LABEL_NAMES = ("label", "labels", "class", "target")
MAX_COLUMNS = 2**16  # that are read as features: each takes time, however few its cells
MAX_MISSING = 8  # columns that are reported, each after a search for its like


@dataclass(frozen=True)
class NodeColumns:
    tables: Tables  # the columns of `roles`, then those that may be features
    roles: list[str]  # "id", then any of "label", "time", and "split" or the masks
    types: Tables | None = None  # the column of types
    kinds: dict[str, str] = field(default_factory=dict)  # that the user gave, by column
    unused_labels: list[str] = field(default_factory=list)  # left out, for their names
    is_label_numeric: bool = False

    @property
    def candidates(self) -> range:
        return range(len(self.roles), len(self.tables.names))


def node_columns(
    files: list[File], nodes: Nodes, config: Config, wanted: list[str] | None = None
) -> NodeColumns:
    """`wanted` are the feature columns of a trained model. Labels are then optional.

    For a task on edges, a label or split column is only kept from the features.
    """
    tables = _open(files, nodes, config)
    if isinstance(tables[0], ListsTable) and config.task.entry.labels:
        nodes = nodes.model_copy(update={"label": nodes.label or "labels"})
    given = {role: name for role in ("label", "split") if (name := getattr(nodes, role))}
    # The first file that has the label names the columns: others may hold unlabelled nodes.
    first = next((x for x in tables if nodes.label and matches(x, nodes.label)), tables[0])
    roles = {"id": _id_column(first, nodes)}
    for role, name in given.items():
        with attempt():
            if not config.trained or is_position(name) or matches(first, name):
                roles[role] = locate(first, name, f"data.nodes.{role}")
    if nodes.time:
        roles["time"] = locate(first, nodes.time, "data.nodes.time")
    if config.task.entry.labels and "label" in roles and (masks := find_masks(first, nodes)):
        roles.pop("split", None)
        roles |= masks
    taken = set(roles.values())
    usual_type = column_for("type_column", first.names)
    if first.names[roles["id"]] == "nodeId" and "labels" in first.names:  # as Neo4j's client has it
        usual_type = "labels"
    type_at = first.names.index(usual_type) if usual_type else None
    if nodes.type_column:
        type_at = locate(first, nodes.type_column, "data.nodes.type_column")
    elif type_at in taken:
        type_at = None
    taken.add(ABSENT if type_at is None else type_at)

    rest = [at for at, name in enumerate(first.names) if at not in taken and is_named(name)]
    if isinstance(first, JsonTable):
        rest.sort(key=first.names.__getitem__)
    declared, unused = nodes.kinds if wanted is None else {}, []
    places = zip(_find_all(first, list(declared), "data.nodes.kinds"), declared, strict=True)
    kinds = {first.names[at]: str(declared[name]) for at, name in places if at != ABSENT}
    if nodes.label is None and nodes.features is None and wanted is None:
        names = [first.names[at] for at in rest if not isinstance(first, ListsTable)]
        unused = [name for name in names if fold(name) in LABEL_NAMES and name not in kinds]
    chosen = nodes.features if wanted is None else wanted
    offered = [first.names[at] for at in rest if first.names[at] not in unused]
    if (count := len(offered if chosen is None else chosen)) > MAX_COLUMNS and wanted is None:
        raise InputError(
            f"{first.file} has {count:,} columns of features, but the most is {MAX_COLUMNS:,}.\n"
            "Choose some with data.nodes.features. Or set that to [], and give the matrix as a "
            ".npy file in data.nodes.feature_files."
        )
    setting = "data.nodes.features" if wanted is None else "a feature of the model"
    features = [
        at
        for at in _find_all(first, offered if chosen is None else chosen, setting)
        if at != ABSENT
    ]
    if not config.task.entry.labels:
        roles = {role: roles[role] for role in ("id", "time") if role in roles}
    settings = [(f"data.nodes.{role}", at) for role, at in roles.items()]
    check_distinct(first, settings + [("data.nodes.features", at) for at in features])

    def across(positions: list[int], optional: list[int]) -> Tables:
        names = [first.names[at] for at in positions]
        may_lack = {first.names[at] for at in optional}
        found = [
            positions if x is first else _find_all(x, names, f"as {first.file} has", may_lack)
            for x in tables
        ]
        return Tables(tables, found, names)

    for table in tables if chosen is None else ():
        _find_all(first, list(filter(is_named, table.names)), f"as {table.file} has")
    is_read = type_at is not None and nodes.type is None
    return NodeColumns(
        across([*roles.values(), *features], [*roles.values()][1:]),
        list(roles),
        across([type_at or 0], []) if is_read else None,
        kinds,
        unused,
        config.task.entry.labels == "number",
    )


def missing_label(columns: list[NodeColumns]) -> InputError:
    cure = "Set data.nodes.path to a node table, and data.nodes.label to one of its columns."
    for table in [part.tables.tables[0] for part in columns][:1]:
        others = [name for name in table.names if name and name != columns[0].tables.names[0]]
        has = f"has {listed(others)}" if others else "has only ids"
        cure = f"Set it to the column to predict. {table.file} {has}."
    return InputError(f"data.nodes.label is not set.\n{cure}")


def _open(files: list[File], nodes: Nodes, config: Config) -> list[Table]:
    given = (nodes.id, nodes.label, nodes.split, nodes.type_column, nodes.time)
    named = own_columns(files[0], filter(None, given))
    # A label that a trained model's input lacks must not decide which line is the header.
    expected = [x for x in named if not is_position(x) and (x == nodes.id or not config.trained)]
    is_alone = len(config.data.nodes) == 1 or nodes.format == "lists"
    is_unnamed = config.task.entry.labels == "flags" and not any(given) and is_alone
    if nodes.format == "lists" or (
        nodes.format == "auto" and is_unnamed and nodes.features is None
    ):
        tables = open_tables(files, [])
        if all(
            isinstance(x, TextTable) and (nodes.format == "lists" or _is_ragged(x)) for x in tables
        ):
            return [ListsTable(file, nodes.header is True, as_edges=False) for file in files]
    named += own_columns(files[0], [*(nodes.features or []), *nodes.kinds])
    tables = open_tables(files, expected)
    is_missed = expected and not any(matches(x, name) for x in tables for name in expected)
    if is_missed and isinstance(first := tables[0], TextTable):
        bare = settle_header(first, nodes.header, [])
        if not bare.has_header and not first.given_names:
            raise InputError(
                f"{first.file} seems to have no header, and so no column {listed(expected)}: it "
                f"starts with {listed(first.names)}.\nAdd a header, or give columns by number."
            )
    return [
        settle_header(table, nodes.header, named) if isinstance(table, TextTable) else table
        for table in tables
    ]


def _is_ragged(table: TextTable) -> bool:
    lengths = {len(line.split()) for line in table.head if line.strip()}
    return table.layout.separator in " \t" and len(lengths) > 2


def _id_column(table: Table, nodes: Nodes) -> int:
    """The first column has the ids, unless it has another role or the columns have no order."""
    name, others = (
        nodes.id or column_for("id", table.names),
        [nodes.label, nodes.split, nodes.time, *(nodes.features or [])],
    )
    if not name and isinstance(table, ParquetTable):
        name = table.index.ids([nodes.type_column, *others])
    is_taken = any(0 in matches(table, other) for other in others[:64] if other)
    if not name and (is_taken or isinstance(table, JsonTable)) and matches(table, "id"):
        name = "id"
    return used(table)[0] if name is None else locate(table, name, "data.nodes.id")


def _find_all(
    table: Table, names: list[str], setting: str, may_lack: set[str] | None = None
) -> list[int]:
    """Return what `locate` would for each name, without a search of a wide header for each."""
    indices: list[dict[str, list[int]]] = []  # for each way, once a name needs it

    def search(name: str) -> list[int]:
        for turn, same in enumerate(SAMENESS):
            if turn == len(indices):
                indices.append(defaultdict(list))
                for at, other in enumerate(table.names):
                    indices[turn][same(other)].append(at)
            if found := indices[turn].get(same(name)):
                return found
        return []

    positions, missing = [ABSENT] * len(names), 0
    for at, name in enumerate(names):
        if len(found := search(name)) == 1:
            positions[at] = found[0]
        elif (found or name not in (may_lack or ())) and missing < MAX_MISSING:
            try:
                positions[at] = locate(table, name, setting, is_headed=bool(found))
            except InputError as error:
                missing += 1
                report(error)
    return positions
