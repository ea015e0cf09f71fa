import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from small_graphs import adjacency, prepare, random_edges, store
from transgnn.errors import InputError
from transgnn.execution import shards
from transgnn.execution.executor import Executor
from transgnn.kernels import rows
from transgnn.preprocess import index, samples, search_size
from transgnn.preprocess.faiss_gpu import has_gpus
from transgnn.preprocess.index import exact_candidates


def dense_scores(x, matrix, alpha=0.5, similarity="cosine", smoothing="mean"):
    x = np.asarray(x, float)
    if similarity == "cosine":
        x = x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-30)
    with_loops = matrix.toarray() + np.eye(len(x))
    if smoothing == "mean":
        with_loops /= with_loops.sum(1, keepdims=True)
    scores = x @ x.T + alpha * (with_loops @ x) @ x.T
    np.fill_diagonal(scores, -np.inf)
    return scores


def search(graph, *overrides):
    prepared = prepare(graph, "encodings.kinds=[]", *overrides)[1]
    found = prepared.array("samples"), prepared.array("samples", "scores")
    return *found, prepared.parts["samples"].facts


@given(
    num_nodes=st.integers(1, 25),
    k=st.integers(1, 30),
    directed=st.booleans(),
    is_sparse=st.booleans(),
    similarity=st.sampled_from(["cosine", "dot"]),
    smoothing=st.sampled_from(["mean", "sum"]),
)
def test_exact_top_k_equals_the_dense_formula(
    num_nodes, k, directed, is_sparse, similarity, smoothing
):
    random, edges = np.random.default_rng(k), random_edges(num_nodes, 2 * num_nodes, k)
    x = random.normal(size=(num_nodes, 5)) * (random.random((num_nodes, 5)) < 0.6)
    settings = (f"samples.similarity={similarity}", f"samples.smoothing={smoothing}")
    graph = store(num_nodes, edges, x, directed, is_sparse)
    found, scores, _ = search(graph, f"samples.k={k}", *settings)
    dense = dense_scores(x, adjacency(num_nodes, edges, directed), 0.5, similarity, smoothing)
    real = min(k, num_nodes - 1)
    np.testing.assert_allclose(scores[:, :real], -np.sort(-dense)[:, :real], atol=1e-4)
    claimed = np.take_along_axis(dense, found[:, :real], 1)
    np.testing.assert_allclose(scores[:, :real], claimed, atol=1e-4)
    assert (found[:, real:] == -1).all()
    assert all(len(set(row[:real])) == real for row in found)


def test_shards_and_chunks_change_nothing(monkeypatch):
    whole = search(store(90, random_edges(90, 200)))
    monkeypatch.setattr(shards, "MIN_SHARD", 16)
    monkeypatch.setattr(rows, "CHUNK_VALUES", 100)
    np.testing.assert_equal(search(store(90, random_edges(90, 200))), whole)


def test_identical_rows_never_sample_themselves():
    found, _, _ = search(store(10, [], np.ones((10, 3))))
    assert (found >= 0).all()
    assert (found != np.arange(10)[:, None]).all()


def clustered(num_nodes, width):
    random = np.random.default_rng(0)
    x = random.normal(size=(num_nodes, 6)) @ random.normal(size=(6, width))
    return x + 0.1 * random.normal(size=x.shape), random_edges(num_nodes, 3 * num_nodes)


def true_recall(x, edges, scores):
    dense = dense_scores(x, adjacency(len(x), edges))
    return (scores >= np.sort(dense)[:, [-scores.shape[1]]] - 1e-5).mean()


@pytest.mark.parametrize(
    ("factory", "width"), [("auto", 15), ("auto", 40), ("IVF32,SQ8", 16), ("HNSW8", 16)]
)
@pytest.mark.parametrize("part_bytes", [2**30, 30_000])
def test_an_index_is_tuned_until_it_meets_the_recall(factory, width, part_bytes, monkeypatch):
    monkeypatch.setattr(index, "PART_BYTES", part_bytes)
    monkeypatch.setattr(search_size, "ALWAYS_EXACT", 0)
    monkeypatch.setattr(search_size, "EXACT_PRODUCTS", 0)
    monkeypatch.setattr(index, "MAX_WIDTH", 16)  # so that the widest is projected
    x, edges = clustered(3000, width)
    settings = (
        f"samples.index={factory}",
        "samples.recall=0.95",
        "train.device=cpu",
        "samples.partition=nodes",
    )
    _, scores, facts = search(store(3000, edges, x), *settings)
    assert facts["method"] == "index"
    assert true_recall(x, edges, scores) >= 0.95
    assert facts["recall"] == pytest.approx(true_recall(x, edges, scores), abs=0.015)


def test_tiny_cells_at_the_cap_give_masked_rows_and_a_warning(monkeypatch, capsys):
    monkeypatch.setattr(index, "MAX_SCANNED", 1)
    x, _ = clustered(120, 8)
    found, scores, facts = search(store(120, [], x), "samples.index=IVF60,Flat")
    assert facts["recall"] < 0.9
    assert "cap on effort" in capsys.readouterr().err
    assert (found == -1).any()
    assert ((found == -1) == np.isinf(scores)).all()


def test_the_graph_supplies_what_the_index_misses(monkeypatch):
    monkeypatch.setattr(index, "MAX_SCANNED", 1)
    x, edges = clustered(120, 8)
    _, scores, facts = search(store(120, edges, x), "samples.index=IVF60,Flat")
    assert facts["nearby"] > 0
    assert true_recall(x, edges, scores) >= 0.9


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("samples.index=Nonsense", "cannot make"),
        ("samples.index=IVF4096,Flat", "cannot be trained on 20 nodes"),
        ("samples.k=4096", "samples.k cannot be"),
    ],
)
def test_an_impossible_search_is_refused(setting, message):
    with pytest.raises(InputError, match=message):
        search(store(20, []), setting)


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda", "cuda-fused"], indirect=True)
def test_the_gpu_search_is_exact(device, monkeypatch):
    monkeypatch.setattr(samples, "has_gpus", lambda: False)  # faiss-gpu would come before it
    monkeypatch.setattr(search_size, "ALWAYS_EXACT", 0)
    monkeypatch.setattr(search_size, "EXACT_PRODUCTS", 0)
    x, edges = clustered(3000, 100)
    _, scores, facts = search(store(3000, edges, x))
    assert facts["method"] == "gpu" and facts["path"]["search"] in ("fused", "plain")
    assert true_recall(x, edges, scores) >= 0.999


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_keys_that_float16_cannot_tell_apart_are_left_to_faiss(device, monkeypatch):
    monkeypatch.setattr(search_size, "ALWAYS_EXACT", 0)
    monkeypatch.setattr(search_size, "EXACT_PRODUCTS", 0)
    x = 1 + 0.01 * np.random.default_rng(0).normal(size=(1000, 16))
    facts = search(store(1000, [], x), "samples.index=exact")[2]
    assert (facts["method"], facts["recall"]) == ("exact", 1)


@pytest.mark.gpu
@pytest.mark.skipif(not has_gpus(), reason="no faiss-gpu, or no GPU")
@pytest.mark.parametrize("factory", ["exact", "auto", "IVF32,Flat", "HNSW8"])
@pytest.mark.parametrize("k", [4, 1024])  # the second needs more candidates than a GPU can return
def test_faiss_searches_on_the_gpu_or_falls_back(factory, k, monkeypatch):
    monkeypatch.setenv("TRANSGNN_FUSED_GPU", "0")
    monkeypatch.setattr(search_size, "ALWAYS_EXACT", 0)
    monkeypatch.setattr(search_size, "EXACT_PRODUCTS", 0)
    monkeypatch.setattr(index, "PART_BYTES", 30_000)
    x, edges = clustered(3000, 16)
    _, scores, facts = search(store(3000, edges, x), f"samples.index={factory}", f"samples.k={k}")
    assert facts["faiss_gpu"]
    assert true_recall(x, edges, scores) >= 0.9


def test_very_sparse_keys_give_the_candidates_of_dense_ones():
    random = np.random.default_rng(0)
    x = (random.random((300, 400)) < 0.02) * random.random((300, 400)).astype(np.float32)
    keys, queries = store(300, [], x, is_sparse=True).features, random.normal(size=(2000, 400))
    found = (exact_candidates(form, queries.astype(np.float32), 5) for form in (keys, x))
    np.testing.assert_array_equal(*map(np.sort, found))


@pytest.mark.parametrize(("small", "first"), [(25_000, "preprocess"), (0, "search")])
def test_only_a_large_search_asks_for_a_gpu_and_keeps_it_only_if_used(small, first, monkeypatch):
    monkeypatch.setattr(search_size, "ALWAYS_EXACT", small)
    monkeypatch.setattr(search_size, "EXACT_PRODUCTS", 0)
    asked = []

    class Noting(Executor):
        def map(self, stage, work, items):
            asked.append(stage)
            return super().map(stage, work, items)

        def call(self, stage, work):
            asked.append(stage)
            return work()

    graph = store(60, [])
    prepare(
        graph, "samples.index=exact", "train.device=cpu", "encodings.kinds=[]", executor=Noting()
    )
    assert asked == [first, "preprocess"]
