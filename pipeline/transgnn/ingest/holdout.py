"""Split the edges into train, val and test.

Two nodes are in one part with all that joins them, so neither a repeat nor the reverse of a
held-out edge trains.
"""

import numpy as np

from transgnn.config.schema import Config
from transgnn.errors import InputError
from transgnn.graph.split import Split
from transgnn.ingest.adjacency import BATCH_EDGES
from transgnn.ingest.cells import counted
from transgnn.ingest.edges import Database
from transgnn.progress import warn
from transgnn.storage.folder import Folder

TRAINING = f"(FROM parted WHERE part = {Split.TRAIN:d})"


def shares(config: Config) -> tuple[float, float]:
    """Return the shares of the training edges that may be drawn for val and for test."""
    task, edges = config.task, config.data.edges
    if edges.split or edges.val or edges.test:
        return task.val_share, 0.0
    usual = 0.0 if task.kind == "embedding" else 0.1
    return task.val_share, usual if task.test_share == "auto" else task.test_share


def hold_out(db: Database, config: Config, folder: Folder) -> dict[str, int]:
    """Make the view `parted` from the table `pairs`. Store the held-out edges, and count them."""
    chance = f"hash(low, high, {config.seed:d})"
    db.execute(
        f"""CREATE TABLE links AS SELECT
            least(source, target) AS low, greatest(source, target) AS high,
            bool_or(source < target) AS up, bool_or(source > target) AS down,
            max(part) AS given, min(part) < max(part) AS mixed,
            {"min(time)" if config.data.edges.time else chance}::DOUBLE AS turn
        FROM pairs WHERE source <> target GROUP BY low, high"""
    )
    if mixed := _count(db, "links WHERE mixed"):
        warn(f"{counted(mixed, 'edge')} in more than one of train, val and test went to the last")
    val_share, test_share = shares(config)
    if _count(db, f"links WHERE given = {Split.VAL:d}"):
        val_share = 0.0
    test_from = _start_of_last(db, test_share, np.inf)
    val_from = _start_of_last(db, val_share, test_from)
    db.execute(
        f"""CREATE TABLE parts AS SELECT low, high, up, down, CASE
            WHEN given <> {Split.TRAIN:d} THEN given WHEN turn >= ? THEN {Split.TEST:d}
            WHEN turn >= ? THEN {Split.VAL:d} ELSE given END AS part FROM links""",
        [test_from, val_from],
    )
    up, down = "up", "down"
    if config.task.kind != "recommendation" and not config.data.directed:
        # Each edge once, and either end as the one that is asked about.
        up, down = "hash(high, low) % 2 = 0", "hash(high, low) % 2 = 1"
    db.execute(
        f"""DROP TABLE links; CREATE VIEW parted AS
        SELECT low AS source, high AS target, part FROM parts WHERE {up}
        UNION ALL SELECT high, low, part FROM parts WHERE {down}"""
    )
    if not _count(db, TRAINING):
        raise InputError(
            f"no edge is left to train on, and task.kind={config.task.kind} learns from edges.\n"
            + (
                "The earliest time must not be that of nearly all edges: remove data.edges.time."
                if config.data.edges.time
                else "Add edges between different nodes that are not held out."
            )
        )
    return {part.name.lower(): _store(db, part, folder) for part in (Split.VAL, Split.TEST)}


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
    return found[0][0] if found else -np.inf


def _store(db: Database, part: Split, folder: Folder) -> int:
    rows, at = f"parted WHERE part = {part:d}", 0
    with folder.creating(f"{part.name.lower()}_edges", (_count(db, rows), 2), np.int32) as edges:
        ordered = db.sql(f"SELECT source, target FROM {rows} ORDER BY ALL")
        for batch in ordered.to_arrow_reader(BATCH_EDGES):
            edges[at : at + len(batch)] = np.column_stack(batch.columns)
            at += len(batch)
    return at
