import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from small_graphs import adjacency, prepare, random_edges, store
from transgnn.graph.store import Graph
from transgnn.preprocess.near import nearest


@given(num_nodes=st.integers(1, 17), count=st.integers(1, 20), directed=st.booleans())
def test_the_nearest_nodes_equal_the_dense_formula(num_nodes, count, directed):
    edges = random_edges(num_nodes, num_nodes, count)
    with_loops = adjacency(num_nodes, edges, directed).toarray() + np.eye(num_nodes)
    step = with_loops / with_loops.sum(1, keepdims=True)
    dense = (step + step @ step + step @ step @ step) / np.sqrt(with_loops.sum(1))
    np.fill_diagonal(dense, 0)
    found = nearest(store(num_nodes, edges, directed=directed), np.arange(num_nodes), count)
    for row, scores in zip(found, dense, strict=True):
        expected = -np.sort(-scores[scores > 0])[:count]
        np.testing.assert_allclose(scores[row[row >= 0]], expected, rtol=1e-4)


@settings(max_examples=10)
@given(k=st.integers(1, 8), near=st.integers(1, 8))
def test_near_nodes_come_first_and_the_best_semantic_samples_fill_the_row(k, near):
    graph, near = store(30, random_edges(30, 25, k)), min(near, k)
    prepared = prepare(graph, "encodings.kinds=[]", f"samples.k={k}", f"samples.near={near}")[1]
    close, top = nearest(graph, np.arange(30), near), prepared.array("search", "samples")
    for row, first, rest in zip(prepared.array("samples"), close, top, strict=True):
        assert row.tolist() == [*dict.fromkeys([*first[first >= 0], *rest])][:k]


def test_hubs_that_fill_the_beam_and_every_list_give_distinct_other_nodes():
    graph = store(3000, random_edges(3000, 150_000))
    for count in (8, 64):
        found = np.column_stack([np.arange(50), nearest(graph, np.arange(50), count)])
        assert (found >= 0).all()
        assert all(len(set(row)) == 1 + count for row in found)


def test_near_nodes_are_of_a_nodes_own_type():
    plain = store(6, [(0, 4), (1, 4), (2, 5), (3, 5), (1, 5)])
    graph = Graph(plain.folder, plain.facts.model_copy(update={"node_types": {"a": 4, "b": 2}}))
    found = nearest(graph, np.arange(6), 3).tolist()
    assert found == [[1, -1, -1], [0, 2, 3], [3, 1, -1], [2, 1, -1], [5, -1, -1], [4, -1, -1]]
