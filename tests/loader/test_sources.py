import os

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cluster.processes import wait_until
from small_graphs import CPU, random_edges, scratch, store
from transgnn.config.registry import Needs
from transgnn.config.spec import LayerSpec
from transgnn.graph.features import dense
from transgnn.graph.store import Adjacency
from transgnn.kernels import read_ahead
from transgnn.kernels.csr import Csr
from transgnn.kernels.smoothing import neighbour_sum
from transgnn.kernels.sparse_linear import sparse_linear
from transgnn.kernels.table import Table, as_tensor
from transgnn.loader.batch import summary
from transgnn.loader.frontier import Deduplicator, deduplicate_plain
from transgnn.loader.sampler import Sampler
from transgnn.loader.sources import Cached, Held
from transgnn.loader.tensors import rows_on

NODES = 30
X = np.random.default_rng(0).integers(-1, 3, (NODES, 5)).clip(0) * np.arange(NODES)[:, None]
some_nodes = st.lists(st.integers(0, NODES - 1), max_size=50)


def tensor(nodes):
    return torch.tensor(list(nodes), dtype=torch.int32)


@given(nodes=some_nodes, first=some_nodes, second=some_nodes, is_sparse=st.booleans())
def test_stacked_caches_give_the_rows_below_and_count_their_hits(nodes, first, second, is_sparse):
    features = store(NODES, random_edges(NODES, 5), X, is_sparse=is_sparse).features
    source, stats = Held(rows_on(CPU, features)), {}
    for name, held in (("lower", second), ("upper", first)):
        source = Cached(name, source, tensor(set(held)), NODES, CPU)
    rows = source.gather(tensor(nodes), stats)
    rows = sparse_linear(rows, torch.eye(5)) if is_sparse else rows
    np.testing.assert_array_equal(rows, dense(features[np.array(nodes, int)]))
    missed = [node for node in nodes if node not in first]
    assert summary(stats) == {
        "upper_hit_rate": (len(nodes) - len(missed)) / max(len(nodes), 1),
        "lower_hit_rate": sum(node in second for node in missed) / max(len(missed), 1),
    }


@pytest.mark.parametrize("count", [NODES, 2**30])
@given(nodes=some_nodes, ids=st.lists(st.integers(-1, NODES - 1), max_size=80))
def test_the_forms_of_deduplication_agree(count, nodes, ids):
    table = Table(tensor(ids), torch.tensor([0, len(ids)]))
    ours, plain = (how(tensor(nodes), table) for how in (Deduplicator(count), deduplicate_plain))
    assert ours[0].tolist() == plain[0].tolist()
    assert ours[1].index.tolist() == plain[1].index.tolist()


def test_reading_ahead_brings_in_the_rows_asked_for_and_no_others(monkeypatch):
    monkeypatch.setattr(read_ahead, "MIN_BYTES", 0)
    folder = scratch()
    folder.save("x", np.ones((4000, 1500), np.float32))  # a row spans two or three pages
    x, wanted = folder.array("x"), np.array([3999, 2000, 2001, -1, 2000, 3000])
    with folder.local("x.npy").open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def is_in_memory(row):
        return read_ahead.in_memory(x.ctypes.data + row * x[0].nbytes + np.array([0, 3000, 5999]))

    if is_in_memory(2000):
        pytest.skip("the temporary folder is not on a disk")
    read_ahead.read_ahead(x, wanted)
    wait_until(lambda: all(map(is_in_memory, wanted[wanted >= 0])))
    assert not any(map(is_in_memory, (1990, 2010, 3500)))


@pytest.mark.parametrize("fanout", [2, 5, -1])
def test_edges_beyond_two_to_the_31_are_read_rightly(fanout, tmp_path):
    """Node 0 owns the first 2^32 entries, which are a hole in the file."""
    ptr = np.array([0, 2**32 + 3, 2**32 + 6, 2**32 + 7, 2**32 + 7, 2**32 + 7])
    indices = np.memmap(tmp_path / "indices", np.int32, "w+", shape=ptr[-1])
    indices[ptr[1] :] = [2, 3, 4, 1]
    lists, layer = Csr(as_tensor(ptr), as_tensor(indices)), LayerSpec("gcn", "", Needs(), fanout)
    block, _ = Sampler().sample(layer, 0, lists, tensor([1, 2]), torch.tensor(0))
    one, two = (
        set(row.tolist()) - {-1} for row in block.table.index.tensor_split(block.table.ptr[1:-1])
    )
    assert one <= {1, 2, 3, 4} and len(one) == (3 if fanout == 2 else 4)
    assert two == {2, 1}
    sums = neighbour_sum(Adjacency(ptr, indices), np.arange(5.0)[:, None], np.array([1, 2]))
    assert sums[:, 0].tolist() == [9, 1]
