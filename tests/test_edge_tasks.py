"""Whole runs that learn from edges."""

import numpy as np
import pandas as pd
import pytest

import transgnn
from edge_graphs import pipeline, settings
from small_graphs import random_edges
from transgnn.cli import main

GROUPS = 8


def communities(nodes=240, count=1200):
    """Return edges that stay within a node's group, which is its number modulo GROUPS."""
    source, target = random_edges(nodes, count).T
    return np.column_stack([source, target - target % GROUPS + source % GROUPS])


def exported(config):
    table = pd.read_parquet(f"{config.output}/embeddings")
    return table, np.stack(table["embedding"])


def test_an_edge_list_alone_gives_embeddings_that_read_every_edge(tmp_path, capsys):
    edges = np.concatenate([communities(), [(240 + at, at) for at in range(80)]])
    np.savetxt(tmp_path / "edges.csv", edges, "n%d", ",")
    with pytest.raises(SystemExit, match="0"):
        main(["run", f"data.edges.path={tmp_path}/edges.csv", f"output={tmp_path}/out"])
    printed = capsys.readouterr()
    assert "val: roc_auc" in printed.out
    assert "predictions" not in printed.out
    assert "no edge that the model reads" not in printed.err
    table, x = exported(transgnn.load_config(tmp_path / "out"))
    group = table["id"].str[1:].astype(int).to_numpy() % GROUPS
    assert len(table) == 320
    np.testing.assert_allclose(np.linalg.norm(x, axis=1), 1, atol=1e-5)
    assert (group[(x @ x.T - 2 * np.eye(320)).argmax(1)] == group).all()


@pytest.mark.parametrize("model", ["model.kind=transgnn", "model.kind=lightgcn task.loss=bpr"])
def test_recommendation_beats_popularity_and_exports_both_types(model):
    config = settings(
        communities(),
        "task.kind=recommendation",
        "export.samples=true",
        "train.epochs=10",
        *model.split(),
    )
    metrics = transgnn.run(config)
    assert (
        metrics["test"]["recall@20"]
        > 0.5
        > 0.2
        > metrics["baselines"]["popularity"]["test"]["recall@20"]
    )
    table, _ = exported(config)
    assert table.groupby("type")["id"].apply(set).to_dict() == dict(
        zip(("user", "item"), map(set, communities().T), strict=True)
    )
    assert not table.duplicated(["type", "id"]).any()
    assert {"type", "sample_type"} < set(pd.read_parquet(f"{config.output}/samples"))


def test_links_are_found_in_communities_and_not_in_noise(tmp_path):
    def scores(edges, *overrides):
        return transgnn.stages.evaluate(
            settings(edges, "task.kind=link", "train.epochs=6", *overrides)
        )

    found = scores(communities())
    assert (
        found["test"]["roc_auc"]
        > 0.88
        > found["baselines"]["common_neighbours"]["test"]["roc_auc"]
        > 0.7
    )
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(600, 8)), columns=list("abcdefgh"))
    noise.reset_index().to_parquet(tmp_path / "nodes")
    found = scores(
        random_edges(600, 3000), f"data.nodes.path={tmp_path}/nodes", "encodings.kinds=[hops]"
    )
    assert found["test"]["roc_auc"] == pytest.approx(0.5, abs=0.05)


def test_other_test_edges_change_no_sample_encoding_or_weight():
    train = np.concatenate([communities(), [(at, at + GROUPS) for at in range(240 - GROUPS)]])
    overrides = ("task.kind=link", "encodings.kinds=[hops,degree,pagerank]", "train.epochs=1")
    runs = [
        pipeline(train, *overrides, test=[(at, at + step) for at in range(50)]) for step in (1, 2)
    ]
    assert runs[0].store.fingerprint != runs[1].store.fingerprint
    for one, other in zip(
        *([*run.prepared.parts.values(), run.model] for run in runs), strict=True
    ):
        for name in (
            name for name in one.folder.names() if name.endswith((".npy", ".safetensors"))
        ):
            assert one.folder.read_bytes(name) == other.folder.read_bytes(name), name


def test_a_node_that_only_test_edges_name_is_counted_in_a_warning(capsys):
    config = settings(communities(), "task.kind=link", "train.epochs=1", test=[(0, 999)])
    transgnn.run(config)
    assert "1 of 241 nodes have no features and no edge" in capsys.readouterr().err
    assert np.isfinite(exported(config)[1]).all()
