"""What runs on events learn and write, and how they are asked afterwards."""

import json

import numpy as np
import pandas as pd
import pytest

import transgnn
from events import logs


@pytest.fixture(scope="module")
def fraud(tmp_path_factory):
    folder, edges = tmp_path_factory.mktemp("fraud"), logs.payments()
    edges["fraud"] = edges["fraud"].astype(object).mask(edges.index % 50 == 49)
    return folder, edges, logs.run(folder, logs.FRAUD, edges=edges)


@pytest.fixture(scope="module")
def forecast(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forecast")
    return folder, logs.run(folder, *logs.FORECAST, edges=logs.payments())


def test_earlier_labels_give_a_fraudster_away_where_the_columns_cannot(fraud):
    metrics = fraud[2]
    assert metrics["test"]["roc_auc"] > 0.9 and metrics["positive"] == "True"
    assert metrics["baselines"]["trees_on_own_columns"]["test"]["roc_auc"] < 0.7


def test_each_row_is_predicted_in_its_place_and_split_by_time(fraud):
    folder, edges, _ = fraud
    found = logs.predictions(folder)
    assert found["row"].tolist() == list(range(len(edges))) and found["probability"].notna().all()
    assert (found[["source", "target"]] == edges[["source", "target"]]).all().all()
    assert (found["time"] == edges["at"]).all()
    assert (found["split"].isna() == edges["fraud"].isna()).all()
    parts = found.groupby("split")["time"].agg(["min", "max", "size"]).loc[["train", "val", "test"]]
    assert (parts["max"].to_numpy()[:-1] < parts["min"].to_numpy()[1:]).all()
    assert (parts["size"] / parts["size"].sum()).tolist() == pytest.approx(
        [0.7, 0.15, 0.15], abs=0.01
    )
    [manifest] = (folder / "run" / "prepared").glob("graph-*/manifest.json")
    assert json.loads(manifest.read_text())["format"] == 2
    assert "Precision-recall curve" in (folder / "run" / "report.html").read_text()


def test_a_model_repeats_its_predictions_on_a_longer_log_without_labels(fraud, tmp_path):
    folder, edges, metrics = fraud
    assert transgnn.run(folder / "run") == metrics
    later = logs.payments(40, seed=1).assign(fraud=None, source="new")
    later["at"] += pd.Timedelta("30D")
    transgnn.predict(folder / "run", *logs.write(tmp_path, edges=pd.concat([edges, later])))
    found = logs.predictions(tmp_path)
    pd.testing.assert_frame_equal(found[: len(edges)], logs.predictions(folder))
    assert len(found) == len(edges) + 40
    unlabelled = logs.write(tmp_path / "none", edges=edges.drop(columns="fraud"))
    assert transgnn.predict(folder / "run", *unlabelled)["test"] == {}
    assert len(logs.predictions(tmp_path / "none")) == len(edges)


def test_score_reads_the_features_of_the_pairs(fraud, capsys):
    folder, edges, _ = fraud
    found = logs.scores(folder, edges[::-1].rename(columns=str.upper))
    assert found["SOURCE"].tolist() == edges["source"][::-1].tolist()
    np.testing.assert_allclose(
        found["score"][::-1], logs.predictions(folder)["probability"], atol=1e-5
    )
    assert logs.scores(folder, edges[["source", "target"]])["score"].between(0, 1).all()
    assert 'lacks "amount", "channel"' in capsys.readouterr().err


def test_a_forecast_stands_beside_edgebank_and_trees(forecast):
    metrics = forecast[1]
    assert (
        metrics["test"]["average_precision"] > 0.88 and 0.4 < metrics["test"]["past_roc_auc"] < 0.75
    )
    assert metrics["baselines"].keys() == {"chance", "edgebank", "trees"}
    assert 0.85 < metrics["baselines"]["edgebank"]["test"]["roc_auc"] < 0.96


def test_a_forecast_tells_a_pair_from_its_reverse_and_recommends_repeats(forecast):
    names = [f"u{x}" for x in range(logs.USERS)]
    pairs = pd.DataFrame({"source": names[:-1], "target": names[1:]})
    there = logs.scores(forecast[0], pairs)["score"]
    back = logs.scores(forecast[0], pairs.set_axis(["target", "source"], axis=1))["score"]
    assert (there > back).mean() > 0.9
    best = transgnn.recommend(forecast[0] / "run", "u7", k=2)
    assert {x["neighbor"] for x in best} == {"u8", "u9"}
    assert [x["score"] for x in best if x["neighbor"] == "u8"] == pytest.approx([there[7]])


def test_score_names_an_unknown_id_or_leaves_it_without_one(forecast):
    folder, pairs = (
        forecast[0],
        pd.DataFrame({"source": ["u1", "nobody"], "target": "u2", "score": 7}),
    )
    with pytest.raises(transgnn.InputError, match=r'pairs.csv, line 3: column "source" holds "nob'):
        logs.scores(folder, pairs)
    found = logs.scores(folder, pairs, unknown="skip")
    assert found["score"].isna().tolist() == [False, True] and set(found["given_score"]) == {"7"}
    with pytest.raises(transgnn.InputError, match="another unit"):
        logs.scores(folder, pairs[:1].assign(time=1_700_000_000_000))
    (folder / "bare.txt").write_text("u1 u2\n")
    bare = pd.read_parquet(
        transgnn.score(folder / "run", folder / "bare.txt", folder / "o.parquet")
    )
    assert bare.to_numpy().tolist() == [["u1", "u2", found["score"][0]]]


def test_several_columns_of_labels_at_times(tmp_path):
    edges = logs.payments()
    labels = logs.churn(edges)
    labels["plan"] = np.where(labels["left"], "none", np.array(["a", "b"])[labels.index % 2])
    labels.loc[::3, "plan"] = None
    labels = labels.astype({"left": object})
    labels.loc[len(labels)] = "silent", labels["at"].max(), None, None
    given = (*logs.CHURN, "data.labels.label=[left,plan]")
    metrics = logs.run(tmp_path, *given, edges=edges, labels=labels)
    assert metrics["test"]["left.roc_auc"] > 0.95 and metrics["test"]["plan.accuracy"] > 0.4
    both = (metrics["test"]["left.roc_auc"] + metrics["test"]["plan.accuracy"]) / 2
    assert metrics["test"]["mean_score"] == pytest.approx(both)
    found = logs.predictions(tmp_path)
    assert found["id"].tolist() == labels["user"].tolist()
    assert found["left_probability"].iloc[-1] > 0.5 and set(found["plan_prediction"]) <= {
        "none",
        *"ab",
    }


@pytest.mark.parametrize(
    ("kind", "label", "score"),
    [("regression", "size", "d2_absolute"), ("multilabel", "tags", "roc_auc")],
)
def test_other_labels_on_edges_without_times(kind, label, score, tmp_path):
    edges = logs.payments().drop(columns=["at", "fraud"])
    size = edges["channel"].str.len() + np.random.default_rng(0).normal(size=len(edges)) / 5
    edges[label] = size if label == "size" else [f"[{x},all]" for x in edges["channel"]]
    metrics = logs.run(tmp_path, f"task.kind={kind}", f"data.edges.label={label}", edges=edges)
    assert metrics["test"][score] > 0.6
    assert logs.predictions(tmp_path)["split"].value_counts()["train"] == 540


def test_labels_of_a_node_table_read_the_features_of_edges(tmp_path):
    edges, users = logs.payments(), logs.users().drop(columns="joined")
    users["large"] = users.index % 2 == 0
    edges["amount"] += 5 * edges["source"].isin(users["id"][::2])
    given = ("data.nodes.label=large", "data.edges.features=[amount]", "train.epochs=30")
    assert logs.run(tmp_path, *given, edges=edges, nodes=users)["test"]["roc_auc"] > 0.9
    assert logs.predictions(tmp_path)["id"].tolist() == users["id"].tolist()


def test_recommendation_with_repeats_ranks_a_users_own_items(tmp_path):
    given = ("task={kind: recommendation, repeats: true, k: 2}", "data.edges.time=at")
    metrics = logs.run(tmp_path, *given, "loader.batch_size=1024", edges=logs.payments())
    found = {name: x["test"]["ndcg@2"] for name, x in metrics["baselines"].items()}
    assert (
        metrics["test"]["ndcg@2"] > 0.6 and found["own_frequency"] > 0.6 > 3 * found["popularity"]
    )
    assert {x["neighbor"] for x in transgnn.recommend(tmp_path / "run", "u7", k=2)} == {"u8", "u9"}


def test_a_run_in_an_object_store_gives_the_same_and_trains_on(fraud, tmp_path, monkeypatch):
    folder, _, metrics = fraud
    monkeypatch.setattr("transgnn.execution.shards.MIN_SHARD", 32)
    monkeypatch.setattr("transgnn.preprocess.histories.TASK_ENTRIES", 500)
    given = (f"data.edges.path={folder}/edges.csv", logs.FRAUD, *logs.SMALL)
    remote = f"memory://events/{tmp_path.name}"
    found = transgnn.run(None, *given, f"output={remote}", f"cluster.cache.path={tmp_path}/cache")
    assert found["test"] == metrics["test"]
    warm = (f"train.init_from={folder}/run", f"output={tmp_path}/warm", "train.epochs=1")
    transgnn.stages.train(None, *given, *warm)
    losses = [
        pd.read_json(x / "history.jsonl", lines=True)["loss"]
        for x in (folder / "run", tmp_path / "warm")
    ]
    assert losses[1][0] < losses[0][1]
