"""Ingest a CSV of edges with string ids, beside a pandas script that factorizes and sorts."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import torch

from benchmarks.machine import describe
from benchmarks.scale import measure, measure_python

# The same result as the store's: sorted ids, and undirected CSR without repeats or self-loops.
PEER = """
import sys
import numpy as np, pandas as pd
edges = pd.read_csv(sys.argv[1], dtype=str, engine=sys.argv[3])
codes, ids = pd.factorize(pd.concat([edges.pop("source"), edges.pop("target")]), sort=True)
source, target = codes.reshape(2, -1)
keep = source != target
keys = np.concatenate([(target << 32 | source)[keep], (source << 32 | target)[keep]])
del codes, source, target
keys.sort()
keys = keys[np.append(True, keys[1:] != keys[:-1])]
np.save(sys.argv[2] + "/ptr", np.searchsorted(keys, np.arange(len(ids) + 1) << 32))
np.save(sys.argv[2] + "/indices", keys.astype(np.int32))
ids.to_frame(name="id").to_parquet(sys.argv[2] + "/ids.parquet", index=False)
"""


def write_tables(folder: Path, nodes: int, edges: int) -> None:
    random, plain = np.random.default_rng(0), pyarrow.csv.WriteOptions(quoting_style="none")
    ids = pc.binary_join_element_wise(
        "user-", pa.array(random.permutation(nodes)).cast("string"), ""
    )
    pyarrow.csv.write_csv(
        pa.table({"id": ids, "label": np.arange(nodes) % 5}), folder / "nodes.csv", plain
    )
    schema = pa.schema({"source": pa.string(), "target": pa.string()})
    with pyarrow.csv.CSVWriter(folder / "edges.csv", schema, write_options=plain) as writer:
        for start in range(0, edges, 2**20):
            rows = np.arange(start, min(start + 2**20, edges))
            sources = random.permutation(rows % nodes)  # so that every node has an edge
            targets = (random.random(len(rows)) ** 2 * nodes).astype(np.int64)
            writer.write_table(pa.table([ids.take(sources), ids.take(targets)], schema=schema))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edges", type=int, default=100_000_000)
    parser.add_argument("--nodes", type=int, default=5_000_000)
    parser.add_argument("--engines", nargs="*", default=["c", "pyarrow"], help="of read_csv")
    options = parser.parse_args()
    print(describe(torch.device("cpu")))
    print("| | Seconds | Million edges a second | Peak anonymous GiB |\n" + "|---" * 4 + "|")

    def row(name: str, figures: list[float]) -> None:
        seconds, memory, _ = figures
        print(f"| {name} | {seconds:.0f} | {options.edges / seconds / 1e6:.2f} | {memory:.2f} |")
        sys.stdout.flush()

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        tables = [f"data.{table}.path={folder / table}.csv" for table in ("nodes", "edges")]
        ours = ("ingest", *tables, "data.nodes.label=label", "memory.host=2GiB")
        write_tables(folder, 1000, 10_000)
        measure(*ours, f"output={folder}/small")  # compiles the kernels
        write_tables(folder, options.nodes, options.edges)
        row("`transgnn ingest`", measure(*ours, f"output={folder}/run"))
        [store] = folder.glob("run/prepared/graph-*")
        for engine in options.engines:
            row(
                f"pandas, {engine} engine",
                measure_python("-c", PEER, f"{folder}/edges.csv", name, engine),
            )
            for array in ("ptr.npy", "indices.npy"):
                assert np.array_equal(*(np.load(x / array, "r") for x in (folder, store))), array


if __name__ == "__main__":
    main()
