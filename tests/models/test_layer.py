import pytest
import torch

from small_graphs import batch_of, model_on, random_edges, store
from transgnn.kernels import gat_layer
from transgnn.models.layers.gat import Gat

NODES = 200
MODEL = ("model.hidden=32", "model.residual=true", "model.dropout=0.3", "loader.fanout=[3,3]")


@pytest.mark.parametrize(
    ("settings", "fused_layers"),
    [
        (["model.kind=gat"], 2),
        (["model.similarity_bias=true", "model.input_dropout=0.2"], 2),
        (["model.kind=gat", "model.last_heads=mean"], 1),
        (["model.kind=gat", "model.attention_dropout=0.2"], 0),
    ],
)
def test_a_model_is_the_same_with_its_layers_fused(settings, fused_layers, monkeypatch):
    model, loader = model_on(store(NODES, random_edges(NODES, 500)), *MODEL, *settings)
    batch, calls, found = batch_of(loader, [3, 1, 4, 15]), [], []
    apply = gat_layer._GatLayer.apply
    monkeypatch.setattr(gat_layer._GatLayer, "apply", lambda *x: calls.append(x) or apply(*x))
    monkeypatch.setattr(Gat, "projecting_pays", lambda *_: False)
    for least in (gat_layer.MIN_WORK, 0):
        monkeypatch.setattr(gat_layer, "MIN_WORK", least)
        torch.manual_seed(0)
        out = model.train()(batch)
        found.append([out, *torch.autograd.grad(out.sin().sum(), [*model.parameters()])])
    assert len(calls) == fused_layers
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-4)
