"""Labels, aggregates and runs on a database with times."""

import json

import numpy as np
import pandas as pd
import pytest
import torch

import transgnn
from database import shops
from transgnn.graph.schema import LATEST
from transgnn.graph.split import Split
from transgnn.preprocess.windows import Aggregates
from transgnn.storage.folder import Folder

DAY = 86_400


def seconds(dates):
    return (pd.to_datetime(dates) - pd.Timestamp(0)).dt.total_seconds().to_numpy()


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    file = shops.shop(tmp_path_factory.mktemp("shop"), customers=40)
    tables = shops.tables_of(file)
    orders = tables["orders"].assign(time=seconds(tables["orders"]["placed"]))
    items = tables["order_items"].merge(orders, left_on="order_id", right_on="id")
    return shops.given(file, file.parent / "run"), tables, orders, items


def examples_of(graph):
    ends, times, labels = map(graph.events.of_examples, ("ends", "times", "labels"))
    return list(zip(map(int, graph.ids_of(ends[:, 0]).to_pylist()), times, labels, strict=True))


def test_made_labels_are_what_the_horizon_holds(shop):
    given, tables, orders, items = shop
    made = "table: order_items, type: customers, aggregate: sum, label: quantity, horizon: 90d"
    graph = shops.graph_of(*given, shops.TIMES, f"data.labels={{{made}, where: {{line: [1, 2]}}}}")
    joined, found = seconds(tables["customers"]["joined"]), examples_of(graph)
    now = max(time for _, time, _ in found)
    for customer, time, label in found:
        own = items[(items["customer_id"] == customer) & (items["line"] < 3)]
        within = own["time"].between(time, time + 90 * DAY, "left")
        assert np.isnan(label) if time == now else label == own["quantity"][within].sum()
    for time in {time for _, time, _ in found}:
        assert {x for x, at, _ in found if at == time} == set(1 + np.flatnonzero(joined < time))
        assert time == now or time + 90 * DAY <= orders["time"].max() + 1
    assert now > orders["time"].max()


def test_labels_are_made_only_for_the_active_and_from_no_row_after_until(shop):
    given, _, orders, _ = shop
    graph = shops.graph_of(*given, *shops.CHURN, "data.labels.active=30d", "data.until=2024-01-01")
    assert graph.facts.node_types["orders"] == (orders["placed"] < "2024").sum()
    for customer, time, label in examples_of(graph):
        ahead = orders["time"][orders["customer_id"] == customer] - time
        assert ahead.between(-30 * DAY, 0, "left").any()
        assert label < 0 or graph.facts.classes[label] == (not ahead.between(0, 60 * DAY).any())


def test_windows_count_and_sum_the_earlier_rows(shop, monkeypatch):
    monkeypatch.setattr("transgnn.preprocess.aggregates.AT_ONCE", 7)
    given, _, orders, items = shop
    graph = shops.graph_of(*given, *shops.CHURN)
    folder = Folder(transgnn.stages.preprocess(*given, *shops.CHURN)["aggregates"])
    windows, orders = graph.events.facts.windows, orders.set_index("id")
    orders["quantity"] = items.groupby("order_id")["quantity"].sum()
    link = windows.into(0)[0]
    starts = np.cumsum([0, *(x.width for x in graph.facts.columns)])
    [feature] = starts[:-1][[x.name == "sum of order_items.quantity" for x in graph.facts.columns]]
    [at] = [at for at, x in enumerate(link.channels) if x.feature == feature and x.unit]
    asked = orders[::9]  # at an order's own time, which must not see it
    ids = graph.ids()[: graph.facts.node_types["customers"]].cast("int64").to_pylist()
    nodes, times = (
        torch.tensor(list(map(ids.index, asked["customer_id"]))),
        asked["time"].to_numpy(),
    )
    found = Aggregates(graph, folder, torch.device("cpu")).of_table(0, nodes, torch.tensor(times))
    size = len(windows.spans) + len(LATEST), 1 + len(link.channels)
    found = found[:, 2 : 2 + np.prod(size)].double().unflatten(1, size) * 3
    for values, customer, time in zip(found, asked["customer_id"], times, strict=True):
        past = orders[(orders["customer_id"] == customer) & (orders["time"] < time)]
        past = past.sort_values("time")
        parts = [past[past["time"] >= time - x] for x in windows.spans] + [
            past[-x:] for x in LATEST
        ]
        np.testing.assert_allclose(values[:, 0].expm1(), list(map(len, parts)), atol=1e-3)
        totals = values[:, 1 + at].sinh() * link.channels[at].unit
        np.testing.assert_allclose(totals, [x["quantity"].sum() for x in parts], atol=1e-2)


def test_a_labelled_row_sees_its_parents_but_they_do_not_see_it(shop):
    graph = shops.graph_of(*shop[0], shops.TIMES, "data.nodes.label=channel")
    ptr, others, times = map(graph.events.log, ("ptr", "others", "times"))
    ends, asked = (graph.events.of_examples(x) for x in ("ends", "times"))
    for order, time in zip(ends[:, 0], asked, strict=True):
        seen = others[ptr[order] : ptr[order + 1]][times[ptr[order] : ptr[order + 1]] < time]
        [customer] = seen[graph.facts.types_of(seen) == 0]
        own = slice(ptr[customer], ptr[customer + 1])
        assert order not in others[own][times[own] < time]


LABELS = """CREATE TABLE churn (who REFERENCES customers, at, gone);
INSERT INTO churn SELECT c.id, m.at, NOT EXISTS (
    SELECT 1 FROM orders WHERE customer_id = c.id AND placed BETWEEN m.at AND date(m.at, '+30 day')
) FROM customers c JOIN (SELECT DISTINCT substr(placed, 1, 8) || '01' AS at FROM orders) m
    ON c.joined < m.at ORDER BY m.at, c.id;
"""
ASKED = (shops.TIMES, "data.labels={table: churn, time: at, label: gone}")
OTHER_FUTURE = """
UPDATE order_items SET quantity = 900, product_id = 1
    WHERE order_id IN (SELECT id FROM orders WHERE placed >= '{0}');
UPDATE orders SET channel = 'phone', customer_id = 1 + customer_id % 7 WHERE placed >= '{0}';
DELETE FROM tickets WHERE opened >= '{0}';
INSERT INTO customers VALUES (-1, '2024-06-20T00:00:00', 'moon', 900);
"""


def predictions(folder, script, *settings):
    given = shops.given(shops.shop(folder, LABELS + script, customers=50), folder / "run")
    transgnn.run(*given, *ASKED, *shops.SMALL, *settings)
    return pd.read_parquet(folder / "run" / "predictions")


def test_no_later_row_changes_a_bit_and_samples_are_of_the_same_table(tmp_path):
    settings = "samples.k=3", "loader={fanout: [3, 2], draw: 1}", "data.labels.label_delay=30d"
    one = predictions(tmp_path / "a", "", *settings)
    other = predictions(tmp_path / "b", OTHER_FUTURE.format("2024-05-01"), *settings)
    is_earlier = one["time"] <= "2024-05-01"
    pd.testing.assert_frame_equal(one[is_earlier], other[is_earlier], check_exact=True)
    assert (one["score"] != other["score"])[~is_earlier].mean() > 0.3
    assert set(one["split"][is_earlier]) == {"train", "val"}
    graph = shops.graph_of(tmp_path / "a" / "run")
    samples = Folder(transgnn.stages.preprocess(tmp_path / "a" / "run")["samples"]).array("samples")
    nodes, ranks = (samples[: graph.num_nodes] >= 0).nonzero()
    assert (
        len(nodes)
        and (graph.facts.types_of(samples[nodes, ranks]) == graph.facts.types_of(nodes)).all()
    )


def test_nothing_sees_a_row_after_until(tmp_path):
    found = [
        predictions(tmp_path / str(at), script, "data.until=2024-02-15")
        for at, script in enumerate(("", OTHER_FUTURE.format("2024-02-16")))
    ]
    pd.testing.assert_frame_equal(*found, check_exact=True)
    assert (found[0]["time"] > "2024-02-15").any()


def test_check_warns_of_what_gives_the_label_away(tmp_path, capsys):
    leaks = """ALTER TABLE customers ADD last_order;
        UPDATE customers SET last_order =
            (SELECT max(placed) FROM orders WHERE customer_id = customers.id)"""
    given = shops.given(shops.shop(tmp_path, leaks, customers=150), tmp_path / "run")
    transgnn.stages.check(*given, *shops.CHURN)
    said = capsys.readouterr().err
    assert said.count("explains") == 1
    assert 'column "last_order" of "customers" explains' in said
    assert '"products" has no time' in said
    shops.sqlite_file(
        tmp_path / "shop.sqlite",
        "CREATE TABLE perks (id REFERENCES customers); "
        "INSERT INTO perks SELECT id FROM customers WHERE age > 50; "
        "UPDATE customers SET age = age > 50",
    )
    transgnn.stages.check(*given, "data.nodes.label=age")
    said = capsys.readouterr().err
    assert said.count("explains") == 1
    assert 'table "perks", through "count of perks"' in said


def test_it_learns_who_leaves_reports_why_and_predicts_for_a_later_day(tmp_path):
    given = shops.given(shops.shop(tmp_path, customers=300), tmp_path / "run")
    settings = "train={epochs: 6, lr: 0.01}", "data.until=2024-04-01"
    metrics = transgnn.run(*given, *shops.CHURN, *shops.SMALL, *settings)
    assert metrics["network"]["test"]["roc_auc"] > 0.8
    assert metrics["baselines"]["trees"]["test"]["roc_auc"] > 0.8
    drawn = json.loads((tmp_path / "run" / "diagnostics.json").read_text())["schema"]["tables"]
    worth = {x["name"]: x["worth"] for x in drawn}
    assert worth["orders"] > 0.03 > abs(worth["products"])
    assert "order_items.product_id" in (tmp_path / "run" / "report.html").read_text()

    shops.sqlite_file(
        tmp_path / "shop.sqlite", "CREATE TABLE a_new (x); INSERT INTO a_new VALUES (1)"
    )
    later = transgnn.predict(tmp_path / "run", "data.until=null", f"output={tmp_path}/later")
    assert later["test"]["roc_auc"] > 0.8
    found = pd.read_parquet(tmp_path / "later" / "predictions")
    now = found[found["time"] == found["time"].max()]
    assert len(now) == 300 and now["split"].isna().all() and now["probability"].notna().all()


def test_without_times_it_counts(tmp_path):
    label = """ALTER TABLE customers ADD busy;
        UPDATE customers SET busy =
            (SELECT count(*) > 8 FROM orders WHERE customer_id = customers.id)"""
    given = shops.given(shops.shop(tmp_path, label, customers=100), tmp_path / "run")
    metrics = transgnn.run(*given, "data.nodes.label=busy", *shops.SMALL)
    assert metrics["test"]["roc_auc"] > 0.97
    graph = shops.graph_of(tmp_path / "run")
    assert not graph.facts.events and len(graph.examples(Split.TRAIN, 0)) == 60
