"""A scratch DuckDB over a database's copy. It spills to disk, so no table need fit in memory.

The view `b{i}` is table i with `row`; once it is typed, it also has `time`, and `n{j}` for a column
j of numbers.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from transgnn.config.data import Table
from transgnn.execution.sharing import num_threads
from transgnn.ingest.columns.numbers import read_numbers
from transgnn.ingest.columns.stats import ColumnStats, find_notation
from transgnn.ingest.database.catalog import Copied
from transgnn.ingest.database.copying import batches_of
from transgnn.ingest.database.files import OFFLINE
from transgnn.ingest.edges.values import Values
from transgnn.ingest.problems import reworded
from transgnn.ingest.read.cells import Faults
from transgnn.storage.folder import Folder
from transgnn.storage.space import temporary_folder

LEAST_BYTES, MOST_BYTES, THREAD_BYTES = 2**28, 2**30 + 2**29, 2**28
WRITTEN_VALUES = 2**20


class Workspace:
    def __init__(self, connection: Any, copy: Folder, scratch: Path) -> None:
        self.connection, self.copy, self.scratch = connection, copy, scratch
        self._are_whole: dict[tuple[int, str], bool] = {}
        self._types: dict[int, dict[str, str]] = {}

    def run(self, query: str, *values: Any) -> list[tuple[Any, ...]]:
        return self.connection.execute(query, values).fetchall()

    def one(self, query: str, *values: Any) -> Any:
        """Return the first row, or its only value, or None."""
        row = next(iter(self.run(query, *values)), (None,))
        return row if len(row) > 1 else row[0]

    def view(self, table: Copied) -> str:
        if table.at not in self._types:
            self._attach(table, self.copy.local(f"{table.at}.parquet"))
        return f"b{table.at}"

    def _attach(self, table: Copied, path: Path) -> None:
        rows = self.connection.read_parquet(
            "".join(f"[{x}]" if x in "*?[" else x for x in str(path)),
            file_row_number=True,
            hive_partitioning=False,
        )
        rows = rows.project("* EXCLUDE (file_row_number), file_row_number AS row")
        rows.create_view(f"b{table.at}")
        self._types[table.at] = dict(zip(rows.columns, map(str, rows.types), strict=True))

    def add_types(
        self, table: Copied, time: str | None, numbers: Sequence[str], settings: Table
    ) -> Values:
        """Read them as ingest would, and return the form of the times."""
        stats = {name: ColumnStats() for name in (*numbers, *filter(None, [time]))}
        written = [name for name in stats if self._type(table, name) == "VARCHAR"]
        for batch in batches_of(self.copy, table, written) if written else ():
            for cells in batch:
                stats[cells.name].add(cells)
        clock = Values(settings, {"time": stats[time]} if time else {})
        notation = find_notation(settings.decimal, [stats[x] for x in numbers], "")
        faults, path = (
            Faults(lambda row: f"{table.place}, row {row + 1}"),
            self.scratch / str(table.at),
        )
        source = pq.read_schema(self.copy.local(f"{table.at}.parquet"))
        added = ["time", *(self.number(table, name) for name in numbers)]
        schema = pa.schema([*source, *((name, pa.float64()) for name in added)])
        with pq.ParquetWriter(path, schema) as writer, reworded({"data.edges.": "data.nodes."}):
            for batch in batches_of(self.copy, table, list(table.columns)):
                named = {cells.name: cells for cells in batch}
                empty = np.full(len(batch[0].places), np.nan)
                made = [clock.given_times(named[time], faults) if time else empty]
                # Ingest reports what is wrong with a feature.
                made += [read_numbers(named[x], notation, Faults(), "") for x in numbers]
                arrays = [x.values for x in batch] + [pa.array(x, from_pandas=True) for x in made]
                writer.write_batch(pa.record_batch(arrays, schema))
            faults.refuse()
        self._attach(table, path)
        return clock

    @staticmethod
    def number(table: Copied, name: str) -> str:
        return "n" + table.sql(name)[1:]

    def _type(self, table: Copied, name: str) -> str:
        self.view(table)
        return self._types[table.at][table.sql(name)]

    def _whole(self, table: Copied, name: str, alias: str) -> str | None:
        """Return a key as an integer, if that loses nothing of any row's."""
        if self._type(table, name).endswith(("INT", "INTEGER")):
            return f"{alias}.{table.sql(name)}"
        if (table.at, name) not in self._are_whole:
            text = self.text(table, name, "t")
            query = f"SELECT count({text}) = count_if({text} = try_cast({text} AS BIGINT)::VARCHAR)"
            self._are_whole[table.at, name] = table.columns[name] == "integers" and bool(
                self.one(f"{query} FROM {self.view(table)} t")
            )
        return (
            f"{self.text(table, name, alias)}::BIGINT" if self._are_whole[table.at, name] else None
        )

    def text(self, table: Copied, name: str, alias: str) -> str:
        """Return a key as text. A whole number has no point, however it was stored."""
        column, kind = f"{alias}.{table.sql(name)}", self._type(table, name)
        if kind == "BLOB":
            return f"lower(hex({column}))"
        if kind.endswith(("INT", "INTEGER")) or table.columns[name] not in ("integers", "numbers"):
            return f"{column}::VARCHAR"
        return rf"regexp_replace({column}::VARCHAR, '^(-?\d+)\.0+$', '\1')"

    def key(self, table: Copied, names: Sequence[str], alias: str) -> str:
        """Several columns are joined by `|`. It is NULL if any of them is."""
        if not names[1:]:
            return self._whole(table, names[0], alias) or self.text(table, names[0], alias)
        parts = (
            rf"regexp_replace({self.text(table, x, alias)}, '[|\\]', '\\\0', 'g')" for x in names
        )
        return "(" + " || '|' || ".join(parts) + ")"

    def matching(
        self,
        child: Copied,
        columns: Sequence[str],
        parent: Copied,
        targets: Sequence[str],
        alias: str,
    ) -> str:
        """Return the condition on which the row `t` refers to the row `alias`."""
        tests = []
        for own, other in zip(columns, targets, strict=True):
            sides = self._whole(child, own, "t"), self._whole(parent, other, alias)
            if not all(sides):
                sides = self.text(child, own, "t"), self.text(parent, other, alias)
            tests.append("{} = {}".format(*sides))
        return " AND ".join(tests)

    def repeated(self, table: Copied, names: Sequence[str]) -> tuple[Any, int] | None:
        """Return a value that several rows have, and the last of them."""
        key = self.key(table, names, "t")
        return self.one(
            f"SELECT {key} AS k, max(row) AS last FROM {self.view(table)} t WHERE k IS NOT NULL "
            "GROUP BY k HAVING count(*) > 1 ORDER BY last LIMIT 1"
        )

    def write(self, columns: dict[str, str], rest: str, folder: Folder, name: str) -> int:
        """Store `SELECT columns rest` as Parquet, and return its rows."""
        selected = ", ".join(f"{x} AS o{at}" for at, x in enumerate(columns.values()))
        result = self.connection.sql(f"SELECT {selected} {rest}")
        reader, rows = result.to_arrow_reader(max(WRITTEN_VALUES // len(columns), 1)), 0
        schema = pa.schema(zip(columns, reader.schema.types, strict=True))
        with folder.writing(name) as path, pq.ParquetWriter(path, schema) as writer:
            for batch in reader:
                writer.write_batch(pa.record_batch(batch.columns, schema))
                rows += len(batch)
        return rows


@contextmanager
def workspace(copy: Folder, budget: int) -> Iterator[Workspace]:
    import duckdb

    memory = min(max(budget // 3, LEAST_BYTES), MOST_BYTES)
    settings: dict[str, Any] = OFFLINE | {
        "memory_limit": f"{memory}B",
        "threads": min(num_threads(), memory // THREAD_BYTES),
        "preserve_insertion_order": False,
    }
    with (
        temporary_folder() as scratch,
        duckdb.connect(Path(scratch, "work"), config=settings) as connection,
    ):
        connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        yield Workspace(connection, copy, Path(scratch))
