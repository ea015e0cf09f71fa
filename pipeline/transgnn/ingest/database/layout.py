"""Settle each table's keys, time, features and label, from the database and the config."""

from dataclasses import dataclass, field

from transgnn.config.data import Data, DatabaseTable, Nodes
from transgnn.config.section import changed
from transgnn.errors import InputError
from transgnn.graph.schema import Schema
from transgnn.ingest.database.catalog import Copied, Reference, find, lookup
from transgnn.ingest.read.cells import listed
from transgnn.ingest.read.layout import fold
from transgnn.monitor.progress import say

AS_IN_TABLES = {"id": "key", "time": "time", "features": "features", "kinds": "kinds"}


@dataclass(eq=False)
class Laid:
    copied: Copied
    key: list[str] = field(default_factory=list)
    time: str | None = None
    keys: list["ForeignKey"] = field(default_factory=list)
    features: list[str] = field(default_factory=list)
    are_named: bool = False  # the features, by the user
    kinds: dict[str, str] = field(default_factory=dict)
    roles: dict[str, str] = field(default_factory=dict)  # the columns `label` and `split`

    @property
    def name(self) -> str:
        return self.copied.name

    def setting(self, name: str) -> str:
        return f"data.tables.{self.name}.{name}"


@dataclass(eq=False)
class ForeignKey:
    child: Laid
    columns: list[str]
    parent: Laid
    targets: list[str]

    @property
    def name(self) -> str:
        """The edge type's. A column may refer to several tables."""
        others = (x for x in self.child.keys if x is not self and x.columns == self.columns)
        told_apart = f" to {self.parent.name}" * any(others)
        return f"{self.child.name}.{', '.join(self.columns)}{told_apart}"


@dataclass
class Layout:
    tables: list[Laid]  # the node types
    labelled: Laid | None
    labels: Laid | None  # `data.labels.table`, which is among `tables` only if it is aggregated

    @property
    def keys(self) -> list[ForeignKey]:
        return [key for table in self.tables for key in table.keys]


def lay_out(data: Data, catalog: list[Copied], trained: Schema | None = None) -> Layout:
    skipped = {
        lookup(name, [x.name for x in catalog]) for name, own in data.tables.items() if own.skip
    }
    tables = {x.name: Laid(x) for x in catalog if x.name not in skipped}
    if len(set(map(fold, tables))) < len(tables):
        alike = [x for x in tables if sum(fold(x) == fold(y) for y in tables) > 1]
        raise InputError(
            f"data.database has the tables {listed(alike)}, whose names are too alike.\n"
            "Leave one out with data.tables.NAME.skip=true, and read it through a view."
        )

    def named(name: str, setting: str) -> Laid:
        return tables[find(name, tables, f'data.database has no table "{name}" ({setting})')]

    given = {named(x, "data.tables"): own for x, own in data.tables.items() if not own.skip}
    labelled = named(data.labels.type, "data.labels.type") if data.labels.type else None
    for nodes in data.nodes:
        own = {AS_IN_TABLES[x]: value for x, value in changed(nodes).items() if x in AS_IN_TABLES}
        if own or nodes.label:
            table = _with_roles(
                nodes, named(nodes.type, "data.nodes.type") if nodes.type else None, tables
            )
            given[table] = DatabaseTable(**changed(given.get(table, DatabaseTable())) | own)
            labelled = table if nodes.label else labelled
    settings = {table: given.get(table, DatabaseTable()) for table in tables.values()}
    for table, own_settings in settings.items():
        names, time = own_settings.key or table.copied.key, own_settings.time
        table.key = [table.copied.column(x, table.setting("key")) for x in names]
        table.time = time and table.copied.column(time, table.setting("time"))
    for table, own_settings in settings.items():
        _find_keys(table, own_settings, tables)
    for table, own_settings in settings.items():
        _find_features(table, own_settings, list(tables.values()))
    labels = named(data.labels.table, "data.labels.table") if data.labels.table else None
    kept = [x for x in tables.values() if x is not labels or data.labels.aggregate]
    return Layout(_node_types(kept, [labelled, labels], labels, trained), labelled, labels)


def _with_roles(nodes: Nodes, table: Laid | None, tables: dict[str, Laid]) -> Laid:
    """Return the table that `data.nodes` speaks of. A label may be named as `table.column`."""
    label = nodes.label
    if label:
        among = [table] if table else tables.values()
        places = [(x, c) for x in among for c in x.copied.columns]
        full = {f"{x.name}.{c}": (x, c) for x, c in places}
        names = [name for name, (_, c) in full.items() if fold(c) == fold(label)]
        if len(names) > 1 and not table and not lookup(label, full):
            raise InputError(
                f'several tables have a column "{label}".\n'
                f"Set data.nodes.label to one of {listed(names)}."
            )
        if table and names:
            label = table.copied.column(label, "data.nodes.label")
        else:
            name = lookup(label, full) or next(iter(names), label)
            table, label = full[find(name, full, f'data.database has no column "{label}"')]
    if not table:
        raise InputError("data.nodes.type is not set.\nName the table that data.nodes speaks of.")
    named = {"label": label, "split": nodes.split}
    table.roles = {x: table.copied.column(c, f"data.nodes.{x}") for x, c in named.items() if c}
    if table.roles.get("label") in table.copied.key[: len(table.copied.key) == 1]:
        raise InputError(
            f'{table.copied.place}: "{label}" is the key, and so differs in every row.\n'
            "Set data.nodes.label to another column."
        )
    return table


def _find_keys(table: Laid, settings: DatabaseTable, tables: dict[str, Laid]) -> None:
    setting, copied = table.setting("references"), table.copied
    declared = [x for x in copied.references if lookup(x.table, tables)]
    given = {}
    for text, target in settings.references.items():
        names = [text] if lookup(text, copied.columns) else map(str.strip, text.split(","))
        columns = [copied.column(name, setting) for name in names]
        given[frozenset(map(fold, columns))] = (
            _reference(columns, target, tables, setting) if target else None
        )
    declared = [x for x in declared if frozenset(map(fold, x.columns)) not in given]
    found = {}
    for reference in (*declared, *filter(None, given.values())):
        parent = tables[find(reference.table, tables, setting)]
        columns = [copied.column(name, setting) for name in reference.columns]
        targets = [parent.copied.column(x, setting) for x in reference.targets] or parent.key
        if len(targets) != len(columns):
            has = f"the key {listed(targets)}" if targets else "no key"
            raise InputError(
                f'{setting}: {listed(columns)} cannot refer to "{parent.name}", which has {has}.\n'
                f"Set {parent.setting('key')}, or name its columns, as in {parent.name}.id."
            )
        order = tuple(sorted(map(fold, columns))), fold(parent.name)
        found[order] = ForeignKey(table, columns, parent, targets)
    table.keys = [found[order] for order in sorted(found)]


def _reference(columns: list[str], target: str, tables: dict[str, Laid], setting: str) -> Reference:
    cuts = [(target[:at], target[at + 1 :]) for at, x in enumerate(target) if x == "."]
    name, own = next((x for x in [(target, ""), *cuts] if lookup(x[0], tables)), (target, ""))
    name = find(name, tables, f'data.database has no table "{name}" ({setting})')
    targets = [x.strip() for x in own.split(",")] if columns[1:] else [own]
    return Reference(columns=columns, table=name, targets=targets if own else [])


def _find_features(table: Laid, settings: DatabaseTable, tables: list[Laid]) -> None:
    copied, label = table.copied, table.roles.get("label")
    keys = {*table.key, *(c for x in table.keys for c in x.columns)}
    keys |= {c for other in tables for x in other.keys if x.parent is table for c in x.targets}
    keys |= {lookup(c, copied.columns) or c for x in copied.references for c in x.columns} - {
        lookup(text, copied.columns) for text, x in settings.references.items() if x is None
    }
    table.keys = [x for x in table.keys if label not in x.columns]  # its edge would be the answer
    table.kinds = {copied.column(x, table.setting("kinds")): y for x, y in settings.kinds.items()}
    named = [copied.column(x, table.setting("features")) for x in settings.features or ()]
    if wrong := [x for x in named if x in keys or x in table.roles.values()]:
        raise InputError(
            f"{table.setting('features')} has {listed(wrong)}, but a key or a label is never a "
            "feature.\nRemove that."
        )
    taken, table.are_named = (
        {*keys, table.time, *table.roles.values()},
        settings.features is not None,
    )
    offered = named if table.are_named else [x for x in copied.columns if x not in taken]
    table.features = [x for x in dict.fromkeys(offered) if table.kinds.get(x) != "skip"]


def _node_types(
    tables: list[Laid], needed: list[Laid | None], labels: Laid | None, trained: Schema | None
) -> list[Laid]:
    """A model's are those that it was trained on, with the same foreign keys."""
    for table in (x for x in needed if x and not x.copied.rows):
        raise InputError(f"{table.copied.place} has no rows.\nTake the labels from another table.")
    if trained:
        known = {x.name: x for x in tables}
        problem = 'data.database has no table "{}", which the model reads'
        kept = [known[find(x.name, known, problem.format(x.name))] for x in trained.tables]
    else:
        kept = [x for x in tables if x.copied.rows]
    if empty := [x.name for x in tables if x not in kept]:
        say(f"data.database: passed over {listed(empty)}, as {'new' if trained else 'empty'}")
    links = trained and {fold(x.name) for x in trained.links}
    for table in filter(None, (*kept, labels)):
        table.keys = [
            x
            for x in table.keys
            if x.parent in kept and (not links or table not in kept or fold(x.name) in links)
        ]
    return kept
