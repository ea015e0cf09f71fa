"""The simple methods for edges, and what a run and `recommend` make of them."""

import json
import shutil

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import transgnn
from small_graphs import random_edges, store
from transgnn.baselines.edges import item_methods
from transgnn.baselines.edges.scorers import item_scores
from transgnn.kernels.negatives import common_neighbours

USERS, ITEMS, K = 400, 120, 10
WEAK = ("model.hidden=4", "model.heads=1", "train.epochs=1", f"task.k={K}")


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Users have tastes and join one after another. Ten items come into fashion late."""
    folder, random, rows = tmp_path_factory.mktemp("shop"), np.random.default_rng(0), []
    for time in range(6000):
        user = random.integers(20 + time * (USERS - 20) // 6000)
        item = user % 5 + 5 * random.integers((ITEMS - 10) // 5)
        is_fashion = time > 4400 and random.random() < 0.3
        rows.append(
            (f"u{user}", f"i{ITEMS - random.integers(1, 11) if is_fashion else item}", time)
        )
    events = pd.DataFrame(rows, columns=["user", "item", "time"]).drop_duplicates(["user", "item"])
    events["part"] = np.select([events.time > 5500, events.time > 5000], ["test", "val"], "train")
    events.to_csv(folder / "events.csv", index=False)
    run(folder / "events.csv", folder / "run")
    return folder


def run(events, output, *more):
    table = f"data.edges={{path: {events}, time: time, split: part}}"
    return transgnn.run(None, table, "task.kind=recommendation", *WEAK, f"output={output}", *more)


def recommended(folder, users):
    return pd.DataFrame(transgnn.recommend(folder, users, k=K))


def test_recommend_gives_the_blend_that_was_scored(shop):
    metrics = json.loads((shop / "run" / "metrics.json").read_text())
    tested = pd.read_csv(shop / "events.csv").query("part == 'test'")
    found = recommended(shop / "run", tested["user"].unique())
    hits = found.merge(tested, left_on=["id", "neighbor"], right_on=["user", "item"])
    recall = (hits.groupby("user").size() / tested.groupby("user").size()).fillna(0).mean()
    assert recall == pytest.approx(metrics["test"][f"recall@{K}"], abs=0.005)
    assert list(metrics["baselines"]) == ["popularity", "item_knn", "ease"]
    assert recall > metrics["comparison"]["theirs"] > metrics["network"]["test"][f"recall@{K}"]


def test_new_users_get_what_is_popular_lately(shop, tmp_path):
    events = pd.read_csv(shop / "events.csv")
    new = sorted(set(events["user"]) - set(events.query("part != 'test'")["user"]))
    run(shop / "events.csv", tmp_path, "model.kind=lightgcn")  # which has no blend
    for folder in (shop / "run", tmp_path):
        lists = recommended(folder, new).groupby("id")["neighbor"].agg(tuple)
        assert len(lists) > 3 and lists.nunique() == 1
        assert sum(int(item[1:]) >= ITEMS - 10 for item in lists.iloc[0]) >= 7


def test_no_test_edge_reaches_a_recommendation(shop, tmp_path):
    events = pd.read_csv(shop / "events.csv")
    is_first = ~events.duplicated("user") | ~events.duplicated("item")
    events[(events["part"] != "test") | is_first].to_csv(tmp_path / "events.csv", index=False)
    run(tmp_path / "events.csv", tmp_path / "run")
    found = (recommended(folder / "run", events["user"].unique()) for folder in (shop, tmp_path))
    pd.testing.assert_frame_equal(*found, atol=1e-4)


def test_the_blend_is_applied_to_a_grown_graph(shop, tmp_path):
    shutil.copy(shop / "events.csv", tmp_path)
    with (tmp_path / "events.csv").open("a") as file:
        file.writelines(f"late,i{item},7000,train\n" for item in range(3, 50, 5))
    transgnn.predict(shop / "run", f"data.edges.path={tmp_path}/events.csv", f"output={tmp_path}/a")
    items = [int(x[1:]) for x in recommended(tmp_path / "a", "late")["neighbor"]]
    assert all(item >= 50 and (item % 5 == 3 or item >= ITEMS - 10) for item in items)


class Known:
    def __init__(self, x):
        self.x = sparse.csr_array(x.astype(np.float32))


def scaled(scores, x):
    scores = np.where(x > 0, 0, scores.clip(0))
    return np.log1p(scores / np.sqrt(np.square(scores).mean(1, keepdims=True)).clip(1e-30))


@pytest.mark.parametrize("shape", [(12, 30), (30, 12)])
def test_ease_and_item_knn_are_those_of_their_formulas(shape):
    x = np.random.default_rng(0).random(shape) < 0.4
    gram, known = x.T @ x.astype(float), Known(x)
    inverse = np.linalg.inv(gram + 2 * x.sum() / min(shape) * np.eye(shape[1]))
    expected = scaled(x @ (np.eye(shape[1]) - inverse / inverse.diagonal()), x)
    np.testing.assert_allclose(
        item_scores(item_methods.ease(known, 2), known.x), expected, atol=1e-3
    )
    expected = scaled(x @ (gram / np.sqrt(np.outer(x.sum(0), x.sum(0))).clip(1)), x)
    found = item_scores(item_methods.item_knn(known, [0.5, 0, 0.5]), known.x)
    np.testing.assert_allclose(found, expected, atol=1e-4)


@given(st.integers(0, 999))
def test_adamic_adar_is_that_of_networkx(seed):
    graph = store(9, edges := random_edges(9, 20, seed))
    theirs = nx.empty_graph(9)
    theirs.add_edges_from((a, b) for a, b in edges.tolist() if a != b)
    sources = np.arange(9, dtype=np.int32)
    targets = (sources[:, None] + sources[1:]) % 9
    found = common_neighbours(graph.outgoing, graph.incoming, sources, targets, by_rarity=True)
    pairs = [(a, b) for a in range(9) for b in targets[a].tolist()]
    expected = [score for *_, score in nx.adamic_adar_index(theirs, pairs)]
    np.testing.assert_allclose(found.ravel(), expected, rtol=1e-5)


@pytest.fixture(scope="module")
def communities(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("communities"), np.random.default_rng(0)
    sources = random.integers(600, size=4000)
    edges = {"source": sources, "target": sources // 30 * 30 + random.integers(30, size=4000)}
    pd.DataFrame(edges).to_csv(folder / "edges.csv", index=False)
    nodes = pd.DataFrame({"id": range(600), "weak": random.normal(size=600)})
    nodes.to_csv(folder / "nodes.csv", index=False)
    return *(f"data.{x}.path={folder}/{x}.csv" for x in ("nodes", "edges")), "task.kind=link"


def test_one_weak_column_does_not_switch_off_the_structure(communities, tmp_path):
    metrics = transgnn.run(None, *communities, "train.epochs=2", f"output={tmp_path}")
    config = transgnn.load_config(tmp_path)
    assert config.model.id_embeddings and config.features.structural
    assert metrics["network"]["test"]["roc_auc"] > 0.95


def test_a_weak_link_model_is_blended_with_adamic_adar(communities, tmp_path):
    weak = (*WEAK, "model.id_embeddings=false")
    metrics = transgnn.run(None, *communities, *weak, f"output={tmp_path}")
    assert metrics["comparison"]["baseline"] == "adamic_adar" in metrics["blend"]
    assert metrics["network"]["test"]["roc_auc"] < 0.9 < metrics["test"]["roc_auc"]
    found = transgnn.recommend(tmp_path, range(0, 600, 7), k=3)
    pairs = [(int(x["id"]), int(x["neighbor"])) for x in found]
    assert len(pairs) == 3 * 86 and all(a // 30 == b // 30 and a != b for a, b in pairs)
