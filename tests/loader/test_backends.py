"""One contract for the three samplers. CI runs it where all are installed."""

import os
import sys
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from small_graphs import adjacency, random_edges, store
from trainers import case, run_epochs, started
from transgnn.errors import InputError
from transgnn.kernels.table import as_tensor
from transgnn.loader.backends import choose_sampler

NODES = 50
EDGES = np.concatenate([random_edges(NODES - 3, 80), [(leaf, 0) for leaf in range(30)]])


def needing(backend):
    absent = not find_spec(backend.replace("-", "_")) and "TRANSGNN_ALL_SAMPLERS" not in os.environ
    return pytest.param(backend, marks=pytest.mark.skipif(absent, reason=f"no {backend}"))


each_backend = pytest.mark.parametrize(
    "backend", ["builtin", needing("pyg-lib"), needing("torch-sparse")]
)


def drawing(backend, graph):
    sampler, edges = choose_sampler(backend), graph.incoming
    ptr, indices = as_tensor(edges.ptr), as_tensor(edges.indices)
    return lambda nodes, fanout, key: sampler(ptr, indices, nodes, fanout, torch.tensor(key), 0)


@each_backend
@given(
    seeds=st.lists(st.integers(0, NODES - 1), max_size=20),
    fanout=st.integers(1, 40),
    directed=st.booleans(),
    has_edges=st.booleans(),
)
def test_a_draw_is_of_real_and_distinct_edges(backend, seeds, fanout, directed, has_edges):
    seeds, edges = [0, 0, 1, *seeds], EDGES if has_edges else []
    graph, matrix = store(NODES, edges, directed=directed), adjacency(NODES, edges, directed)
    strided = torch.tensor(seeds, dtype=torch.int32).repeat_interleave(2)[::2]
    ids, places = drawing(backend, graph)(strided, fanout, 7)
    assert ids.shape == places.shape == (len(seeds), 1 + fanout)
    for seed, (own, *row), (no_place, *at) in zip(
        seeds, ids.tolist(), places.tolist(), strict=True
    ):
        drawn, neighbours = [node for node in row if node >= 0], set(matrix[[seed]].indices)
        assert (own, no_place) == (seed, -1)
        assert len(set(drawn)) == len(drawn) == min(fanout, len(neighbours))
        assert set(drawn) <= neighbours
        assert row == [matrix.indices[place] if place >= 0 else -1 for place in at]


@each_backend
def test_draws_are_uniform_follow_the_key_and_leave_torchs_generator_alone(backend):
    draw = drawing(backend, store(13, [(0, leaf) for leaf in range(1, 13)]))
    hub, before = torch.zeros(1, dtype=torch.int32), torch.get_rng_state()
    drawn = torch.cat([draw(hub, 4, key)[0][:, 1:] for key in range(1500)])
    assert chisquare(drawn.view(-1).bincount()[1:]).pvalue > 0.01
    assert torch.equal(draw(hub, 4, 9)[0][0, 1:], drawn[9])
    assert torch.equal(torch.get_rng_state(), before)


@each_backend
def test_training_repeats_and_with_every_neighbour_equals_the_built_in_samplers(backend):
    def history(*settings):
        return run_epochs(started(*case(12, "model.kind=gat", *settings)), 2)

    noisy = (f"loader.backend={backend}", "model.dropout=0.3", "loader.fanout=[2,2]")
    assert history(*noisy) == history(*noisy)
    ours, theirs = (
        history(f"loader.backend={name}", "loader.fanout=[20,20]") for name in ("auto", backend)
    )
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=0)


def test_a_broken_library_matters_only_if_it_is_asked_for(tmp_path, monkeypatch):
    (tmp_path / "pyg_lib.py").write_text("raise OSError('undefined symbol')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "pyg_lib", raising=False)
    assert len(run_epochs(started(*case(4, "model.kind=gat")), 1)) == 1
    with pytest.raises(InputError, match=r"undefined symbol.*\n.*conda-forge pyg-lib"):
        choose_sampler("pyg-lib")
