"""Users' own models on our store, and their own layers and tasks in our runs."""

import json

import numpy as np
import pytest
import torch
from torch_geometric.nn import GraphSAGE

import transgnn
from transgnn import pyg

OWN = """
import torch

class Mean(torch.nn.Module):
    def __init__(self, width_in, width_out):
        super().__init__()
        self.linear = torch.nn.Linear(width_in, width_out)

    def forward(self, x, edge_index):
        sources, targets = x
        return self.linear(targets.index_add(0, edge_index[1], sources[edge_index[0]] / 10))

class Contrary:
    monitor = "error"

    def loss(self, outputs, labels):
        return super().loss(-outputs, labels)

    def metrics(self, outputs, labels):
        return {"error": 1 - super().metrics(outputs, labels)["accuracy"]}
"""
QUICK = ("model.hidden=16", "train.epochs=25", "samples.k=4", "train.consistency=0")


@pytest.fixture
def config(tmp_path, monkeypatch):
    (tmp_path / "own_parts.py").write_text(OWN)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend("")
    return transgnn.example(tmp_path, nodes=400, features=16)


@pytest.mark.parametrize("layer", ["own_parts:Mean", "torch_geometric.nn.GATv2Conv"])
def test_a_layer_by_import_path_learns_and_its_sweep_equals_its_batches(config, layer):
    metrics = transgnn.stages.evaluate(config, *QUICK, f"model.layer={layer}")
    assert metrics["test"]["accuracy"] > 0.7
    history = [json.loads(line) for line in (config.parent / "run" / "history.jsonl").open()]
    best = history[metrics["train"]["best_epoch"] - 1]
    assert metrics["network"]["val"]["accuracy"] == best["val_accuracy"]


def test_a_task_by_import_path_sets_the_loss_and_the_metric(config):
    assert transgnn.run(config, *QUICK, "task.custom=own_parts:Contrary")["test"]["error"] > 0.95
    for setting in (
        "task.custom=own_parts:Absent",
        "model.layer=os:system",
        "model.layer=pathlib:Path",
    ):
        with pytest.raises(transgnn.InputError, match=setting.partition("=")[2]):
            transgnn.run(config, setting)


def test_a_pyg_model_trains_on_the_store(config):
    store, model = transgnn.stages.ingest(config), GraphSAGE(16, 16, 2, 5)
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(12):
        for batch in pyg.neighbor_loader(store, [5, 5], "train", batch_size=80, shuffle=True):
            optimizer.zero_grad()
            outputs = model(batch.x, batch.edge_index)[: batch.batch_size]
            torch.nn.functional.cross_entropy(outputs, batch.y[: batch.batch_size]).backward()
            optimizer.step()
    [batch] = pyg.neighbor_loader(store, [-1, -1], "test", batch_size=400)
    outputs, seeds = (
        model(batch.x, batch.edge_index)[: batch.batch_size],
        batch.n_id[: batch.batch_size],
    )
    assert batch.test_mask[: batch.batch_size].all()
    assert (outputs.argmax(1) == batch.y[: batch.batch_size]).float().mean() > 0.75

    x, (row, col, _) = (
        pyg.FeatureStore(store).get_tensor("x", index=None),
        pyg.GraphStore(store).coo(),
    )
    np.testing.assert_allclose(
        outputs.detach(), model(x, torch.stack([row, col]))[seeds].detach(), atol=1e-4
    )
