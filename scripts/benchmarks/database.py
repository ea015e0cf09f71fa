"""Ingest a generated shop's SQLite file, and make its labels and aggregates."""

import argparse
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import transgnn
from benchmarks.machine import describe
from benchmarks.scale import measure, measure_python
from transgnn.ingest.database import shop
from transgnn.loader.devices import CPU

SETTINGS = (
    "data.tables={customers: {time: joined}, orders: {time: placed}, tickets: {time: opened}}",
    "data.labels={table: orders, aggregate: none, horizon: 30d, active: 90d}",
)
# The least that any program must do: fetch every row.
PEER = """
import sqlite3, sys
database = sqlite3.connect(sys.argv[1])
for table in sys.argv[2:]:
    rows = database.execute(f"SELECT * FROM {table}")
    while rows.fetchmany(2**16):
        pass
"""
TABLES = ("products", "customers", "orders", "order_items", "tickets")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000_000, help="at least, in all tables")
    parser.add_argument("overrides", nargs="*", help="key=value, as for transgnn run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        config = transgnn.example(folder, nodes=options.rows // shop.ROWS, database=True)
        with closing(sqlite3.connect(path := Path(folder, shop.FILE))) as database:
            rows = sum(database.execute(f"SELECT count(*) FROM {x}").fetchone()[0] for x in TABLES)
        print(f"{describe(CPU)}\n{rows:,} rows, {path.stat().st_size / 2**30:.1f} GiB")
        print("\n| Work | Seconds | Anonymous GiB | With mapped files |\n|---|---|---|---|")

        def show(work: str, figures: list[float]) -> None:
            print("| {} | {:.0f} | {:.2f} | {:.2f} |".format(work, *figures), flush=True)

        show("Fetching the rows with sqlite3", measure_python("-c", PEER, str(path), *TABLES))
        for stage in ("ingest", "preprocess"):
            show(stage, measure(stage, str(config), *SETTINGS, *options.overrides))


if __name__ == "__main__":
    main()
