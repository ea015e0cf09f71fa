"""Columns that a table takes from its neighbours: sums of rows that come with it, and lookups."""

from dataclasses import dataclass, field

from transgnn.graph.schema import Link
from transgnn.ingest.columns.choice import may_be_id
from transgnn.ingest.database.joining import Joiner, joined, parent_id
from transgnn.ingest.database.layout import ForeignKey, Laid

MAX_SUMMED, MAX_LOOKED_UP = 8, 16
# The sum of floats depends on their order, and that on the threads.
EXACT = "DECIMAL(38, 12)"


def numbers_of(table: Laid) -> list[str]:
    """Return its first features that are amounts."""

    def is_amount(name: str) -> bool:
        if name in table.kinds:
            return table.kinds[name] == "number"
        holds = table.copied.columns[name]
        return holds == "numbers" or (holds == "integers" and not may_be_id(name))

    return list(filter(is_amount, table.features))[:MAX_SUMMED]


def link_of(key: ForeignKey, joiner: Joiner, labelled: Laid | None, is_learned: bool) -> Link:
    """Rows with times of their own are counted in windows, and others once and for all."""
    child, parent = key.child, key.parent
    link = Link(name=key.name, child=child.name, parent=parent.name)
    if not is_learned:
        return link
    through = joiner.inherits[child]
    link.is_timed = bool(child.time or set(through) - {key})
    if not child.time and (key in through or not through):
        link.summed = numbers_of(child)
    if child is labelled:
        link.looked_up = [x for x in parent.features if _describes(parent, x, joiner)]
        del link.looked_up[MAX_LOOKED_UP:]
    return link


def _describes(table: Laid, name: str, joiner: Joiner) -> bool:
    """A value that names its row would be a key."""
    holds, column = table.copied.columns[name], table.copied.sql(name)
    if holds in ("dates", "other") or name in numbers_of(table):
        return holds != "other"
    query = f"SELECT 2 * count(DISTINCT {column}) <= count({column}) FROM {joined(table)} t"
    return joiner.space.one(f"{query} WHERE {joiner.is_seen}")


@dataclass
class Borrowed:
    """What a query on a table `t` needs for them."""

    columns: dict[str, str] = field(default_factory=dict)
    joins: list[str] = field(default_factory=list)
    kinds: dict[str, str] = field(default_factory=dict)
    tables: dict[str, str] = field(default_factory=dict)

    def _add(self, name: str, expression: str, table: Laid, kind: str | None) -> None:
        self.columns[name], self.tables[name] = expression, table.name
        self.kinds |= {name: kind} if kind else {}

    def add_sums(self, key: ForeignKey, names: list[str], joiner: Joiner) -> None:
        """Only rows that exist as soon as their parent does count."""
        child, alias = key.child, f"s{len(self.joins)}"
        values = [
            joiner.space.number(child.copied, child.copied.column(x, key.name)) for x in names
        ]
        sums = [
            f"sum(try_cast(t.{x} AS {EXACT}))::DOUBLE AS sum{at}, count(t.{x}) AS count{at}"
            for at, x in enumerate(values)
        ]
        self.joins.append(
            f"LEFT JOIN (SELECT {', '.join(['p.id', 'count(*) AS rows', *sums])} "
            f"FROM {joined(child)} t JOIN {joined(key.parent)} p ON p.id = t.{parent_id(key)} "
            f"WHERE t.born IS NULL OR t.born <= p.born GROUP BY p.id) {alias} ON {alias}.id = t.id"
        )
        by = f" by {', '.join(key.columns)}" * (sum(x.parent is key.parent for x in child.keys) > 1)
        self._add(f"count of {child.name}{by}", f"coalesce({alias}.rows, 0)", child, "number")
        for at, name in enumerate(names):
            total, shown = f"{alias}.sum{at}", f"{child.name}.{name}{by}"
            self._add(f"sum of {shown}", f"coalesce({total}, 0)", child, "number")
            self._add(f"mean of {shown}", f"{total} / {alias}.count{at}", child, "number")

    def add_lookups(self, key: ForeignKey, names: list[str]) -> None:
        parent, alias = key.parent, f"s{len(self.joins)}"
        self.joins.append(
            f"LEFT JOIN {joined(parent)} {alias} ON {alias}.id = t.{parent_id(key)} "
            f"AND ({alias}.born IS NULL OR {alias}.born <= t.born)"
        )
        for name in names:
            column = f"{alias}.{parent.copied.sql(parent.copied.column(name, key.name))}"
            self._add(f"{key.name} > {name}", column, parent, parent.kinds.get(name))
