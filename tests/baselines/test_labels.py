"""The simple methods for labels, and what a run makes of them."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import transgnn
from small_graphs import random_edges, store
from transgnn.baselines.job import noise
from transgnn.baselines.labels import excerpt
from transgnn.baselines.labels.method import Setting
from transgnn.baselines.labels.pool import fit_pool
from transgnn.baselines.labels.targets import Targets
from transgnn.baselines.labels.trees import Trees
from transgnn.reporting.chances import curves
from transgnn.tasks.metrics import ranking_scores

NODES = 1500
WEAK = ("model.hidden=4", "model.heads=1", "train.epochs=2", "loader.batch_size=300")


def write_graph(folder, seed=0):
    """`fraud` is rare, and lies in a corner of two columns. Only the edges tell `group`."""
    random = np.random.default_rng(seed)
    x, group = random.normal(size=(NODES, 3)).round(2), random.integers(4, size=NODES)
    is_fraud = (x[:, 0] > 0.8) & (x[:, 1] < -0.5) & (random.random(NODES) < 0.8)
    nodes = pd.DataFrame({"id": range(NODES), "x": list(x), "group": group})
    nodes["fraud"] = np.where(is_fraud, "yes", "no")
    nodes["amount"] = group + np.abs(x[:, 2])
    nodes["tags"] = [[f"g{g}", *["fraud"] * int(f)] for g, f in zip(group, is_fraud, strict=True)]
    nodes["split"] = random.choice(["train", "train", "val", "test"], NODES)
    pairs = random.integers(NODES, size=(12 * NODES, 2))
    pairs = pairs[(group[pairs[:, 0]] == group[pairs[:, 1]]) | (random.random(len(pairs)) < 0.05)]
    folder.mkdir(exist_ok=True)
    nodes.to_parquet(folder / "nodes.parquet")
    pd.DataFrame(pairs, columns=["source", "target"]).to_parquet(folder / "edges.parquet")
    return folder


def paths(folder):
    return f"data.nodes.path={folder}/nodes.parquet", f"data.edges.path={folder}/edges.parquet"


def run(folder, output, label, *more):
    nodes = f"data.nodes={{label: {label}, split: split, features: [x]}}"
    return transgnn.run(None, nodes, *paths(folder), *WEAK, f"output={output}", *more)


def predictions(output):
    return pd.read_parquet(output / "predictions")


def changed_copy(graph, folder, change):
    shutil.copytree(graph, folder, ignore=shutil.ignore_patterns("run-*"))
    change(pd.read_parquet(graph / "nodes.parquet")).to_parquet(folder / "nodes.parquet")
    return folder


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    folder = write_graph(tmp_path_factory.mktemp("graph"))
    for label in ("fraud", "group"):
        run(folder, folder / f"run-{label}", label)
    return folder


def metrics_of(graph, label):
    return json.loads((graph / f"run-{label}" / "metrics.json").read_text())


def test_a_weak_network_is_blended_up_to_the_trees(graph, capsys):
    metrics = transgnn.run(graph / "run-fraud")
    assert list(metrics["baselines"]) == ["majority", "trees", "linear", "label_propagation"]
    found, score = metrics["comparison"], "average_precision"
    assert (found["baseline"], found["score"], found["part"]) == ("trees", score, "test")
    assert found["ours"] == pytest.approx(metrics["test"][score])
    assert metrics["network"]["test"][score] < 0.4 < 0.7 < found["theirs"]
    assert found["ours"] > found["theirs"] - found["noise"]
    said, page = capsys.readouterr().err, (graph / "run-fraud" / "report.html").read_text()
    for text in ("the best baseline", f"noise of {found['noise']:.4f}", "chose a blend"):
        assert text in said and text in page
    assert "Precision-recall curve" in page and "Reliability" in page


def test_a_rare_class_gets_a_threshold_and_true_probabilities(graph):
    metrics, nodes = metrics_of(graph, "fraud"), pd.read_parquet(graph / "nodes.parquet")
    rows = predictions(graph / "run-fraud").merge(nodes[["id", "fraud"]]).query("split == 'test'")
    is_said, is_fraud = rows["prediction"] == "yes", rows["fraud"] == "yes"
    assert (is_said == (rows["probability"] > metrics["threshold"])).all()
    assert rows["probability"].mean() == pytest.approx(is_fraud.mean(), abs=0.03)  # of 0.07
    scores = ranking_scores(rows["probability"].to_numpy(), is_fraud.to_numpy())
    assert scores == pytest.approx({name: metrics["test"][name] for name in scores}, abs=1e-3)
    expected = {"precision": is_fraud[is_said].mean(), "recall": is_said[is_fraud].mean()}
    assert metrics["classes"][1] == {"class": "yes", "count": is_fraud.sum(), **expected}
    assert expected["recall"] > 0.7


def test_a_given_threshold_trains_nothing_again(graph, tmp_path):
    copy = shutil.copytree(graph / "run-fraud", tmp_path / "run")
    models = list(copy.glob("artifacts/model-*"))
    assert transgnn.run(copy, "task.threshold=0.01")["threshold"] == pytest.approx(0.01)
    rows = predictions(copy)
    assert ((rows["prediction"] == "yes") == (rows["probability"] > 0.01)).all()
    assert list(copy.glob("artifacts/model-*")) == models
    with pytest.raises(transgnn.InputError, match="two classes"):
        run(graph, tmp_path / "many", "group", "task.threshold=0.3")


@pytest.mark.parametrize(
    ("label", "kind", "score", "least"),
    [("amount", "regression", "r2", 0.7), ("tags", "multilabel", "micro_f1", 0.85)],
)
def test_numbers_and_flags_are_blended_too(graph, tmp_path, label, kind, score, least):
    metrics = run(graph, tmp_path, label, f"task.kind={kind}")
    assert metrics["network"]["test"][score] < least < metrics["test"][score]
    assert metrics["baselines"]["trees"]["test"][score] > least


def test_without_the_blend_the_network_stands_beside_the_baselines(graph, tmp_path, capsys):
    metrics = run(graph, tmp_path, "fraud", "task.blend=false")
    assert "blend" not in metrics
    assert metrics["test"]["roc_auc"] == pytest.approx(metrics["network"]["test"]["roc_auc"])
    assert 'behind the best baseline, "trees"' in (said := capsys.readouterr().err)
    assert "warning: the model is no better than the baseline" in said


def test_no_test_label_reaches_a_prediction(graph, tmp_path):
    def change(nodes):
        return nodes.assign(group=np.where(nodes["split"] == "test", 0, nodes["group"]))

    run(changed_copy(graph, tmp_path / "graph", change), tmp_path / "run", "group")
    pd.testing.assert_frame_equal(predictions(tmp_path / "run"), predictions(graph / "run-group"))


def test_a_model_brings_its_training_labels_to_a_graph_without_any(graph, tmp_path):
    bare = changed_copy(graph, tmp_path / "graph", lambda nodes: nodes[["id", "x"]][::-1])
    unlabelled = "data.nodes={label: null, split: null}"
    transgnn.predict(graph / "run-group", *paths(bare), unlabelled, f"output={tmp_path}/new")
    new, old = (
        predictions(x).drop(columns="split") for x in (tmp_path / "new", graph / "run-group")
    )
    pd.testing.assert_frame_equal(new, old, atol=1e-5)


def test_but_not_to_another_graph_with_the_same_ids(graph, tmp_path, capsys):
    other = write_graph(tmp_path / "graph", seed=1)
    given = (graph / "run-group", *paths(other), f"output={tmp_path}/new")
    assert "blend" not in transgnn.predict(*given, "data.nodes.split=null")
    assert "none of the model's training labels" in capsys.readouterr().err
    assert transgnn.predict(*given)["test"]["accuracy"] > 0.9  # it has a split, and so its own


def test_a_large_graph_is_sampled_and_blended_in_shards(graph, tmp_path, monkeypatch):
    monkeypatch.setattr(excerpt, "WHOLE_VALUES", 2**16)
    monkeypatch.setattr(excerpt, "REACHED", 2)
    metrics = run(graph, tmp_path, "group")
    assert metrics["comparison"]["ours"] != metrics["test"]["accuracy"] > 0.85
    assert len(predictions(tmp_path)) == NODES and "blend" in metrics


@pytest.mark.parametrize(
    ("label", "more", "searches"),
    [("group", (), False), ("group", ("samples.k=16",), True), ("side", (), True)],
)
def test_the_search_runs_where_it_pays_or_is_asked_for(
    graph, tmp_path, monkeypatch, capsys, label, more, searches
):
    def change(nodes):  # no straight line parts it, but similar nodes share it
        return nodes.assign(side=np.stack(nodes["x"])[:, :2].prod(1) > 0)

    monkeypatch.setattr("transgnn.workflow.trial.is_small", lambda *_: False)
    folder = changed_copy(graph, tmp_path / "graph", change)
    metrics = run(folder, tmp_path / "run", label, *more)
    assert bool(metrics["samples"]) == any(tmp_path.glob("run/prepared/samples-*")) == searches
    assert ("the search is skipped" in capsys.readouterr().err) != searches
    if not searches:
        assert transgnn.run(tmp_path / "run", "samples.k=4")["samples"]


@given(st.integers(0, 99), st.booleans(), st.booleans())
def test_no_row_of_the_trees_table_holds_its_own_label(seed, directed, is_whole):
    graph = store(12, random_edges(12, 30, seed), directed=directed)
    part = excerpt.excerpt(graph, None if is_whole else np.arange(4))

    def row(own):
        known = np.append(own, np.arange(1, len(part.nodes)) % 4 - 1)
        trees = Trees(Setting(part, known, Targets("class", [1 / 3] * 3), graph.facts))
        return trees._tables(trees._reduction())(np.zeros(1, int))

    for own in range(3):
        np.testing.assert_allclose(row(own), row(-1), atol=0.011)


def test_the_pool_finds_the_weights_that_made_the_labels():
    random = np.random.default_rng(0)
    outputs = dict(zip("abc", random.normal(size=(3, 20_000, 3)).astype("f4"), strict=True))
    chances = special.softmax(0.5 * outputs["a"] + 2 * outputs["b"], 1).astype(float)
    rows = random.multinomial(1, chances / chances.sum(1, keepdims=True)).astype("f4")
    pool, _ = fit_pool(Targets("class", [1 / 3] * 3), outputs, rows)
    assert {"c": 0} | pool.weights == pytest.approx({"a": 0.5, "b": 2, "c": 0}, abs=0.06)


def test_the_noise_is_two_standard_errors():
    assert noise([1, 3, np.nan]) == pytest.approx(2)
    assert noise([1]) is None


def test_true_probabilities_lie_on_the_diagonal():
    random = np.random.default_rng(0)
    chances = random.random(20_000) ** 4
    found = curves(chances, random.random(20_000) < chances, "")
    np.testing.assert_allclose(*np.transpose(found["reliability"]), atol=0.04)
    assert found["precision_recall"][-1][0] == 1
    assert curves(chances, chances < 0, "") is None
