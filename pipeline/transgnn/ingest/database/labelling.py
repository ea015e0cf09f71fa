"""Labels from a database: one of its tables, or what a linked table does within a horizon."""

import math
from dataclasses import dataclass

from transgnn.config.data import Labels
from transgnn.errors import InputError
from transgnn.ingest.database.borrowing import EXACT
from transgnn.ingest.database.joining import Joiner, joined, parent_id
from transgnn.ingest.database.layout import ForeignKey, Laid, Layout
from transgnn.ingest.events.times import delay_in_units
from transgnn.ingest.read.cells import listed
from transgnn.monitor.progress import say
from transgnn.storage.artifact import Facts
from transgnn.storage.folder import Folder

FILE = "labels.parquet"
MIN_TIMES, MAX_TIMES = 3, 48
MAX_EXAMPLES = 2**24  # of the past; with more rows, there are fewer times
DAY = 86_400
VALUES = {
    "none": "a.rows IS NULL",
    "any": "a.rows IS NOT NULL",
    "count": "coalesce(a.rows, 0)",
    "sum": "coalesce(a.total, 0)",
    "mean": "a.total / a.given",
    "min": "a.least",
    "max": "a.most",
}


def way_to_labelled(layout: Layout, labels: Labels) -> list[ForeignKey]:
    """Return the foreign keys that lead from `data.labels.table` to the rows that get labels."""
    table, wanted = layout.labels, layout.labelled
    assert table
    column = labels.id and table.copied.column(labels.id, "data.labels.id")
    ways = [[key] for key in table.keys if not column or column in key.columns]
    reached = {table}
    while ways and wanted and not any(way[-1].parent is wanted for way in ways):
        reached |= {way[-1].child for way in ways}
        ways = [[*x, key] for x in ways for key in x[-1].parent.keys if key.child not in reached]
    ways = [way for way in ways if not wanted or way[-1].parent is wanted]
    if len(ways) == 1 or (not ways and not labels.aggregate):
        return next(iter(ways), [])
    if not ways:
        target = f'"{wanted.name}"' if wanted else "another table"
        raise InputError(
            f"{table.copied.place} does not refer to {target}, so it can give no labels.\n"
            f"Set {table.setting('references')}."
        )
    raise InputError(
        f"{table.copied.place} could label rows through any of {listed([x[0].name for x in ways])}."
        "\nName their table in data.labels.type, or the column in data.labels.id."
    )


def copy_labels(
    table: Laid, way: list[ForeignKey], labels: Labels, joiner: Joiner, folder: Folder
) -> Facts:
    """Return the settings that read the file."""
    copied, space = table.copied, joiner.space
    own = (
        way[0].columns
        if way
        else [copied.column(labels.id or next(iter(copied.columns)), "data.labels.id")]
    )
    ids = [f"t.{parent_id(x)}::VARCHAR" for x in way[:1]] + [
        f"{space.key(copied, own, 't')}::VARCHAR"
    ]
    if way[1:]:
        raise InputError(
            f'{copied.place} does not refer to "{way[-1].parent.name}" itself.\n'
            "Correct data.labels.type."
        )
    columns = {", ".join(own): f"coalesce({', '.join(ids)})"}
    for role in ("time", "split", "type_column"):
        name = getattr(labels, role) or (table.time if role == "time" else None)
        columns |= (
            {name: f"t.{copied.sql(copied.column(name, f'data.labels.{role}'))}"} if name else {}
        )
    for name in labels.label or ():
        columns[name] = f"t.{copied.sql(copied.column(name, 'data.labels.label'))}"
    space.write(columns, f"FROM {joined(table)} t ORDER BY row", folder, FILE)
    return {"id": ", ".join(own), "time": labels.time or table.time}


@dataclass
class Maker:
    """At regular times, one horizon apart, each row gets what its linked rows do from then on."""

    layout: Layout
    way: list[ForeignKey]
    labels: Labels
    joiner: Joiner
    seconds: float | None  # in a unit of time
    has_dates: bool

    def write(self, shown_time: str, folder: Folder) -> Facts:
        """`shown_time` turns `{}` into the form of the tables' times."""
        space, labelled = self.joiner.space, self.way[-1].parent
        self._gather()
        horizon, active = (
            delay_in_units(getattr(self.labels, x), self.seconds, f"data.labels.{x}")
            for x in ("horizon", "active")
        )
        assert horizon
        count, end, now = self._times(horizon, labelled)
        space.run(
            "CREATE TABLE moments AS SELECT k, ? - k * ? AS moment FROM range(1, ? + 1) r(k) "
            "UNION ALL SELECT 0, ?",
            *(end, horizon, count, now),
        )
        exists = "t.born IS NULL OR t.born < m.moment" if labelled.time else "l.born IS NOT NULL"
        recent = "true" if active is None else f"l.born >= m.moment - {active!r}::DOUBLE"
        # A row that has no time may be new at any moment, so it counts from its first linked row.
        rest = f"""FROM {joined(labelled)} t CROSS JOIN moments m
            ASOF LEFT JOIN (SELECT id, coalesce(born, '-inf') AS born FROM linked) l
                ON l.id = t.id AND l.born < m.moment
            LEFT JOIN (
                SELECT id, k, count(*) AS rows, count(amount) AS given, min(amount) AS least,
                    max(amount) AS most, sum(try_cast(amount AS {EXACT}))::DOUBLE AS total
                FROM (
                    SELECT *, ceil(({end!r}::DOUBLE - born) / {horizon!r}::DOUBLE) AS k
                    FROM linked WHERE counts
                ) GROUP BY id, k
            ) a ON a.id = t.id AND a.k = m.k
            WHERE {self.joiner.is_seen} AND ({exists} OR (m.k = 0 AND t.born IS NULL)) AND {recent}
                AND (m.k = 0 OR ({VALUES[str(self.labels.aggregate)]}) IS NOT NULL)
            ORDER BY m.moment, t.id"""
        label = f"CASE WHEN m.k > 0 THEN {VALUES[str(self.labels.aggregate)]} END"
        columns = {"id": "t.id", "time": shown_time.format("m.moment"), "label": label}
        if not space.write(columns, rest, folder, FILE):
            raise InputError("data.labels makes no label.\nLengthen data.labels.active.")
        say(f'labels: made for "{labelled.name}" at {count} past times, and asked for now')
        return {"id": "id", "time": "time", "label": ["label"]}

    def _gather(self) -> None:
        table, space = self.way[0].child, self.joiner.space
        if not self.joiner.is_timed(table):
            raise InputError(
                f"{table.copied.place} has no time, so nothing lies within a horizon.\n"
                f"Set {table.setting('time')}."
            )
        amount, tests, values = "NULL::DOUBLE", ["true"], []
        for name in self.labels.label or ():
            name = table.copied.column(name, "data.labels.label")
            if table.copied.columns[name] not in ("integers", "numbers"):
                raise InputError(
                    f'{table.copied.place}: column "{name}" holds no numbers.\n'
                    "Set data.labels.label to one that does."
                )
            amount = f"t.{space.number(table.copied, name)}"
        for name, allowed in self.labels.where.items():
            column = space.text(table.copied, table.copied.column(name, "data.labels.where"), "t")
            tests.append(f"list_contains(?, {column})")
            values.append(allowed)
        joins, last = [], f"t.{parent_id(self.way[0])}"
        for at, key in enumerate(self.way[1:]):
            joins.append(f"JOIN {joined(key.child)} w{at} ON w{at}.id = {last}")
            last = f"w{at}.{parent_id(key)}"
        space.run(
            f"CREATE TABLE linked AS SELECT {last} AS id, t.born, {amount} AS amount, "
            f"{' AND '.join(tests)} AS counts FROM {joined(table)} t {' '.join(joins)} "
            f"WHERE {self.joiner.is_seen}",
            *values,
        )
        if not space.one("SELECT count(born) FROM linked WHERE counts AND id IS NOT NULL"):
            raise InputError(
                f"{table.copied.place} has no row that would count for a label.\n"
                "Correct data.labels.where, or data.until."
            )

    def _times(self, horizon: float, labelled: Laid) -> tuple[int, float, float]:
        """Return how many lie in the past, where the last one's horizon ends, and the present."""
        space, seen = self.joiner.space, self.joiner.is_seen
        first, last, are_days, are_whole = space.one(
            f"SELECT min(born), max(born), bool_and(born % {DAY} = 0), bool_and(born % 1 = 0) "
            "FROM linked"
        )

        def after(time: float) -> float:
            tick = DAY if self.has_dates and are_days else float(self.has_dates or are_whole)
            return max((time // tick + 1) * tick if tick else time, math.nextafter(time, math.inf))

        lasts = (
            space.one(f"SELECT max(born) FROM {joined(x)} t WHERE {seen}")
            for x in self.layout.tables
        )
        end, now = after(last), after(max(x for x in lasts if x is not None))
        if (count := math.ceil((end - first) / horizon) - 1) < MIN_TIMES:
            raise InputError(
                f"{self.way[0].child.copied.place} covers {(end - first) / horizon:.1f} horizons, "
                f"but training, validation and the test need over {MIN_TIMES}.\n"
                "Shorten data.labels.horizon."
            )
        most = max(min(MAX_EXAMPLES // labelled.copied.rows, MAX_TIMES), MIN_TIMES)
        return min(count, most), end, now
