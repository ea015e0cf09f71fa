"""From a database's schema to the typed graph."""

import duckdb
import numpy as np
import pandas as pd
import pytest
import yaml

import transgnn
from database import shops
from transgnn.graph.features import dense
from transgnn.ingest.database import stage

ODD = """
CREATE TABLE "group" ("a|b" TEXT, "order" INTEGER, size, PRIMARY KEY ("a|b", "order"));
CREATE TABLE "my ""people""; --" (
    "the id" INTEGER PRIMARY KEY, mail TEXT UNIQUE, boss INTEGER REFERENCES "MY ""people""; --",
    x TEXT, y INTEGER, "it's" REAL, FOREIGN KEY (x, y) REFERENCES "group"
);
CREATE TABLE letters (
    sender TEXT REFERENCES "my ""people""; --" (mail), reader REFERENCES "my ""people""; --", words
);
CREATE TABLE unused (id INTEGER PRIMARY KEY);
CREATE VIEW unasked AS SELECT 1;
INSERT INTO "group" VALUES ('p|1', 2, 5), ('p', 2, 6.5), ('q', 2, '');
INSERT INTO "my ""people""; --" VALUES
    (10, 'a@x', NULL, 'p|1', 2, 1.5), (20, 'b@x', 10, 'p', 2, 2), (30, 'c@x', 10, 'q', NULL, 4);
INSERT INTO letters VALUES ('a@x', 20, 7), ('a@x', 30, 9), ('c@x', 99, 1), (NULL, 10, 4);
"""
PEOPLE = 'my "people"; --'


@pytest.fixture
def odd(tmp_path):
    return shops.given(shops.sqlite_file(tmp_path / "odd ?#.db", ODD), tmp_path / "run")


def test_declared_keys_of_every_kind_become_edges_and_never_features(odd, tmp_path, capsys):
    before = (tmp_path / "odd ?#.db").read_bytes()
    graph = shops.graph_of(*odd)
    assert graph.facts.node_types == {"group": 3, "letters": 4, PEOPLE: 3}
    assert shops.edges_of(graph) == {
        *((f"{PEOPLE}.boss", x, "10") for x in ("20", "30")),
        (f"{PEOPLE}.x, y", "10", r"p\|1|2"),
        (f"{PEOPLE}.x, y", "20", "p|2"),
        *(("letters.sender", *x) for x in (("0", "10"), ("1", "10"), ("2", "30"))),
        *(("letters.reader", *x) for x in (("0", "20"), ("1", "30"), ("3", "10"))),
    }
    assert {x.name for x in graph.facts.columns} == {"size", "it's", "words", "type"}
    assert 'in 1 row, "reader" names no row' in capsys.readouterr().err
    assert (tmp_path / "odd ?#.db").read_bytes() == before


def test_rows_without_times_are_summed_into_their_parents(odd):
    graph = shops.graph_of(*odd, "data.nodes.label=it's", "task.kind=regression")
    rows, start, found = dense(graph.features[np.array(graph.facts.spans[2])]), 0, {}
    for column in graph.facts.columns:
        if column.kind == "number" and column.node_type == PEOPLE:
            found[column.name] = column.given(rows[:, start]).round(3).tolist()
        start += column.width
    assert found["count of letters by sender"] == [2, 0, 1]
    assert found["sum of letters.words by sender"] == [16, 0, 1]
    assert found["mean of letters.words by reader"] == [4, 7, 9]
    assert found[f"{PEOPLE}.x, y > size"][:2] == [5, 6.5]
    assert not any("it's" in x.name for x in graph.facts.columns)


def test_a_label_that_is_a_foreign_key_gives_no_edge(odd):
    graph = shops.graph_of(*odd, "data.nodes={type: letters, label: reader}")
    assert not any("reader" in x for x in graph.facts.edge_types)
    assert graph.facts.classes == [10, 20, 30, 99]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    file = shops.shop(folder, "UPDATE tickets SET customer_id = NULL WHERE id = 2", customers=40)
    return file, shops.graph_of(*shops.given(file, folder / "run"), *shops.CHURN).facts.digests


def test_a_duckdb_file_gives_the_same_graph(shop, tmp_path):
    schema = """
        CREATE TABLE products (id INT PRIMARY KEY,
            category ENUM ('books', 'food', 'garden', 'toys'), price DECIMAL(8, 2));
        CREATE TABLE customers (id INT PRIMARY KEY, joined TIMESTAMP, region TEXT, age UTINYINT);
        CREATE TABLE orders (id INT PRIMARY KEY, customer_id INT REFERENCES customers,
            placed TIMESTAMP, channel TEXT);
        CREATE TABLE order_items (order_id INT REFERENCES orders, line INT,
            product_id INT REFERENCES products, quantity INT, PRIMARY KEY (order_id, line));
        CREATE TABLE tickets (id INT PRIMARY KEY, customer_id INT REFERENCES customers,
            opened TIMESTAMP, topic TEXT)"""
    with duckdb.connect(tmp_path / "shop.duckdb") as database:
        database.execute(schema)
        for name, rows in shops.tables_of(shop[0]).items():
            database.from_df(rows[::-1].copy()).insert_into(name)
    given = shops.given(tmp_path / "shop.duckdb", tmp_path / "run")
    assert shops.graph_of(*given, *shops.CHURN).facts.digests == shop[1]


def test_a_folder_as_users_save_it_gives_the_same_graph_with_the_proposed_keys(shop, tmp_path):
    tables, folder = shops.tables_of(shop[0]), tmp_path / "tables"
    for name in ("order_items", "tasks"):
        (folder / name).mkdir(parents=True)
    tables["products"].to_csv(folder / "products.csv", index=False, sep=";", decimal=",")
    (folder / "customers.csv").write_text(f"Customers\n\n{tables['customers'].to_csv(index=False)}")
    tables["orders"].to_parquet(folder / "orders.parquet")
    tables["tickets"].to_csv(folder / "tickets.tsv.gz", sep="\t")  # whose keys are 1.0, 2.0, ...
    for at in range(2):
        tables["order_items"][at::2].to_csv(folder / f"order_items/part-{at}.csv", index=False)
        tables["products"].to_csv(folder / "tasks" / ("churn.csv", "spend.csv")[at])
    given = shops.given(folder, tmp_path / "run")
    with pytest.raises(transgnn.InputError, match=r"(?s)no foreign key.*customer_id: customers"):
        transgnn.run(*given)
    found = transgnn.stages.check(*given)["database"]
    pasted = yaml.safe_load(stage.as_lines(found).partition("# Proposed")[2].partition("\n")[2])
    assert pasted["data"]["tables"] == found["proposed"]
    assert f"{len(tables['tickets']) - 1} of {len(tables['tickets']) - 1} rows" in found["yaml"]
    pasted["data"]["tables"]["order_items"]["key"] = ["order_id", "line"]
    assert pasted["data"]["tables"] == shops.KEYS
    assert shops.graph_of(pasted, *given, shops.CHURN[1]).facts.digests == shop[1]


def test_northwind_gets_all_its_keys_proposed(real_graphs, tmp_path):
    given = shops.given(real_graphs / "relational" / "northwind", tmp_path / "run")
    proposed = transgnn.stages.check(*given)["database"]["proposed"]
    assert proposed["orders"] == {
        "key": "orderID",
        "time": "orderDate",
        "references": {"customerID": "customers", "employeeID": "employees", "shipVia": "shippers"},
    }
    graph = shops.graph_of({"data": {"tables": proposed}}, *given, "data.nodes.label=shipVia")
    assert len(graph.facts.database.links) == 10


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("data.tables.order.time=placed", 'no table "order".*\nDid you mean "orders"'),
        ("data.tables.orders.time=place", 'table "orders" has no column "place"'),
        ("data.tables.orders.tim=placed", 'is not a setting.\nDid you mean "time"'),
        ("data.tables.orders.time=channel", 'table "orders", row 1: .* not a time'),
        ("data.tables.orders.key=channel", "as an earlier row does"),
        ("data.tables.tickets.key=customer_id", "row 2: the key .* is empty"),
        ("data.tables.orders.references={channel: products}", "names no row"),
        ("data.tables.tickets.references={id: order_items}", "has the key"),
        ("data.tables.orders.features=[customer_id]", "never a feature"),
        ("data.nodes.label=id", "several tables have"),
        ("data.nodes.label=orders.id", "is the key"),
        ("data.edges.path=edges.csv", "does not apply beside data.database"),
        ("task.kind=link", "does not apply to task.kind=link"),
        ("data.until=2024-01-01", "needs times"),
        ("data.labels={table: orders, aggregate: sum, horizon: 3d}", "label is needed"),
        ("data.labels={table: orders, aggregate: any, horizon: 3d}", "has no time"),
        ((shops.TIMES, "data.labels={table: orders, aggregate: any, horizon: 40w}"), "Shorten"),
        ((shops.TIMES, "data.labels={table: order_items, aggregate: any, horizon: 9d}"), "any of"),
        ((*shops.CHURN, "data.until=1999-01-01"), "no row"),
        ((*shops.CHURN, "data.until=2024"), "the times are dates"),
    ],
)
def test_a_mistake_gets_one_message(shop, settings, message):
    settings = [settings] if isinstance(settings, str) else settings
    with pytest.raises(transgnn.InputError, match=message):
        transgnn.stages.ingest(*shops.given(shop[0], shop[0].parent / "run"), *settings)


def test_a_bad_cell_or_file_is_named_as_the_user_knows_it(tmp_path):
    file = shops.shop(tmp_path, "UPDATE customers SET age = 'old' WHERE id = 7", customers=25)
    with pytest.raises(
        transgnn.InputError, match=r'shop.sqlite, table "customers", row 7: .*"old"'
    ):
        transgnn.stages.check(f"data.database={file}")
    file.write_bytes(file.read_bytes()[:5000])
    with pytest.raises(transgnn.InputError, match=r"shop\.sqlite cannot be read"):
        transgnn.stages.check(f"data.database={file}")
    pd.DataFrame({"a": [1]}).to_csv(file)
    with pytest.raises(transgnn.InputError, match="neither a SQLite nor a DuckDB"):
        transgnn.stages.check(f"data.database={file}")


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hush@127.0.0.1/shop",
        "postgresql://:hush@127.0.0.1/shop",
        "postgresql://me@127.0.0.1/shop?sslmode=require&password=hush",
        "host=127.0.0.1 password=hush",
    ],
)
def test_a_password_in_the_config_is_refused_and_not_repeated(url):
    with pytest.raises(transgnn.InputError, match="PGPASSWORD") as error:
        transgnn.load_config(f"data.database={url}", "output=run")
    assert "hush" not in str(error.value)
