"""Training labels as inputs."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import transgnn
from small_graphs import CPU, batch_of, model_on, random_edges, store
from transgnn.execution.group import Group
from transgnn.graph.split import Split
from transgnn.loader.devices import mixed_precision
from transgnn.tasks.levels.nodes import plan_epoch
from transgnn.train.refresh import all_states

NODES = 30
READS = ("features.labels=true", "loader.batch_size=6", "loader.fanout=[3,3,3]")
SPLIT = [Split.TRAIN] * 20 + [Split.VAL] * 5 + [Split.TEST] * 5


def with_labels(labels, device=CPU):
    graph = store(NODES, random_edges(NODES, 90), labels=labels, split=SPLIT)
    return model_on(graph, *READS, device=device)


@settings(max_examples=6)
@given(st.integers(0, 99), st.sampled_from([Group(), Group(1, 2)]), st.booleans())
def test_a_step_reads_none_of_its_labels_nor_a_held_out_one(number, group, everyone):
    labels = np.arange(NODES) % 3
    model, loader = with_labels(labels)
    epoch = plan_epoch(loader.spec, number, np.arange(20), labels, group, CPU)
    steps = [epoch.seeds(*epoch.inputs(step)) for step in range(len(epoch))]
    seeds = max(steps, key=lambda seeds: seeds.key % 8)
    assert set(seeds.nodes[seeds.weights > 0].tolist()) <= set(seeds.hidden.tolist())

    def outputs(changed):
        other = np.where(np.isin(np.arange(NODES), changed), (labels + 1) % 3, labels)
        return model(with_labels(other)[1].batch(seeds, everyone=everyone))

    assert torch.equal(outputs([]), outputs([*seeds.hidden.tolist(), *range(20, NODES)]))
    assert not torch.equal(outputs([]), outputs(range(20)))


def test_a_sweep_reads_the_labels_that_a_batch_does(device):
    model, loader = with_labels(np.arange(NODES) % 3, device)
    with mixed_precision(device):
        expected = model.encoder(batch_of(loader, exact=True)).float().cpu()
    found = all_states(model.encoder, loader, Group()).float().cpu()
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-4 if device == CPU else 0.2)


@pytest.mark.parametrize("other", ["model.sample_states=stored", "samples.update=walk"])
def test_a_refresh_may_not_hold_labels(other):
    least = ("output=a", "data.edges.path=b", "task.kind=classification")
    with pytest.raises(transgnn.InputError, match="own label"):
        transgnn.load_config(None, *least, "features.labels=true", other)
