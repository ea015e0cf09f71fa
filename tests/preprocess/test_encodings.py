import networkx as nx
import numpy as np
import pytest

from small_graphs import HERE, adjacency, prepare, random_edges, scratch, store
from transgnn.config.memory import Memory
from transgnn.config.registry import ENCODINGS
from transgnn.preprocess.encodings.encoding import encoding_of
from transgnn.preprocess.encodings.laplacian import fix_signs, laplacian


def values(kind, graph, **settings):
    folder = scratch()
    encoding_of(kind, graph, settings).make(Memory(), HERE, folder)
    return folder.array("values")


def both_forms(num_nodes, count, directed):
    edges = random_edges(num_nodes, count)
    matrix = adjacency(num_nodes, edges, directed).T
    peer = nx.from_scipy_sparse_array(matrix, create_using=nx.DiGraph)
    return store(num_nodes, edges, None, directed), peer


@pytest.mark.parametrize("directed", [False, True])
def test_centralities_equal_networkx(directed):
    graph, peer = both_forms(60, 90, directed)
    assert values("degree", graph)[:, 0].tolist() == [count for _, count in peer.in_degree]
    assert values("degree", graph)[:, -1].tolist() == [count for _, count in peer.out_degree]
    expected = nx.pagerank(peer, tol=1e-12, max_iter=1000).values()
    np.testing.assert_allclose(values("pagerank", graph)[:, 0] / 60, list(expected), rtol=1e-4)
    expected = nx.betweenness_centrality(peer, normalized=False).values()
    np.testing.assert_allclose(
        values("betweenness", graph, pivots=60)[:, 0] * 60, list(expected), rtol=1e-5
    )


def test_sampled_betweenness_follows_the_exact_one():
    graph, _ = both_forms(400, 800, False)
    assert (
        np.corrcoef(
            values("betweenness", graph, pivots=64).T, values("betweenness", graph, pivots=400).T
        )[0, 1]
        > 0.85
    )


@pytest.mark.parametrize("num_nodes", [12, 300])
def test_laplacian_equals_the_dense_solver_without_trivial_vectors(num_nodes):
    graph, peer = both_forms(num_nodes, int(1.5 * num_nodes), False)
    roots, vectors = np.linalg.eigh(nx.normalized_laplacian_matrix(peer.to_undirected()).toarray())
    expected = fix_signs(vectors[:, roots > 1e-9][:, :3] * num_nodes**0.5)
    np.testing.assert_allclose(laplacian(graph, 3), expected, atol=0.02)


def test_an_eigenvector_and_its_negative_give_one_encoding():
    vectors = np.array([[1.0, -1, 1, -1], [3, -1, -1, -1]]).T
    np.testing.assert_array_equal(fix_signs(vectors), fix_signs(-vectors))


@pytest.mark.parametrize(
    ("num_nodes", "edges"),
    [
        (2, [(0, 1)]),
        (60, []),
        (60, [(0, leaf) for leaf in range(1, 60)]),
        (60, [(node, node + 1) for node in range(0, 60, 2)]),
    ],
    ids=["two nodes", "no edges", "star", "many components"],
)
@pytest.mark.parametrize("directed", [False, True])
def test_encodings_are_finite(num_nodes, edges, directed):
    kinds = f"encodings.kinds=[hops,{','.join(ENCODINGS)}]"
    prepared = prepare(store(num_nodes, edges, None, directed), kinds)[1]
    for kind in ENCODINGS:
        assert np.isfinite(prepared.array(kind, "values")).all()
    assert prepared.array("laplacian", "values").shape == (num_nodes, 8)


def test_a_model_gets_only_what_it_needs():
    graph = store(20, random_edges(20, 30))
    assert prepare(graph, "model.kind=gat")[1].parts == {}
    assert set(prepare(graph, "encodings.kinds=[degree]")[1].parts) == {"samples", "degree"}


def test_without_features_samples_come_from_the_structure():
    edges = np.concatenate([random_edges(30, 120), 30 + random_edges(30, 120, 1)])
    samples = prepare(store(60, edges, np.empty((60, 0))))[1].array("samples")
    assert ((samples < 30) == (np.arange(60) < 30)[:, None]).mean() > 0.95


@pytest.mark.parametrize("is_sparse", [False, True])
def test_similarity_is_the_cosine_of_each_edge(is_sparse):
    x, edges = np.random.default_rng(0).normal(size=(20, 4)), random_edges(20, 50)
    prepared = prepare(store(20, edges, x, False, is_sparse), "model.similarity_bias=true")[1]
    unit = x / np.linalg.norm(x, axis=1, keepdims=True)
    expected = (unit @ unit.T)[adjacency(20, edges).nonzero()]
    np.testing.assert_allclose(prepared.array("similarity"), expected, atol=1e-6)
