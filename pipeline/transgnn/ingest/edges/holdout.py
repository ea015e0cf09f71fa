"""Split the edges into train, val and test.

Two nodes are in one part with all that joins them, so neither a repeat nor the reverse of a
held-out edge trains.
"""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pyarrow as pa

from transgnn.config.schema import Config
from transgnn.errors import InputError, RunError
from transgnn.execution.budget import host_budget
from transgnn.execution.sharing import num_threads
from transgnn.graph.split import Split
from transgnn.ingest.edges.chunks import Chunk, Columns
from transgnn.ingest.read.cells import counted
from transgnn.ingest.workers import Workers
from transgnn.monitor.progress import warn
from transgnn.storage.folder import Folder
from transgnn.storage.space import temporary_folder

if TYPE_CHECKING:
    import duckdb

Database: TypeAlias = "duckdb.DuckDBPyConnection"
MAX_THREADS, BATCH = 8, 2**20
MIN_PER_THREAD, MAX_PER_THREAD = 2**28, 2**30  # bytes
NEVER = 2**100  # later than any edge's turn
SHARE = 0.4  # of the budget; DuckDB overshoots its limit


def shares(config: Config) -> tuple[float, float]:
    """Return the shares of the training edges that may be drawn for val and for test."""
    task = config.task
    if any(edges.split or edges.val or edges.test for edges in config.data.edges):
        return task.val_share, 0.0
    return task.val_share, task.entry.test_share if task.test_share == "auto" else task.test_share


def hold_out(
    workers: Workers, chunks: list[Chunk], config: Config, folder: Folder
) -> dict[str, int]:
    """Store the held-out edges and count them. It is one task, which spills to its own disk."""
    return workers.call("ingest", partial(_hold_out, chunks, config, folder, workers.scratch))


def are_held(edges: Columns, scratch: Folder) -> np.ndarray:
    """Mark the edges that `hold_out` took, or whose reverse it took."""
    low, high = (pick(edges["source"], edges["target"]) for pick in (np.minimum, np.maximum))
    keys, held = (low.astype(np.int64) << 32) + high, scratch.array("held")
    order, found = (
        keys.argsort(),
        np.empty(len(keys), bool),
    )  # in order, each search is in the cache
    found[order] = held[held.searchsorted(keys := keys[order])] == keys
    return found


def _hold_out(
    chunks: list[Chunk], config: Config, folder: Folder, scratch: Folder
) -> dict[str, int]:
    fields = {"source": pa.int32(), "target": pa.int32(), "part": pa.int8()}
    schema = pa.schema(
        fields | ({"time": pa.int64(), "tick": pa.int16()} if _by_time(config) else {})
    )
    timed = (_timed(chunk.read()) for chunk in chunks)
    batches = (pa.record_batch([x[name] for name in schema.names], schema) for x in timed)
    budget = host_budget(config.memory)
    with temporary_folder() as temporary, _database(Folder(temporary), budget) as db:
        db.register("pairs", pa.RecordBatchReader.from_batches(schema, batches))
        _part(db, config)
        counts = {part.name.lower(): _store(db, part, folder) for part in (Split.VAL, Split.TEST)}
        held = f"parts WHERE part <> {Split.TRAIN:d}"
        with scratch.creating("held", (1 + _count(db, held),), np.int64) as keys:
            keys[-1], at = 2**63 - 1, 0
            ordered = db.sql(f"SELECT (low::BIGINT << 32) + high FROM {held} ORDER BY ALL")
            for batch in ordered.to_arrow_reader(BATCH):
                keys[at : (at := at + len(batch))] = batch[0].to_numpy()
    return counts


@contextmanager
def _database(scratch: Folder, budget: int) -> Iterator[Database]:
    """Yield a database that spills to `scratch`. No name or path of the user's enters its SQL."""
    import duckdb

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
            yield connection.execute("SET enable_progress_bar = false")
    except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
        # DuckDB stops short of a full disk. Whoever made `scratch` explains one.
        if os.strerror(errno.ENOSPC) in str(error) or "max_temp_directory_size" in str(error):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from None
        cause = str(error).partition("\n")[0]
        is_memory = isinstance(error, duckdb.OutOfMemoryException)
        cure = "Raise memory.host" if is_memory else "Set TMPDIR to another folder"
        raise RunError(f"splitting the edges failed in {scratch} ({cause}).\n{cure}.") from None


def _by_time(config: Config) -> bool:
    return config.data.edges[0].time is not None


def _timed(chunk: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Replace the times by integers in the same order, to which the ticks can be added exactly."""
    if "time" not in chunk:
        return chunk
    sizes = np.abs(chunk["time"]).view(np.int64)
    return chunk | {"time": np.where(chunk["time"] < 0, -sizes, sizes)}


def _part(db: Database, config: Config) -> None:
    """Make the table `parts` with a row for each pair of nodes, and the view `parted` of edges."""
    chance, time = f"hash(low, high, {config.seed:d})::DOUBLE", "min(time::HUGEINT * 65536 + tick)"
    db.execute(
        f"""CREATE TABLE links AS SELECT
            least(source, target) AS low, greatest(source, target) AS high,
            bool_or(source < target) AS up, bool_or(source > target) AS down,
            max(part) AS given, min(part) < max(part) AS mixed,
            {time if _by_time(config) else chance} AS turn
        FROM pairs GROUP BY low, high"""
    )
    if mixed := _count(db, "links WHERE mixed"):
        warn(f"{counted(mixed, 'edge')} in more than one of train, val and test went to the last")
    val_share, test_share = shares(config)
    if _count(db, f"links WHERE given = {Split.VAL:d}"):
        val_share = 0.0
    test_from = _start_of_last(db, test_share, NEVER)
    val_from = _start_of_last(db, val_share, test_from)
    db.execute(
        f"""CREATE TABLE parts AS SELECT low, high, up, down, CASE
            WHEN given <> {Split.TRAIN:d} THEN given WHEN turn >= ? THEN {Split.TEST:d}
            WHEN turn >= ? THEN {Split.VAL:d} ELSE given END AS part FROM links""",
        [test_from, val_from],
    )
    up, down = "up", "down"
    if not config.task.entry.bipartite and not config.data.one_way:
        # Each edge once, and either end as the one that is asked about.
        up, down = "hash(high, low) % 2 = 0", "hash(high, low) % 2 = 1"
    db.execute(
        f"""DROP TABLE links; CREATE VIEW parted AS
        SELECT low AS source, high AS target, part FROM parts WHERE {up}
        UNION ALL SELECT high, low, part FROM parts WHERE {down}"""
    )
    if not _count(db, f"parts WHERE part = {Split.TRAIN:d}"):
        raise InputError(
            f"no edge is left to train on, and task.kind={config.task.kind} learns from edges.\n"
            + (
                "The earliest time must not be that of nearly all edges: remove data.edges.time."
                if _by_time(config)
                else "Add edges between different nodes that are not held out."
            )
        )


def _count(db: Database, rows: str) -> int:
    return db.execute(f"SELECT count(*) FROM {rows}").fetchall()[0][0]


def _start_of_last(db: Database, share: float, end: float) -> float:
    """Return the turn at which `share` of the edges before `end` begins. Ties stay together."""
    free = f"links WHERE given = {Split.TRAIN:d}"
    wanted = int(share * _count(db, free) + 1e-9)
    if not wanted:
        return end
    query = f"SELECT turn FROM {free} AND turn < ? ORDER BY turn DESC LIMIT 1 OFFSET {wanted - 1}"
    found = db.execute(query, [end]).fetchall()
    return found[0][0] if found else -NEVER


def _store(db: Database, part: Split, folder: Folder) -> int:
    rows, at = f"parted WHERE part = {part:d}", 0
    with folder.creating(f"{part.name.lower()}_edges", (_count(db, rows), 2), np.int32) as edges:
        ordered = db.sql(f"SELECT source, target FROM {rows} ORDER BY ALL")
        for batch in ordered.to_arrow_reader(BATCH):
            edges[at : at + len(batch)] = np.column_stack(batch.columns)
            at += len(batch)
    return at
