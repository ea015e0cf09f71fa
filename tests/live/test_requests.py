"""A request's rows get what `predict` would give them."""

import shutil
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import transgnn
from events import logs
from live import grown
from transgnn.graph.features import dense
from transgnn.live.answers import Live, Question
from transgnn.live.delta import Delta
from transgnn.live.patches import Lists, changed_nodes, patched
from transgnn.storage.artifact import build
from transgnn.storage.folder import Folder
from transgnn.workflow.opening import extras_of, open_run

STORED = Path(__file__).parents[1] / "stored"
Rows = st.lists(st.integers(0, 99), max_size=5)


@given(
    st.lists(Rows, min_size=1, max_size=6),
    st.lists(st.dictionaries(st.integers(0, 5), Rows), max_size=3),
    st.data(),
)
def test_patched_lists_are_the_lists_with_those_rows_replaced(rows, patches, data):
    def as_lists(own):
        return Lists(
            np.cumsum([0, *map(len, own)]), {"x": np.array([y for x in own for y in x], int)}
        )

    source, rows, changed = as_lists(rows), list(rows), set()
    for patch in patches:
        nodes = [x for x in sorted(patch) if x < len(rows)] + [len(rows)]
        rows.append([7])
        for node in nodes[:-1]:
            rows[node] = patch[node]
        source, changed = (
            patched(source, np.array(nodes), as_lists([rows[x] for x in nodes])),
            changed | {*nodes},
        )
    asked = np.array(data.draw(st.lists(st.integers(0, len(rows) - 1))), int)
    found = source.take(asked)
    assert [x.tolist() for x in np.split(found["x"], found.ptr[1:])[:-1]] == [
        rows[x] for x in asked
    ]
    assert changed_nodes(source).tolist() == sorted(changed)


@pytest.mark.parametrize(
    "name",
    [
        "1/labels",
        "1/edges",
        "1/mlp_bypass",
        "1/samples_bypass",
        "2/blended_labels",
        "2/blended_edges",
        "2/blended_links",
        "2/relations",
        "2/events",
        "2/forecast",
        "2/database",
    ],
)
def test_a_stored_run_is_computed_again_as_it_was_exported_without_its_inputs(name, tmp_path):
    run = Path(shutil.copytree(STORED / name, tmp_path / "run"))
    with ExitStack() as stack:
        opened = open_run(str(run))
        live = Live(extras_of(opened, stack).with_states(opened))
    nodes = np.arange(live.names.count)
    view = live.engine.view(Delta(live.names), nodes)
    expected = np.stack(pd.read_parquet(run / "embeddings")["embedding"])
    np.testing.assert_allclose(live.searcher.exported(view, nodes), expected, atol=1e-3)
    if live.entry.labels and live.entry.level.ends == 1:
        nodes = nodes[np.isin(live.names.types_of(nodes), live.labelled_kinds())]
        np.testing.assert_allclose(
            view.outputs(nodes), live.engine.stored.outputs(nodes), atol=1e-3
        )
    kind = {"type": live.names.types[0]} if live.names.types else {}
    for route in ("similar", "recommend")[: 1 + (not live.entry.labels)]:
        expected = getattr(transgnn, route)(run, [1, 5], k=4, **kind)
        found = grown.ask(live, route, ids=[1, 5], k=4, **kind)
        assert found == [pytest.approx(x, abs=1e-4) for x in expected]


def test_new_rows_get_the_features_embeddings_and_predictions_of_predict(labelled):
    run, whole, (nodes, edges) = labelled
    live, after, ids = Live(open_run(str(run))), Live(open_run(str(whole))), list(nodes["name"])
    (reader := live.reader()).add_nodes(live.forms.of_rows("nodes", grown.rows(nodes)))
    expected = dense(after.engine.features(after.find(after.names, ids, None)))
    np.testing.assert_allclose(dense(reader.delta().features), expected, atol=1e-5)

    added = {
        "ids": [*ids, edges["from"].iloc[0]],
        "nodes": grown.rows(nodes),
        "edges": grown.rows(edges),
    }
    found = [x["embedding"] for x in grown.ask(live, "embed", **added)]
    assert grown.cosines(found, grown.exported(whole)["embedding"][added["ids"]]).min() > 0.995
    found, expected = (
        pd.DataFrame(grown.ask(live, "predict", **added)),
        grown.exported(whole, "predictions"),
    )
    assert list(found["prediction"]) == list(expected["prediction"][added["ids"]])
    np.testing.assert_allclose(found["score"], expected["score"][added["ids"]], atol=0.03)
    assert live.answer([Question("embed", ids)])[0] == {"results": [], "unknown": ids}


def test_a_known_node_keeps_the_columns_that_its_row_lacks(labelled):
    live = Live(open_run(str(labelled[0])))
    (reader := live.reader()).add_nodes(live.forms.of_rows("nodes", [{"name": "n7", "size": 9}]))
    delta = reader.delta()
    assert (dense(delta.features) != dense(live.engine.features(delta.nodes))).sum() == 1


def test_the_walk_along_the_samples_finds_what_an_exact_search_does(labelled, monkeypatch):
    live, found = Live(open_run(str(labelled[0]))), []
    for limit in (2**30, 0):
        monkeypatch.setattr("transgnn.live.sampling.EXACT_VALUES", limit)
        monkeypatch.setattr("transgnn.live.sampling.ENTRIES", 8)
        live.engine._finder.fill(
            world := live.engine.world.fork(live.names), nodes := np.arange(60)
        )
        found.append(world["samples"][nodes])
        if limit:
            assert (found[0] == live.engine.world["samples"][nodes]).mean() > 0.98
            assert (world["hops"][nodes] == live.engine.world["hops"][nodes]).mean() > 0.98
    assert np.mean([np.isin(a, b).mean() for a, b in zip(*found, strict=True)]) > 0.9


def test_directions_types_and_weights_reach_a_new_node(tmp_path):
    settings = "data={directed: true, reverse: true}", "data.edges={type_column: how, weight: much}"
    model = "data.nodes={label: topic, split: part}", "model.order=GTG", "model.gnn=gcn"
    run, whole, (nodes, edges) = grown.trained(tmp_path, *settings, *model, "task.baselines=false")
    added = {"ids": list(nodes["name"]), "nodes": grown.rows(nodes), "edges": grown.rows(edges)}
    found = [x["embedding"] for x in grown.ask(run, "embed", **added)]
    assert grown.cosines(found, grown.exported(whole)["embedding"][added["ids"]]).min() > 0.995


def test_a_new_user_is_recommended_to_from_the_first_items(tmp_path):
    def tables():
        nodes, edges = grown.tables(150)
        return nodes, edges.assign(to="i" + edges["to"])

    run, whole, (nodes, edges) = grown.trained(
        tmp_path, "task.kind=recommendation", "export.all_edges=true", tables=tables
    )
    user, live = nodes["name"].iloc[0], Live(open_run(str(run)))
    added = {"ids": [user], "edges": grown.rows(edges[["from", "to"]])}
    [found] = grown.ask(live, "embed", **added)
    assert grown.cosines([found["embedding"]], [grown.exported(whole)["embedding"][user]])[0] > 0.98
    best = [x["neighbor"] for x in grown.ask(live, "recommend", **added)]
    assert not set(best) & set(edges["to"][edges["from"] == user])
    assert len(set(best) & {x["neighbor"] for x in transgnn.recommend(whole, user)}) >= 6
    limited = grown.ask(live, "recommend", allowed=best[2:6], excluded=best[3:4], **added)
    assert [x["neighbor"] for x in limited] == [best[2], *best[4:6]]

    every = pd.read_parquet(transgnn.recommend_all(run, tmp_path / "all.parquet", k=3))
    own = every[every["id"] == "n3"]
    assert every["id"].nunique() == 150 - grown.LATE and list(own["rank"]) == [0, 1, 2]
    assert own.drop(columns="rank").to_dict("records") == [
        pytest.approx(x, abs=1e-4) for x in transgnn.recommend(run, "n3", k=3)
    ]


@pytest.mark.parametrize("task", ["edges", "nodes"])
def test_later_events_count_as_they_would_in_the_log(task, tmp_path):
    edges = logs.payments(400)
    edges.loc[395:, "source"] = "newcomer"
    labels = {"labels": logs.churn(edges[:380])} if task == "nodes" else {}
    settings = (
        (*logs.CHURN, "data.labels.label_delay=0")
        if labels
        else (logs.FRAUD, "loader.fanout=[3,2]")
    )
    logs.run(tmp_path, *settings, edges=edges[:380], **labels)
    edges[380:].to_csv(tmp_path / "late.csv", index=False)
    metrics = transgnn.update(
        tmp_path / "run", f"data.edges.path={tmp_path}/late.csv", f"output={tmp_path}/new"
    )
    assert metrics["update"]["new_nodes"] == 1
    ids, added = ["u3", "newcomer"], grown.rows(edges[380:])
    found = [x["embedding"] for x in grown.ask(tmp_path / "run", "embed", ids=ids, edges=added)]
    np.testing.assert_allclose(
        found, np.stack(grown.exported(tmp_path / "new")["embedding"][ids]), atol=1e-4
    )
    if labels:
        found = grown.ask(tmp_path / "run", "predict", ids=ids, edges=added)
        assert found == [
            pytest.approx(x, abs=1e-4) for x in grown.ask(tmp_path / "new", "predict", ids=ids)
        ]
        return
    found = pd.DataFrame(grown.ask(tmp_path / "run", "score", pairs=added, edges=added))
    expected = pd.read_parquet(tmp_path / "new" / "predictions")["probability"][380:]
    np.testing.assert_allclose(found["score"], expected, atol=1e-4)


def test_a_large_type_is_searched_approximately_with_its_measured_recall(
    labelled, monkeypatch, tmp_path
):
    monkeypatch.setattr("transgnn.live.approximate.MIN_NODES", 100)
    run, _, (nodes, _) = labelled
    live, ids = Live(open_run(str(run))), [f"n{x}" for x in range(100)]
    exact = {(x["id"], x["neighbor"]) for x in grown.ask(live, "similar", ids=ids)}
    live.searcher.add_indices(
        lambda reads, make: build(Folder(str(tmp_path)), "approximate", reads, make), False
    )
    [facts] = (x.facts for x in live.searcher.indices.values())
    assert facts["recall"] >= 0.95 and facts["probes"] < facts["cells"] / 2
    assert (
        len(exact & {(x["id"], x["neighbor"]) for x in grown.ask(live, "similar", ids=ids)}) >= 930
    )
    twins = [row | {"name": name} for row in grown.rows(nodes[:1]) for name in "ab"]
    assert grown.ask(live, "similar", ids=["a"], k=1, nodes=twins)[0]["neighbor"] == "b"
