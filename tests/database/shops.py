"""A small shop, and databases made from it or from SQL."""

import sqlite3
from contextlib import closing

import pandas as pd

import transgnn
from transgnn.graph.store import Graph, GraphFacts
from transgnn.storage.folder import Folder

SMALL = ("model={hidden: 8, heads: 2}", "train.epochs=1", "loader={fanout: [3], batch_size: 256}")
TIMES = "data.tables={customers: {time: joined}, orders: {time: placed}, tickets: {time: opened}}"
CHURN = (TIMES, "data.labels={table: orders, aggregate: none, horizon: 60d}")
KEYS = {
    "products": {"key": "id"},
    "customers": {"key": "id", "time": "joined"},
    "orders": {"key": "id", "time": "placed", "references": {"customer_id": "customers"}},
    "order_items": {
        "key": ["order_id", "line"],
        "references": {"order_id": "orders", "product_id": "products"},
    },
    "tickets": {"key": "id", "time": "opened", "references": {"customer_id": "customers"}},
}


def shop(folder, script="", customers=80):
    transgnn.example(folder, nodes=customers, database=True)
    return sqlite_file(folder / "shop.sqlite", script)


def sqlite_file(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)
    return path


def tables_of(path):
    with closing(sqlite3.connect(path)) as database:
        return {name: pd.read_sql(f"SELECT * FROM {name}", database) for name in KEYS}


def given(database, output):
    return f"data.database={database}", f"output={output}"


def graph_of(*settings):
    folder = Folder(transgnn.stages.ingest(*settings))
    return Graph(folder, GraphFacts(**folder.read_json("manifest.json")["facts"]))


def edges_of(graph):
    """Return (foreign key, child's id, parent's id) for each edge."""
    graph = graph.with_all_edges() if graph.facts.held_out else graph
    ids, found = graph.ids().to_pylist(), set()
    parents = [at for at, count in enumerate(graph.incoming.degree()) for _ in range(count)]
    relations = graph.edge_values("relations")
    for child, parent, relation in zip(graph.incoming.indices, parents, relations, strict=True):
        names = (graph.facts.edge_types[at] for at in graph.facts.relations[relation])
        found |= {(x, str(ids[child]), str(ids[parent])) for x in names if "(reversed)" not in x}
    return found


def features_of(graph, table):
    return {x.name for x in graph.facts.columns if x.node_type == table}
