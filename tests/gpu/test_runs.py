"""Every task, from tables to embeddings, in every tier of memory."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import transgnn
from dealt import dealt, remote_folder
from transgnn.execution import shards
from transgnn.loader import planner

NODES = 90
TASKS = {
    "classification": ["data.nodes.label=topic"],
    "multilabel": ["data.nodes.label=tags", "model.hidden=128", "loader.fanout=[10,10]"],
    "regression": ["data.nodes.label=size", "data.edges.weight=w", "data.edges.type=kind"],
    "link": ["loader.fanout=[10,10]", "encodings.kinds=[hops]", "samples.update=walk"],
    "recommendation": ["data.nodes=null"],
    "embedding": ["data.directed=true"],
}
TIERS = {
    "gpu": {},
    "cached": {"gpu_rows": 20, "ids": "host", "states_on_gpu": False},
    "host": {"gpu_rows": 0, "ids": "host", "states_on_gpu": False, "tables_on_gpu": False},
}


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("tables"), np.random.default_rng(0)
    x = random.normal(size=(NODES, 4)).round(2)
    labels = {"topic": x[:, :3].argmax(1), "size": x.sum(1)}
    labels["tags"] = [[f"t{at}" for at in np.flatnonzero(row > 0)] for row in x]
    pd.DataFrame({"id": range(NODES), "x": list(x), **labels}).to_parquet(folder / "nodes.parquet")
    edges = pd.DataFrame(random.integers(NODES, size=(300, 2)), columns=["source", "target"])
    edges.assign(w=1 + edges.index % 3, kind=edges.index % 2).to_parquet(folder / "edges.parquet")
    return folder


def settings(tables, task, output):
    nodes = [f"data.nodes.path={tables}/nodes.parquet", "data.nodes.features=[x]"]
    given = [*nodes, *TASKS[task]] if task != "recommendation" else []
    common = (f"data.edges.path={tables}/edges.parquet", f"prepared={tables}/prepared")
    return *given, *common, f"task.kind={task}", "train.epochs=2", f"output={output}"


def vectors(run):
    return np.stack(pd.read_parquet(run / "embeddings")["embedding"])


@pytest.mark.usefixtures("slow_kernels_left_out")
@pytest.mark.parametrize("tier", TIERS)
@pytest.mark.parametrize("task", TASKS)
def test_a_run_says_its_path_and_a_cpu_repeats_its_embeddings(
    task, tier, tables, tmp_path, monkeypatch, capsys
):
    on_gpu = planner._on_gpu
    monkeypatch.setattr(planner, "_on_gpu", lambda *given: replace(on_gpu(*given), **TIERS[tier]))
    metrics = transgnn.run(None, *settings(tables, task, tmp_path / "gpu"), "train.device=cuda")
    paths = json.loads((tmp_path / "gpu" / "metrics.json").read_text())["paths"]
    assert paths["train"]["device"] == paths["export"]["device"] == "cuda"
    assert paths["train"]["step"] == ("captured" if tier == "gpu" else "eager")
    assert f"step: {paths['train']['step']}" in (tmp_path / "gpu" / "report.html").read_text()
    assert "on this GPU" not in capsys.readouterr().err

    again = transgnn.predict(tmp_path / "gpu", "train.device=cpu", f"output={tmp_path}/cpu")
    assert again["paths"]["export"] == {"device": "cpu"}
    here, there = vectors(tmp_path / "cpu"), vectors(tmp_path / "gpu")
    assert np.linalg.norm(there - here) < 0.05 * np.linalg.norm(here)
    assert again["val"] == pytest.approx(metrics["val"], abs=0.1, rel=0.1)


@pytest.mark.usefixtures("slow_kernels_left_out")
@pytest.mark.parametrize("tier", ["gpu", "host"])
def test_a_store_in_parts_is_read_from_its_owners(tier, tables, tmp_path, monkeypatch):
    on_gpu, remote = planner._on_gpu, remote_folder(tmp_path)
    monkeypatch.setattr(planner, "_on_gpu", lambda *given: replace(on_gpu(*given), **TIERS[tier]))
    monkeypatch.setattr(shards, "MIN_SHARD", 32)
    common = (*settings(tables, "classification", tmp_path / "whole"), "train.device=cuda")
    transgnn.run(None, *common, "prepared=null")
    with dealt(monkeypatch) as owners:
        places = (f"prepared={remote}", f"cluster.cache.path={tmp_path}/cache")
        metrics = transgnn.run(None, *common, *places, f"output={tmp_path}/parts")
    assert owners.calls
    assert metrics["paths"]["train"]["device"] == metrics["paths"]["export"]["device"] == "cuda"
    whole, parts = vectors(tmp_path / "whole"), vectors(tmp_path / "parts")
    assert np.linalg.norm(parts - whole) < 0.05 * np.linalg.norm(whole)
