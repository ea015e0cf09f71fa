"""Turn edges between ids into sorted CSR arrays, out of core."""

import numpy as np
import pyarrow as pa

from transgnn.ingest.edges import Database
from transgnn.progress import track
from transgnn.storage.folder import Folder

BATCH_EDGES = 2**20


def number_edges(db: Database, ids: list[pa.Array]) -> tuple[int, int]:
    """Fill the table `pairs` with the edges between known nodes. Count them, and the self-loops.

    `ids` has each node type's. Sources are of the first type, and targets of the last.
    """
    start = 0
    for name, some in zip(("sources", "targets"), ids, strict=False):
        numbers = np.arange(start, start := start + len(some), dtype=np.int32)
        db.from_arrow(pa.table({"id": some.cast(pa.large_string()), "node": numbers})).create(name)
    if len(ids) == 1:
        db.execute("CREATE VIEW targets AS FROM sources")
    db.execute(
        """CREATE TABLE pairs AS SELECT s.node AS source, t.node AS target, part, time
        FROM given JOIN sources s ON source = s.id JOIN targets t ON target = t.id"""
    )
    [(pairs, loops)] = db.execute(
        "SELECT count(*), count(*) FILTER (source = target) FROM pairs"
    ).fetchall()
    return pairs, loops


def write_adjacency(
    db: Database,
    edges: str,
    num_nodes: int,
    directed: bool,
    folder: Folder,
    scratch: Folder,
    name: str = "",
) -> None:
    """Store those of the SQL relation `edges` that are no self-loops, without repeats."""
    [(pairs,)] = db.execute(f"SELECT count(*) FROM {edges} WHERE source <> target").fetchall()
    # An edge is one integer, its row above its column, which is the quickest thing to sort.
    keys = f"SELECT ({{}}::BIGINT << 32) + {{}} AS key FROM {edges} WHERE source <> target"
    incoming, outgoing = keys.format("target", "source"), keys.format("source", "target")
    queries = {name: f"{incoming} UNION ALL {outgoing}"}
    if directed:
        queries = {name: incoming, f"{name}out_": outgoing}
    with track("sorting edges", 2 * pairs, "edges") as advance:
        for prefix, query in queries.items():
            ptr = np.zeros(num_nodes + 1, np.int64)
            last = -1
            # The number of distinct edges, and so the array's size, is known only at the end.
            with scratch.local("indices").open("w+b") as spilled:
                for batch in db.sql(f"{query} ORDER BY key").to_arrow_reader(BATCH_EDGES):
                    found = batch[0].to_numpy()
                    new = found[np.diff(found, prepend=last) > 0]
                    last = found[-1]
                    rows, counts = np.unique(new >> 32, return_counts=True)
                    ptr[rows + 1] += counts
                    spilled.write(new.astype(np.int32).data)
                    advance(len(found))
                folder.save(f"{prefix}ptr", ptr.cumsum(out=ptr))
                spilled.seek(0)
                with folder.creating(f"{prefix}indices", (ptr[-1],), np.int32) as indices:
                    spilled.readinto(indices.view(np.uint8).data)
