"""The default model where neighbours are noise, where they are all, and on other graphs."""

import json

import numpy as np
import pandas as pd
import pytest

import transgnn
from small_graphs import random_edges

COUNT = 600
SIDE = np.arange(COUNT) % 2
WITHIN_SIDES = random_edges(COUNT // 2, 3000) * 2 + np.arange(3000)[:, None] % 2
QUICK = (
    "task.blend=false",
    "data.nodes.id=id",
    "data.nodes.label=label",
    "model.hidden=16",
    "train.epochs=40",
    "samples.k=4",
)


def write(folder, x, edges, first_id=0):
    folder.mkdir(exist_ok=True)
    nodes = pd.DataFrame(x).add_prefix("x").assign(id=np.arange(COUNT) + first_id, label=SIDE)
    nodes.to_parquet(folder / "nodes.parquet")
    pd.DataFrame(edges + first_id, columns=["source", "target"]).to_parquet(
        folder / "edges.parquet"
    )
    paths = [f"data.{name}.path={folder / name}.parquet" for name in ("nodes", "edges")]
    return [*paths, f"output={folder}/run"]


def best_line(run):
    lines = [json.loads(line) for line in (run / "history.jsonl").read_text().splitlines()]
    return max(lines, key=lambda line: (line["val_roc_auc"], -line["val_loss"]))


def features(signal):
    return np.random.default_rng(1).normal(size=(COUNT, 4)) + signal * SIDE[:, None]


@pytest.mark.parametrize("neighbours_tell", [False, True])
def test_validation_leans_on_the_way_that_knows_and_the_export_follows(neighbours_tell, tmp_path):
    edges = WITHIN_SIDES if neighbours_tell else random_edges(COUNT, 3000)
    data = write(tmp_path, features(0.4 if neighbours_tell else 1.5), edges)
    model = ("model.gnn=gcn", "model.residual=false", "model.bypass=true")
    metrics = transgnn.run(None, *data, *QUICK, *model)
    line = best_line(tmp_path / "run")
    assert (line["val_mix"] < 0.5) == neighbours_tell
    assert metrics["val"]["roc_auc"] == pytest.approx(line["val_roc_auc"], abs=1e-3)
    assert metrics["test"]["roc_auc"] > 0.93


def test_with_few_labels_the_samples_carry_the_graph_past_layers_that_ignore_it(tmp_path):
    data = write(tmp_path / "old", features(0.4), WITHIN_SIDES)
    settings = (*QUICK, "samples.k=16", "model.gnn=mlp", "model.share=0")
    metrics, run = transgnn.run(None, *data, *settings), tmp_path / "old" / "run"
    line = best_line(run)
    assert line["val_mix"] > 0.5
    assert metrics["val"]["roc_auc"] == pytest.approx(line["val_roc_auc"], abs=1e-3)
    other = write(tmp_path / "new", features(0.4), WITHIN_SIDES[100:], first_id=COUNT)
    without = transgnn.run(None, *data, *settings, "model.bypass=false", f"output={tmp_path}/plain")
    for found in (metrics, transgnn.predict(run, *other)):
        assert found["test"]["roc_auc"] > without["test"]["roc_auc"] + 0.1


def test_communities_hold_on_a_grown_graph_and_are_left_out_on_another(tmp_path, capsys):
    x, run = features(0), tmp_path / "old" / "run"
    settings = (*QUICK, "encodings.kinds=[community]", "model.gnn=mlp", "train.consistency=0")
    settings += ("model.bypass=true",)
    transgnn.run(None, *write(tmp_path / "old", x, WITHIN_SIDES[:2500]), *settings)
    renumbered = np.random.default_rng(0).permutation(COUNT)[WITHIN_SIDES]
    for name, edges, first_id, holds in (
        ("other-edges", renumbered, 0, False),
        ("other-ids", WITHIN_SIDES, COUNT, False),
        ("grown", WITHIN_SIDES, 0, True),
        ("from-a-prediction", WITHIN_SIDES[100:], 0, True),
    ):
        capsys.readouterr()
        found = transgnn.predict(run, *write(tmp_path / name, x, edges, first_id))
        assert ("does without its bypass" in " ".join(capsys.readouterr().err.split())) != holds
        assert (found["test"]["roc_auc"] > 0.9) == holds
        run = tmp_path / name / "run" if holds else run


def test_the_model_reads_near_nodes_but_the_exported_samples_are_the_searchs(tmp_path):
    data = (*write(tmp_path, features(1), WITHIN_SIDES), *QUICK, "train.epochs=1")
    exported, hops = [], []
    for near in ("auto", 0):
        transgnn.run(None, *data, "export.samples=true", f"samples.near={near}")
        exported.append(pd.read_parquet(tmp_path / "run" / "samples"))
        hops.append(json.loads((tmp_path / "run/diagnostics.json").read_text())["samples"]["hops"])
    pd.testing.assert_frame_equal(*exported)
    assert hops[0][0] > 0.4 > hops[1][0]
