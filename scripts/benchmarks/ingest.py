"""Ingest a CSV of edges with string ids, beside DuckDB alone numbering and sorting them."""

import argparse
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import torch

from benchmarks.machine import describe
from benchmarks.scale import measure, measure_python
from transgnn.execution.sharing import num_threads

# It writes the sorted ids, and both directions of each edge in order. That is less than the store
# has: repeats stay, and no row offsets, labels or digests are made.
PEER = """
import sys
import duckdb
folder, listed, limit, threads = sys.argv[1:]
settings = {"memory_limit": limit, "threads": threads, "temp_directory": f"{folder}/spill"}
db = duckdb.connect(config=settings | {"autoinstall_known_extensions": False})
ids = f"SELECT id FROM '{folder}/nodes.csv'"
if not listed:
    ids = "SELECT DISTINCT unnest([source, target]) AS id FROM edges"
db.execute(f'''
    SET enable_progress_bar = false;
    CREATE VIEW edges AS FROM '{folder}/edges.csv';
    CREATE TABLE ids AS SELECT id, row_number() OVER (ORDER BY id) - 1 AS node FROM ({ids});
    COPY (SELECT id FROM ids ORDER BY node) TO '{folder}/ids.parquet';
    COPY (
        SELECT unnest([(a.node << 32) + b.node, (b.node << 32) + a.node]) AS key
        FROM edges JOIN ids a ON source = a.id JOIN ids b ON target = b.id
        WHERE source <> target ORDER BY key
    ) TO '{folder}/keys.parquet' (COMPRESSION uncompressed, DICTIONARY_SIZE_LIMIT 0)
''')
"""
BATCH, LABELLED = 2**20, 1000


def write_tables(folder: Path, nodes: int, edges: int) -> None:
    """`nodes.csv` has every node, and `labels.csv` a few."""
    random, plain = np.random.default_rng(0), pyarrow.csv.WriteOptions(quoting_style="none")
    ids = pc.binary_join_element_wise(
        "user-", pa.array(random.permutation(nodes)).cast("string"), ""
    )
    table = pa.table({"id": ids, "label": np.arange(nodes) % 5})
    pyarrow.csv.write_csv(table, folder / "nodes.csv", plain)
    pyarrow.csv.write_csv(table[:LABELLED], folder / "labels.csv", plain)
    schema = pa.schema({"source": pa.string(), "target": pa.string()})
    turns = random.permutation(nodes)
    with pyarrow.csv.CSVWriter(folder / "edges.csv", schema, write_options=plain) as writer:
        for start in range(0, edges, BATCH):
            rows = np.arange(start, min(start + BATCH, edges))
            sources = random.permutation(turns[rows % nodes])  # so that every node has an edge
            targets = (random.random(len(rows)) ** 2 * nodes).astype(np.int64)
            writer.write_table(pa.table([ids.take(sources), ids.take(targets)], schema=schema))


def check_equal(store: Path, peer: Path) -> None:
    ours, theirs = (pq.read_table(x / "ids.parquet")["id"] for x in (store, peer))
    assert ours.cast(theirs.type).equals(theirs), "ids"
    ptr, indices = (np.load(store / f"{name}.npy", "r") for name in ("ptr", "indices"))
    at, last = 0, -1
    for batch in pq.ParquetFile(peer / "keys.parquet").iter_batches(BATCH):
        keys = batch[0].to_numpy()
        keys, last = keys[np.diff(keys, prepend=last) > 0], keys[-1]
        places = np.arange(at, at := at + len(keys))
        assert np.array_equal(indices[places], keys.astype(np.int32)), "indices"
        assert np.array_equal(ptr.searchsorted(places, "right") - 1, keys >> 32), "ptr"
    assert at == len(indices), "the number of edges"


def cpu_seconds() -> float:
    """Return those of the processes that have ended."""
    return os.times().children_user + os.times().children_system


def ingest(folder: Path, is_listed: bool) -> list[float]:
    shutil.rmtree(folder / "run", ignore_errors=True)
    return measure(
        "ingest",
        f"data.nodes.path={folder}/{'nodes' if is_listed else 'labels'}.csv",
        "data.nodes.label=label",
        f"data.edges.path={folder}/edges.csv",
        *["data.edges.unknown=add"] * (not is_listed),
        "memory.host=2GiB",
        f"output={folder}/run",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edges", type=int, default=100_000_000)
    parser.add_argument("--nodes", type=int, default=5_000_000)
    parser.add_argument("--limit", default="1600MiB", help="DuckDB's, which it overshoots")
    parser.add_argument(
        "--warm-up", type=int, default=2_000_000, help="edges of a run that compiles"
    )
    options = parser.parse_args()
    if options.edges < options.nodes:
        parser.error("each node needs an edge, so --edges cannot be below --nodes")
    print(describe(torch.device("cpu")))
    titles = ["Ids from", "Program", "Seconds", "CPU seconds", "Peak anonymous GiB", "Speed"]
    print(f"| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if options.warm_up:
            write_tables(folder, options.warm_up // 4, options.warm_up)
            ingest(folder, is_listed=False)
        write_tables(folder, options.nodes, options.edges)
        for source, is_listed in (("a node table", True), ("the edges", False)):
            started = cpu_seconds()
            peer = measure_python(
                "-c", PEER, name, "listed" * is_listed, options.limit, str(num_threads())
            )
            between = cpu_seconds()
            ours = ingest(folder, is_listed)
            for program, (seconds, memory, _), cpu in (
                ("DuckDB", peer, between - started),
                ("`transgnn ingest`", ours, cpu_seconds() - between),
            ):
                figures = f"{seconds:.1f} | {cpu:.1f} | {memory:.2f} | {peer[0] / seconds:.2f}"
                print(f"| {source} | {program} | {figures} |", flush=True)
            [store] = folder.glob("run/prepared/graph-*")
            check_equal(store, folder)


if __name__ == "__main__":
    main()
