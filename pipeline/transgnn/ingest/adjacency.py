"""Turn edges between ids into sorted CSR arrays, out of core."""

import numpy as np
import pyarrow as pa

from transgnn.ingest.edges import Database
from transgnn.progress import track
from transgnn.storage.folder import Folder

BATCH_EDGES = 2**20


def number_edges(db: Database, ids: pa.Array) -> tuple[int, int]:
    """Fill the table `pairs` with the edges between known nodes. Count them, and the self-loops."""
    numbers = np.arange(len(ids), dtype=np.int32)
    db.from_arrow(pa.table({"id": ids.cast(pa.large_string()), "node": numbers})).create("nodes")
    db.execute(
        """CREATE TABLE pairs AS SELECT s.node AS source, t.node AS target
        FROM given JOIN nodes s ON source = s.id JOIN nodes t ON target = t.id"""
    )
    [(pairs, loops)] = db.execute(
        "SELECT count(*), count(*) FILTER (source = target) FROM pairs"
    ).fetchall()
    return pairs, loops


def write_adjacency(
    db: Database, num_nodes: int, pairs: int, directed: bool, folder: Folder, scratch: Folder
) -> None:
    """Store the `pairs` edges that are no self-loops, without repeats."""
    db.execute("DROP TABLE given; DROP TABLE nodes")
    # An edge is one integer, its row above its column, which is the quickest thing to sort.
    keys = "SELECT ({}::BIGINT << 32) + {} AS key FROM pairs WHERE source <> target"
    incoming, outgoing = keys.format("target", "source"), keys.format("source", "target")
    queries = {"": f"{incoming} UNION ALL {outgoing}"}
    if directed:
        queries = {"": incoming, "out_": outgoing}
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
