"""The search in an index that is cut by cell."""

from dataclasses import replace

import faiss
import numpy as np
import pytest

from dealt import dealt, remote_folder
from preprocess.test_samples import clustered, search, true_recall
from small_graphs import HERE, configure, random_edges, store
from transgnn.defaults.resolve import spec_of
from transgnn.execution import shards, threads
from transgnn.kernels import rows
from transgnn.preprocess import cells, recall, search_size
from transgnn.preprocess.stage import fingerprints, preprocess, with_partition

NODES, ON_CPU = 1500, "train.device=cpu"


@pytest.fixture(autouse=True)
def _never_exact(monkeypatch):
    monkeypatch.setattr(search_size, "ALWAYS_EXACT", 0)
    monkeypatch.setattr(search_size, "EXACT_PRODUCTS", 0)
    monkeypatch.setattr(recall, "MOST_ROWS", 500)


def features(kind):
    random = np.random.default_rng(1)
    match kind:
        case "low rank":
            return clustered(NODES, 40)[0]
        case "full rank":
            return random.normal(size=(NODES, 47))
        case "sparse":
            return random.random((NODES, 300)) * (random.random((NODES, 300)) < 0.02)
        case "copies":
            return random.normal(size=(3, 5))[np.arange(NODES) % 3]
    return np.zeros((NODES, 1))


@pytest.mark.parametrize("kind", ["low rank", "full rank", "sparse", "copies", "zeros"])
def test_the_recall_is_met_on_all_nodes(kind):
    x, edges = features(kind), random_edges(NODES, 3 * NODES)
    found, scores, facts = search(store(NODES, edges, x, is_sparse=kind == "sparse"), ON_CPU)
    assert facts["method"] == "cells"
    assert (reached := true_recall(x, edges, scores)) >= 0.9
    assert facts["recall"] == pytest.approx(reached, abs=0.025)
    assert (found != np.arange(NODES)[:, None]).all()


def test_a_query_meets_only_as_many_regions_as_its_best_keys_lie_in(monkeypatch):
    reaches, least_reach = [], cells._least_reach
    monkeypatch.setattr(
        cells, "_least_reach", lambda *x: reaches.append(least_reach(*x)) or reaches[-1]
    )
    noise = np.random.default_rng(0).normal(size=(NODES, 30))
    for x in (np.eye(30)[np.arange(NODES) % 30] + noise / 100, noise):
        assert search(store(NODES, random_edges(NODES, 0), x), ON_CPU)[2]["recall"] >= 0.9
    assert reaches[0] == 1 and reaches[1] >= 4


@pytest.mark.parametrize(
    "kind", ["low rank", "full rank", pytest.param("sparse", marks=pytest.mark.slow)]
)
def test_neither_threads_nor_owners_change_a_bit(kind, tmp_path, monkeypatch, request):
    monkeypatch.setattr(shards, "MIN_SHARD", 400)
    monkeypatch.setattr(cells, "SHARD_KEYS", 400)
    monkeypatch.setattr(recall, "MAX_SHARD", 800)
    monkeypatch.setattr(rows, "CHUNK_VALUES", 2**16)
    monkeypatch.setattr(threads, "MIN_WORK_PER_THREAD", 1)
    before = faiss.omp_get_max_threads()
    request.addfinalizer(lambda: faiss.omp_set_num_threads(before))
    graph = store(NODES, random_edges(NODES, NODES), features(kind), is_sparse=kind == "sparse")
    config = configure(graph, "encodings.kinds=[]", "samples.recall=0.95", ON_CPU)

    def searched(graph, count):
        monkeypatch.setenv("OMP_NUM_THREADS", str(count))
        faiss.omp_set_num_threads(count)
        root = graph.folder / "prepared"
        return preprocess(config, spec_of(config, NODES), graph, root, HERE).parts["samples"]

    alone = searched(graph, 1)
    with dealt(monkeypatch, min_bytes=1000) as owners:
        remote = remote_folder(tmp_path) / "graph"
        for name in (x.removesuffix(".npy") for x in graph.folder.names() if x.endswith(".npy")):
            remote.save(name, graph.folder.array(name))
        parted = searched(replace(graph, folder=remote), 3)
    assert parted.facts == alone.facts
    for name in ("samples", "scores"):
        np.testing.assert_array_equal(parted.folder.array(name), alone.folder.array(name))
    assert owners.calls
    assert owners.copied.keys() <= {"index/basis", "index/regions", "index/centres"}


def test_a_stored_search_by_nodes_stays_up_to_date():
    graph = store(300, [])
    config, root = configure(graph, "encodings.kinds=[]", ON_CPU), graph.folder / "prepared"
    spec = spec_of(config, 300)
    by_cells = with_partition(config, spec, graph.facts, root)
    assert by_cells.samples.partition == "cells"
    assert search(graph, ON_CPU, "samples.partition=nodes")[2]["method"] == "index"
    by_nodes = with_partition(config, spec, graph.facts, root)
    assert by_nodes.samples.partition == "nodes"
    assert fingerprints(by_nodes, spec, graph.facts) != fingerprints(by_cells, spec, graph.facts)
