"""Read the edge table into DuckDB, and find the ids in it that no node has."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from transgnn.config.data import Edges
from transgnn.errors import InputError, RunError
from transgnn.execution.threads import num_threads
from transgnn.ingest.cells import Faults, counted, fault, quoted
from transgnn.ingest.ids import read_ids
from transgnn.ingest.layout import fold
from transgnn.ingest.tables import Table, Tables
from transgnn.ingest.text import TextTable
from transgnn.progress import say, warn
from transgnn.storage.folder import Folder

Database = duckdb.DuckDBPyConnection

MAX_THREADS, MIB_PER_THREAD, MIN_MIB = 8, 256, 768
USUAL_NAME = re.compile(
    r":?(source|target|src|dst|dest|destination|from|to|start|end|head|tail|user|item|node|id)"
    r"[ _.]?(node)?[ _.]?(id)?[ _.]?[12ab]?"
)


@contextmanager
def database(scratch: Folder) -> Iterator[Database]:
    """Yield a database that spills to `scratch`. No name or path of the user's enters its SQL."""
    threads = min(num_threads(), MAX_THREADS)
    settings: dict[str, str | bool | int | float | list[str]] = {
        "threads": threads,
        "memory_limit": f"{max(MIN_MIB, threads * MIB_PER_THREAD)}MiB",
        "temp_directory": str(scratch / "spill"),
        "autoinstall_known_extensions": False,
    }
    try:
        with duckdb.connect(config=settings) as connection:
            connection.execute("SET enable_progress_bar = false")
            yield connection
    except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
        cause = str(error).partition("\n")[0]
        raise RunError(
            f"sorting the edges ran out of room in {scratch} ({cause}).\n"
            "Set TMPDIR to a folder on a larger disk."
        ) from None


def settle_headers(tables: Tables, edges: Edges, ids: pa.Array) -> Tables:
    """Return `tables` with the first row as an edge in each text file that has no header."""
    settled: list[Table] = []
    for table, columns in zip(tables.tables, tables.columns, strict=True):
        if isinstance(table, TextTable) and not (edges.source or edges.target):
            header = edges.header
            if header == "auto":
                header = _has_header(table, list(columns), edges, ids)
            table = replace(table, has_header=header)
        settled.append(table)
    is_named = not isinstance(settled[0], TextTable) or settled[0].has_header
    names = tables.names if is_named else [str(at + 1) for at in tables.columns[0]]
    return Tables(settled, tables.columns, names)


def _has_header(table: TextTable, columns: list[int], edges: Edges, ids: pa.Array) -> bool:
    ends = [table.names[at] for at in columns]
    known = len(pc.unique(ids.filter(pc.is_in(ids, pa.array(ends, ids.type)))))
    place = f"{table.file}, line {table.layout.first.start + 1}: {quoted(', '.join(ends))}"
    if all(USUAL_NAME.fullmatch(fold(end)) for end in ends) and ends[0] != ends[1]:
        # Ids such as node1 and node2 look like names too.
        if known == 0 or (known == 1 and not any(end[-1].isdigit() for end in ends)):
            return True
        if all(end[-1].isdigit() for end in ends):
            return False
    else:
        below = {cell for row in table.layout.body for cell in row.cells}
        if known or below & set(ends) or all(end.isdigit() for end in ends):
            return False
        if edges.unknown != "add":
            say(f"{place} is taken as the header, since no node has such an id")
            return True
    raise InputError(
        f"{place} may be a header or an edge.\nSet data.edges.header to true or false."
    )


def load_edges(db: Database, tables: Tables) -> int:
    """Fill the table `given` with the ids as text, and return the number of rows."""
    db.execute("CREATE TABLE given (source VARCHAR, target VARCHAR, place BIGINT)")
    faults = Faults(tables.place)
    rows = 0
    for batch in tables.batches("reading edges"):
        source, target = (read_ids(cells, faults)[0] for cells in batch)
        block = pa.table({"source": source, "target": target, "place": batch[0].places})
        db.from_arrow(block).insert_into("given")
        rows += len(block)
    faults.refuse()
    return rows


def unknown_ids(db: Database, ids: pa.Array) -> pa.Array:
    """Return the ids that edges name and `ids` lacks."""
    db.register("listed", pa.table({"id": ids}))
    found = db.sql(
        """SELECT DISTINCT id
        FROM (SELECT unnest([source, target]) AS id FROM given) ANTI JOIN listed USING (id)"""
    ).to_arrow_table()
    db.unregister("listed")
    return found["id"].cast(pa.large_string()).combine_chunks()


def report_dangling(db: Database, tables: Tables, nodes: Tables, count: int, unknown: str) -> None:
    """Refuse, or warn of, the `count` edges to an id that the table `nodes` lacks."""
    [(place, source, target, source_known)] = db.execute(
        """SELECT place, source, target, s.id IS NOT NULL
        FROM given LEFT JOIN nodes s ON source = s.id LEFT JOIN nodes t ON target = t.id
        WHERE s.id IS NULL OR t.id IS NULL ORDER BY place LIMIT 1"""
    ).fetchall()
    value = target if source_known else source
    if unknown == "drop":
        warn(f"dropped {counted(count, 'edge')} to ids not in {nodes}, such as {quoted(value)}")
        return
    raise fault(
        tables.place(place),
        tables.names[source_known],
        value,
        f"which is not an id in {nodes}",
        count,
        "Add those nodes, or set data.edges.unknown=drop or data.edges.unknown=add.",
    )
