"""Whole runs in this process, from tables to Parquet."""

import json
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from safetensors.numpy import load_file

import transgnn
from transgnn import stages
from transgnn.execution import shards
from transgnn.infer.export import Export

NODES = 240
QUICK = ("model.hidden=16", "train.epochs=3", "train.device=cpu", "samples.k=4")


class Tables:
    """Two communities that the features and the edges both reveal."""

    def __init__(self, folder):
        random, self.folder = np.random.default_rng(0), folder
        side = np.arange(NODES) % 2
        ids = ["007", "7", "NA", "null", str(2**53 + 1), *(f"n{i}" for i in range(5, NODES))]
        self.nodes = pd.DataFrame({"id": ids, "label": np.array(["left", "right"])[side]})
        self.nodes["split"] = np.resize(["train"] * 6 + ["val"] * 2 + ["test"] * 2, NODES)
        self.nodes[["a", "b", "c"]] = random.normal(size=(NODES, 3)) + side[:, None] * [2, -1, 0]
        source = random.integers(NODES - 4, size=500)
        target = (source + 2 * random.integers(1, 50, size=500)) % (NODES - 4)
        self.edges = pd.DataFrame({"from": np.array(ids)[source], "to": np.array(ids)[target]})
        self.output = folder / "run"

    def settings(self, *overrides):
        self.nodes.to_parquet(self.folder / "nodes.parquet")
        self.edges.to_csv(self.folder / "edges.csv", index=False)
        nodes = {"path": self.folder / "nodes.parquet", "label": "label", "split": "split"}
        data = {"nodes": nodes, "edges": {"path": self.folder / "edges.csv"}}
        return transgnn.load_config({"output": self.output, "data": data}, *QUICK, *overrides)

    def run(self, *overrides):
        return transgnn.run(self.settings(*overrides))

    def read(self, table):
        return pd.read_parquet(self.output / table).set_index("id")

    def embeddings(self):
        return np.stack(self.read("embeddings").sort_index()["embedding"])

    def made(self):
        return {path.parent.name for path in self.output.glob("*/*/manifest.json")}

    def history(self):
        return [json.loads(line) for line in (self.output / "history.jsonl").open()]


@pytest.fixture
def tables(tmp_path):
    return Tables(tmp_path)


def test_a_run_learns_and_exports_every_node_once(tables, monkeypatch):
    monkeypatch.setattr(shards, "MIN_SHARD", 100)
    tables.nodes.loc[10, ["label", "split"]] = None
    tables.nodes.loc[11, ["a", "b", "c"]] = [np.nan, 0, 0]
    metrics = tables.run("train.epochs=30", "export.samples=true")
    assert metrics == json.loads((tables.output / "metrics.json").read_text())
    assert metrics["baselines"]["majority"]["test"]["accuracy"] == 0.5
    assert metrics["test"]["accuracy"] > 0.9
    assert metrics["samples"] == {"recall": 1, "exact_hops": 1}
    assert metrics["attention"]["homophily"] == 1
    assert set(metrics["seconds"]) == {"ingest", "preprocess", "train", "export", "baselines"}
    assert {"epoch", "loss", "train_seconds", "val_accuracy"} <= set(tables.history()[-1])

    embeddings = pq.read_table(tables.output / "embeddings")
    assert embeddings.schema.field("embedding").type == pa.list_(pa.float32(), 16)
    assert sorted(embeddings["id"].to_pylist()) == sorted(tables.nodes["id"])
    assert np.isfinite(tables.embeddings()).all()

    given = tables.nodes.set_index("id")
    predictions = tables.read("predictions").loc[given.index]
    assert predictions["split"].fillna("").tolist() == given["split"].fillna("").tolist()
    right = (predictions["prediction"] == given["label"])[given["split"] == "test"]
    assert right.mean() == metrics["test"]["accuracy"]
    assert predictions["score"].between(0.5, 1).all()

    samples = tables.read("samples")
    assert samples["rank"].tolist() == [0, 1, 2, 3] * NODES
    assert (samples["sample"] != samples.index).all()
    assert (samples.loc[f"n{NODES - 1}", "hops"] == 5).all()  # it has no edges


def test_the_published_formula_uses_vectors_as_given(tables):
    x = tables.nodes[["a", "b", "c"]].to_numpy() * [100, 1, 0.01] + 3
    tables.nodes = tables.nodes[["id", "label", "split"]].assign(x=list(x))
    letter = ("samples.similarity=dot", "samples.smoothing=sum", "samples.alpha=0.5")
    tables.run(*letter, "export.samples=true")
    number = {name: at for at, name in enumerate(tables.nodes["id"])}
    matrix = np.eye(NODES)
    one, other = (tables.edges[column].map(number) for column in ("from", "to"))
    matrix[one, other] = matrix[other, one] = 1
    scores = x @ x.T + 0.5 * matrix @ x @ x.T
    np.fill_diagonal(scores, -np.inf)
    found = tables.read("samples").loc[tables.nodes["id"], "score"].to_numpy().reshape(-1, 4)
    np.testing.assert_allclose(found, -np.sort(-scores)[:, :4], rtol=1e-3, atol=0.1)


@pytest.mark.parametrize(
    ("change", "redone"),
    [
        ("train.checkpoint_seconds=1", set()),
        ("export.samples=true", {"hops"}),  # to the search's samples that near ones displace
        ("train.lr=0.02", {"model", "outputs", "blend"}),
        ("seed=1", {"model", "outputs", "blend"}),
        ("encodings.max_hops=2", {"landmarks", "hops", "model", "outputs", "blend"}),
        ("samples.k=3", {"samples", "hops", "model", "outputs", "blend"}),
        ("label", {"graph", "known", "model", "outputs", "blend"}),
        ("a", {"graph", "samples", "hops", "model", "outputs", "blend"}),
        ("row order", {"graph"}),
    ],
)
def test_a_change_redoes_only_what_depends_on_it(tables, change, redone):
    tables.run(hops := "encodings.kinds=[hops]")
    before, embeddings = tables.made(), tables.embeddings()
    if change == "row order":
        tables.nodes = tables.nodes[::-1]
    elif "=" not in change:
        tables.nodes.loc[0, change] = tables.nodes.loc[1, change]
    tables.run(hops, *[change] * ("=" in change))
    assert {name.split("-")[0] for name in tables.made() - before} == redone
    assert np.array_equal(tables.embeddings(), embeddings) == ("model" not in redone)


def test_stages_one_by_one_and_a_moved_folder_are_up_to_date(tables):
    config = tables.settings()
    for stage in (stages.ingest, stages.preprocess, stages.train, stages.evaluate):
        stage(config)
    assert not (tables.output / "embeddings").exists()
    before, metrics = tables.made(), stages.export(config)
    tables.output = tables.output.rename(tables.folder / "moved")
    written = {path: path.stat().st_mtime_ns for path in tables.output.rglob("*.parquet")}
    assert transgnn.run(tables.output) == metrics
    assert tables.made() == before
    assert written == {path: path.stat().st_mtime_ns for path in written}

    shutil.rmtree(tables.output / "embeddings")
    transgnn.run(tables.output)
    assert len(tables.embeddings()) == NODES


def test_old_results_stay_whole_until_new_ones_are_and_never_mix(tables, monkeypatch):
    def top():
        return {name: (tables.output / name).read_text() for name in reports}

    def fail(*_):
        raise OSError("the disk is full")

    reports = ("config.yaml", "metrics.json", "history.jsonl")
    tables.run("export.samples=true")
    old, embeddings = top(), tables.embeddings()
    with monkeypatch.context() as patch, pytest.raises(OSError, match="full"):
        patch.setattr(Export, "_samples", fail)
        tables.run("export.samples=true", "samples.k=2")
    assert top() == old
    np.testing.assert_array_equal(tables.embeddings(), embeddings)

    stages.train(tables.settings("train.epochs=2"))
    assert len(tables.history()) == 2
    assert not {"metrics.json", "embeddings", "samples"} & {p.name for p in tables.output.iterdir()}
    assert (tables.output / "previous" / "metrics.json").read_text() == old["metrics.json"]
    assert len(tables.read("previous/embeddings")) == NODES


def test_a_folder_with_other_files_of_the_same_names_is_refused(tables):
    tables.output.mkdir()
    (tables.output / "config.yaml").write_text("mine")
    with pytest.raises(transgnn.InputError, match="not a run's folder"):
        tables.run()
    assert (tables.output / "config.yaml").read_text() == "mine"


@pytest.mark.parametrize("sparse", [False, True])
def test_inductive_training_cannot_see_held_out_nodes(tables, sparse):
    def losses(*overrides):
        tables.run("train.consistency=1", f"data.directed={sparse}", *overrides)
        return [line["loss"] for line in tables.history()]

    if sparse:
        words = np.random.default_rng(0).random((NODES, 80)) < 0.05
        tables.nodes["words"] = list(words.astype(np.float32))
    inductive, transductive = losses("train.inductive=true"), losses()
    held_out = tables.nodes["split"] != "train"
    tables.nodes.loc[held_out, "a"] *= -30
    touching = tables.edges["to"].isin(tables.nodes["id"][held_out])
    tables.edges.loc[touching, "from"] = "007"
    assert losses("train.inductive=true") == inductive
    assert losses() != transductive


def test_regression_predicts_in_the_labels_unit(tables):
    tables.nodes["label"] = 5e6 + 1000 * tables.nodes["a"]
    metrics = tables.run("task.kind=regression", "train.epochs=150")
    assert metrics["test"]["r2"] > 0.5
    given = tables.nodes.set_index("id").query("split == 'test'")["label"]
    errors = tables.read("predictions")["prediction"][given.index] - given
    assert metrics["test"]["rmse"] == pytest.approx((errors**2).mean() ** 0.5)


def test_multilabel_predicts_lists_of_the_users_classes(tables):
    tables.nodes["label"] = [
        ["left", "both"] if x == "left" else ["both"] for x in tables.nodes.label
    ]
    assert tables.run("task.kind=multilabel", "train.epochs=40")["test"]["micro_f1"] > 0.9
    found = tables.read("predictions")["prediction"].map(tuple)
    assert set(found) == {("both",), ("both", "left")}


def test_class_weights_bring_out_a_rare_class(tables):
    tables.nodes["label"] = np.where((tables.nodes.index % 14 == 1), 7, 3)
    rare, plain = [], ("data.nodes.split=null", "task={blend: false, calibrate: false}")
    for weights in ("none", "balanced"):
        tables.run(f"task.class_weights={weights}", "train.epochs=30", *plain)
        rare.append((tables.read("predictions")["prediction"] == 7).sum())
    assert rare[0] < NODES / 14 < rare[1]


@pytest.mark.parametrize("kept", [["id", "label", "split"], ["id", "label", "split", "a"]])
def test_a_tiny_graph_without_edges_or_held_out_nodes_runs(tables, kept, capsys):
    tables.nodes, tables.edges = tables.nodes[kept][:3], tables.edges[:0]
    metrics = tables.run("export.samples=true", "samples.update=walk")
    assert metrics["val"] == metrics["test"] == {}
    assert "no labelled node is in the val split" in capsys.readouterr().err
    assert np.isfinite(tables.embeddings()).all()
    assert len(tables.read("samples")) == 6


def test_the_saved_model_is_the_best_epochs(tables):
    metrics = tables.run("train.epochs=25", "train.lr=0.1", "loader.fanout=[-1,-1]")
    best = tables.history()[metrics["train"]["best_epoch"] - 1]
    assert best["val_roc_auc"] == max(line["val_roc_auc"] for line in tables.history())
    assert metrics["val"]["accuracy"] == best["val_accuracy"]
    (weights,) = tables.output.glob("artifacts/model-*/model.safetensors")
    assert load_file(weights)["head.weight"].shape == (2, 16)


def test_a_tight_budget_changes_the_plan_and_no_result(tables, capsys):
    tables.nodes["wide"] = list(np.random.default_rng(0).normal(size=(NODES, 2000)))
    small = ("model.kind=gat", "model.hidden=4", "loader.batch_size=4", "loader.fanout=[2]")
    tables.run(*small)
    assert "features              1.8 MiB  mapped" in capsys.readouterr().err
    roomy = tables.embeddings()
    tables.output = tables.folder / "tight"
    tables.run(*small, "memory.host=2.5MiB")
    assert "cached on the host, mapped" in capsys.readouterr().err
    np.testing.assert_allclose(tables.embeddings(), roomy, atol=1e-5)
    line = tables.history()[-1]
    assert 0 < line["host_hit_rate"] < 1
    assert all(line[f"{part}_seconds"] > 0 for part in ("sample", "gather", "compute"))
    made = tables.made()
    tables.run(*small, "memory.host=1GiB")
    assert tables.made() == made


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("memory.host=100KiB", "Raise memory.host, or lower loader.fanout"),
        ("memory.host=3.5MiB encodings.kinds=[laplacian] encodings.eigenvectors=128", "laplacian"),
        ("encodings.kinds=[community] train.inductive=true", "describes one graph"),
        ("memory.host=plenty", "memory.host"),
        ("model.id_embeddings=true train.inductive=true", "Set one of them to false"),
    ],
)
def test_what_cannot_fit_is_refused_before_the_search(settings, message, tables):
    with pytest.raises(transgnn.InputError, match=message):
        tables.run(*settings.split())
    assert not list(tables.output.glob("prepared/samples-*"))


def test_float16_features_halve_the_store_and_barely_change_the_result(tables):
    def stored():
        return {path.stat().st_size - 128 for path in tables.output.glob("*/graph-*/features.npy")}

    tables.run()
    full = tables.embeddings()
    tables.run("data.nodes.precision=float16")
    assert stored() == {NODES * 3 * 4, NODES * 3 * 2}
    assert np.median(np.abs(tables.embeddings() - full)) < 0.01
    tables.nodes["b"] = 1e6
    with pytest.raises(transgnn.InputError, match='column "b" reaches 1,000,000'):
        tables.run("data.nodes.precision=float16", "data.nodes.scaling=none")


def test_nodes_without_features_that_training_never_saw_are_counted(tables, capsys):
    tables.nodes = tables.nodes[["id", "label", "split"]]
    settings = ("model.id_embeddings=true", "model.kind=gat", "loader.fanout=[-1,-1]")
    metrics = tables.run(*settings, "train.consistency=0")
    reached = set(tables.nodes["id"][tables.nodes["split"] == "train"])
    for _ in range(2):
        reached |= set(tables.edges[tables.edges.isin(reached).any(axis=1)].to_numpy().flat)
    assert metrics["train"]["unreached_nodes"] == NODES - len(reached) >= 4
    assert f"never reached {NODES - len(reached)} of {NODES} nodes" in capsys.readouterr().err
