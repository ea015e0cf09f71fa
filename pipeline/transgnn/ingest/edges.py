"""Read the edge table into DuckDB, and find the ids in it that no node has."""

from collections.abc import Iterator
from contextlib import contextmanager

import duckdb
import numpy as np
import pyarrow as pa

from transgnn.errors import RunError
from transgnn.execution.threads import num_threads
from transgnn.ingest.cells import Cells, Faults, as_text, counted, fault, quoted
from transgnn.ingest.edge_files import EdgeFiles
from transgnn.ingest.ids import read_ids
from transgnn.ingest.nodes import read_split
from transgnn.ingest.tables import ROW_BITS, Tables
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
            connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
            yield connection
    except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
        cause = str(error).partition("\n")[0]
        raise RunError(
            f"sorting the edges ran out of room in {scratch} ({cause}).\n"
            "Set TMPDIR to a folder on a larger disk, or raise memory.host."
        ) from None


def load_edges(db: Database, files: EdgeFiles) -> tuple[int, list[set[pa.DataType]]]:
    """Fill the table `given` with the ids as text. Return its rows, and each end's types of id."""
    db.execute(
        """CREATE TABLE given
        (source VARCHAR, target VARCHAR, place BIGINT, part TINYINT, time DOUBLE)"""
    )
    faults, rows = Faults(files.tables.place), 0
    kinds: list[set[pa.DataType]] = [set(), set()]
    for batch in files.tables.batches("reading edges"):
        cells, places = dict(zip(files.roles, batch, strict=True)), batch[0].places
        block = {}
        for end, found in zip(("source", "target"), kinds, strict=True):
            block[end], kind = read_ids(cells[end], faults)
            found.add(kind)
        part = np.full(len(places), files.parts[places[0] >> ROW_BITS], np.int8)
        if "split" in cells:
            part = np.maximum(read_split(cells["split"], faults), part)
        time = _times(db, cells["time"], faults) if "time" in cells else np.zeros(len(places))
        block |= {"place": places, "part": part, "time": time}
        db.from_arrow(pa.table(block)).insert_into("given")
        rows += len(places)
    faults.refuse()
    return rows, kinds


def _times(db: Database, cells: Cells, faults: Faults) -> np.ndarray:
    given = db.from_arrow(pa.table({"cell": as_text(cells.trimmed(), "a time")}))
    parsed = given.select(
        "coalesce(try_cast(cell AS DOUBLE), epoch(try_cast(cell AS TIMESTAMPTZ)))"
    )
    times = parsed.to_arrow_table()[0].to_numpy()
    problem = "which is not a time"
    faults.note(cells, ~np.isfinite(times), problem, "Write a number, or as 2024-12-31 23:59:00.")
    return times


def unknown_ids(db: Database, ids: pa.Array, ends: list[str]) -> pa.Array:
    """Return the ids that the columns `ends` of the edges name and `ids` lacks."""
    db.register("listed", pa.table({"id": ids}))
    found = db.sql(
        f"""SELECT DISTINCT id
        FROM (SELECT unnest([{", ".join(ends)}]) AS id FROM given) ANTI JOIN listed USING (id)"""
    ).to_arrow_table()
    db.unregister("listed")
    return found["id"].cast(pa.large_string()).combine_chunks()


def report_dangling(
    db: Database, tables: Tables, ends: list[Tables | None], count: int, unknown: str
) -> None:
    """Refuse, or warn of, the `count` edges to an id that the node table of that end lacks."""
    [(place, source, target, source_known)] = db.execute(
        """SELECT place, source, target, s.id IS NOT NULL
        FROM given LEFT JOIN sources s ON source = s.id LEFT JOIN targets t ON target = t.id
        WHERE s.id IS NULL OR t.id IS NULL ORDER BY place LIMIT 1"""
    ).fetchall()
    value, nodes = target if source_known else source, ends[source_known]
    assert nodes is not None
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
