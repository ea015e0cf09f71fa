"""Read the edge table into DuckDB, and find the ids in it that no node has."""

from collections.abc import Iterator
from contextlib import contextmanager

import duckdb
import pyarrow as pa

from transgnn.errors import RunError
from transgnn.execution.threads import num_threads
from transgnn.ingest.cells import Faults, counted, fault, quoted
from transgnn.ingest.ids import read_ids
from transgnn.ingest.tables import Tables
from transgnn.progress import warn
from transgnn.storage.folder import Folder

Database = duckdb.DuckDBPyConnection

MAX_THREADS = 8
MIN_PER_THREAD, MAX_PER_THREAD = 2**28, 2**30  # bytes
SHARE = 0.4  # of the budget; the ids take much of the rest, and DuckDB overshoots its limit


@contextmanager
def database(scratch: Folder, budget: int) -> Iterator[Database]:
    """Yield a database that spills to `scratch`. No name or path of the user's enters its SQL."""
    limit = max(int(SHARE * budget), MIN_PER_THREAD)
    threads = min(num_threads(), MAX_THREADS, limit // MIN_PER_THREAD)
    settings: dict[str, str | bool | int | float | list[str]] = {
        "threads": threads,
        "memory_limit": f"{min(limit, threads * MAX_PER_THREAD)}B",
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
            "Set TMPDIR to a folder on a larger disk, or raise memory.host."
        ) from None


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
    cure = "Add those nodes, or set data.edges.unknown=drop or data.edges.unknown=add."
    if not db.execute("SELECT 1 FROM pairs LIMIT 1").fetchall():
        cure += f' If the ids are not in column "{nodes.names[0]}", set data.nodes.id.'
    raise fault(
        tables.place(place),
        tables.names[source_known],
        value,
        f"which is not an id in {nodes}",
        count,
        cure,
    )
