"""Against a real server."""

import shutil

import numpy as np
import pandas as pd
import pytest

import transgnn
from database import shops
from database.postgres_server import load, postgres_server
from transgnn.ingest.database.catalog import Wanted
from transgnn.ingest.database.servers import postgres

psycopg = pytest.importorskip("psycopg")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with postgres_server(tmp_path_factory.mktemp("postgres")) as found:
        yield found


def execute(url, script):
    with psycopg.connect(url) as connection:
        connection.execute(script)


def in_schema(server, name, script):
    execute(server[0], f"CREATE SCHEMA {name}; SET search_path = {name}; {script}")
    return f"{server[0]}?options=-csearch_path%3D{name}"


def test_it_gives_what_sqlite_does_and_a_run_keeps_its_snapshot(server, tmp_path, capfd):
    file = shops.shop(tmp_path)
    url, settings = load(server[0], file, "shop"), (*shops.CHURN, *shops.SMALL)
    metrics = transgnn.run(*shops.given(url, tmp_path / "served"), *settings)
    store = transgnn.stages.ingest(*shops.given(url, tmp_path / "served"), *settings)
    digests = shops.graph_of(*shops.given(file, tmp_path / "filed"), *settings).facts.digests
    assert shops.graph_of(tmp_path / "served").facts.digests == digests

    execute(url, "UPDATE customers SET age = age + 1 WHERE id = 3")
    assert transgnn.run(tmp_path / "served") == metrics
    assert transgnn.stages.ingest(*shops.given(url, tmp_path / "served"), *settings) != store
    written = b"".join(x.read_bytes() for x in (tmp_path / "served").rglob("*") if x.is_file())
    assert server[1].encode() not in written + "".join(capfd.readouterr()).encode()


def test_all_tables_are_of_one_moment_and_nothing_can_be_written(server):
    url = in_schema(
        server,
        "moment",
        """CREATE TABLE a (x int); CREATE TABLE b (x int); INSERT INTO b VALUES (1);
        CREATE FUNCTION write() RETURNS int AS 'INSERT INTO a VALUES (9) RETURNING x' LANGUAGE sql;
        CREATE VIEW writing AS SELECT write()""",
    )
    with postgres(url, Wanted((), ())) as (a, b):
        list(a.batches)
        execute(url, "INSERT INTO b VALUES (2)")
        assert [x for [values] in b.batches for x in values.to_pylist()] == [1]
    with (
        pytest.raises(transgnn.InputError, match="read-only"),
        postgres(url, Wanted(("writing",), ())) as tables,
    ):
        list(tables[-1].batches)


def test_its_own_types_names_and_partitions(server, tmp_path):
    url = in_schema(
        server,
        "odd",
        """CREATE TYPE mood AS ENUM ('good', 'bad');
        CREATE TABLE "User ""100%"" :x" (
            "select" uuid PRIMARY KEY, mood mood, tags text[], place float8[], paid numeric(8, 2),
            ends timestamptz, fine boolean, photo bytea
        );
        CREATE TABLE visit (
            id numeric(25) PRIMARY KEY, "who %s" uuid REFERENCES "User ""100%"" :x", day date
        ) PARTITION BY HASH (id);
        CREATE TABLE visit_0 PARTITION OF visit FOR VALUES WITH (modulus 2, remainder 0);
        CREATE TABLE visit_1 PARTITION OF visit FOR VALUES WITH (modulus 2, remainder 1);
        INSERT INTO "User ""100%"" :x"
        SELECT md5(x::text)::uuid, (enum_range(NULL::mood))[1 + x % 2],
            ARRAY['a', 't' || x % 3], ARRAY[x / 2.0, 1], x * 1.25,
            CASE WHEN x = 1 THEN 'infinity' ELSE now() + x * interval '1 day' END, x % 3 = 0, 'x'
        FROM generate_series(1, 9) x;
        INSERT INTO visit SELECT 1e20 + x, md5((1 + x % 9)::text)::uuid, date '2024-01-01' + x
        FROM generate_series(1, 20) x""",
    )
    graph = shops.graph_of(*shops.given(url, tmp_path / "run"))
    assert graph.facts.node_types == {'User "100%" :x': 9, "visit": 20}
    kinds = {x.name: x.kind for x in graph.facts.columns if x.kind not in ("empty", "type")}
    assert kinds == {
        **{"mood": "category", "tags": "list", "place": "vector", "paid": "number"},
        **{"ends": "date", "fine": "number", "day": "date"},
    }
    assert len(shops.edges_of(graph)) == 20


def test_a_wrong_password_gets_one_message(server, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", "not-this-one")
    with pytest.raises(transgnn.InputError, match="PGPASSWORD") as error:
        transgnn.stages.check(f"data.database={server[0]}")
    assert "not-this-one" not in str(error.value)


@pytest.mark.slow
def test_chinook_needs_only_a_label_and_gives_equal_results(server, real_graphs, tmp_path):
    file = shutil.copy(real_graphs / "relational/chinook/chinook.sqlite", tmp_path)
    found = []
    for at, database in enumerate((file, load(server[0], file, "chinook"))):
        given = shops.given(database, tmp_path / str(at))
        transgnn.run(*given, "data.nodes.label=Track.GenreId", "train.epochs=1")
        found.append(pd.read_parquet(tmp_path / str(at) / "predictions"))
    pd.testing.assert_frame_equal(*found, check_exact=True)
    assert np.isfinite(found[0]["score"]).all()
