"""Give each row its id, its parents' ids and its time, and drop those after `data.until`.

The result for table i is `r{i}`: `b{i}` with `id`, `p{k}` for its foreign key k, and `born`.
"""

from dataclasses import dataclass, field

from transgnn.errors import InputError
from transgnn.ingest.columns.numbers import MISSING
from transgnn.ingest.database.layout import ForeignKey, Laid
from transgnn.ingest.database.workspace import Workspace
from transgnn.ingest.read.cells import counted, listed, quoted
from transgnn.monitor.progress import warn


def joined(table: Laid) -> str:
    return f"r{table.copied.at}"


def parent_id(key: ForeignKey) -> str:
    return f"p{key.child.keys.index(key)}"


@dataclass
class Joiner:
    space: Workspace
    until: float | None
    # For each table, the keys through which its rows take a time. Parents come first.
    inherits: dict[Laid, list[ForeignKey]] = field(default_factory=dict)
    _begun: set[Laid] = field(default_factory=set)
    _unique: set[tuple[Laid, tuple[str, ...]]] = field(default_factory=set)

    def is_timed(self, table: Laid) -> bool:
        return bool(table.time or self.inherits.get(table))

    @property
    def is_seen(self) -> str:
        """The condition on a row `t`."""
        return "true" if self.until is None else f"coalesce(t.born <= {self.until!r}::DOUBLE, true)"

    def id(self, table: Laid, alias: str) -> str:
        return self.space.key(table.copied, table.key, alias) if table.key else f"{alias}.row"

    def join(self, table: Laid) -> None:
        """A row without a time of its own has that of its latest parent. Cycles pass none on."""
        if table in self._begun:
            return
        self._begun.add(table)
        for key in table.keys:
            self.join(key.parent)
        self._check_key(table)
        timed = [x for x in table.keys if x.parent in self.inherits and self.is_timed(x.parent)]
        columns, joins, times = [f"{self.id(table, 't')} AS id"], list[str](), ["NULL::DOUBLE"]
        for key in table.keys:
            self._require_unique(key.parent, key.targets, table.setting("references"))
            parent, alias = key.parent, f"q{len(joins)}"
            source = joined(parent) if key in timed else self.space.view(parent.copied)
            on = self.space.matching(table.copied, key.columns, parent.copied, key.targets, alias)
            joins.append(f"LEFT JOIN {source} {alias} ON {on}")
            columns.append(f"{self.id(parent, alias)} AS {parent_id(key)}")
            times += [f"{alias}.born"] * (key in timed)
        born = f"coalesce({'t.time, ' * bool(table.time)}greatest({', '.join(times)}))"
        self.space.run(
            f"CREATE TABLE {joined(table)} AS SELECT t.*, {', '.join(columns)}, {born} AS born "
            f"FROM {self.space.view(table.copied)} t {' '.join(joins)}"
        )
        self.inherits[table] = timed
        for key in table.keys:
            self._mention_orphans(key)
        count = table.time and self.space.one(f"SELECT count(*) - count(born) FROM {joined(table)}")
        if count:
            warn(
                f'{table.copied.place}: "{table.time}" is empty in {counted(count, "row")}, which '
                "every example sees. If they are yet to come, name a column that is always filled."
            )

    def _check_key(self, table: Laid) -> None:
        if not table.key:
            return
        view, setting = self.space.view(table.copied), table.setting("key")
        row = self.space.one(f"SELECT min(row) FROM {view} t WHERE {self.id(table, 't')} IS NULL")
        if row is not None:
            raise InputError(
                f"{table.copied.place}, row {row + 1}: the key {listed(table.key)} is empty.\n"
                f"Fill it in, or correct {setting}."
            )
        self._require_unique(table, table.key, setting)

    def _require_unique(self, table: Laid, names: list[str], setting: str) -> None:
        if (table, tuple(names)) in self._unique:
            return
        if found := self.space.repeated(table.copied, names):
            raise InputError(
                f"{table.copied.place}, row {found[1] + 1}: {listed(names)} holds "
                f"{quoted(found[0])}, as an earlier row does, and so is no key.\n"
                f"Remove one of the rows, or correct {setting}."
            )
        self._unique.add((table, tuple(names)))

    def _mention_orphans(self, key: ForeignKey) -> None:
        child, found = key.child, parent_id(key)
        value = self.space.key(child.copied, key.columns, "t")
        lacks = f"{found} IS NULL AND NOT list_contains(?, lower({value}::VARCHAR))"
        matched, count, first = self.space.one(
            f"SELECT count({found}), count(*) FILTER ({lacks}), arg_min({value}, row) "
            f"FILTER ({lacks}) FROM {joined(child)} t WHERE {self.is_seen}",
            *[list(MISSING)] * 2,
        )
        problem = (
            f"{child.copied.place}: in {counted(count, 'row')}, {listed(key.columns)} names no row "
            f'of "{key.parent.name}", first {quoted(first)}.'
        )
        is_declared = any(x.columns == key.columns for x in child.copied.references)
        if count and not (matched or is_declared):
            raise InputError(f"{problem}\nCorrect {child.setting('references')}.")
        if count:
            warn(f"{problem} They get no such edge.")
