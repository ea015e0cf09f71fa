import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import shortest_path

from small_graphs import adjacency, prepare, random_edges, store
from transgnn.preprocess.hops import count_hops


@given(
    num_nodes=st.integers(2, 120),
    density=st.floats(0, 3),
    directed=st.booleans(),
    max_hops=st.integers(1, 7),
    limit=st.sampled_from([1, 3, 10]),
)
def test_hops_equal_scipy_or_are_a_flagged_bound(num_nodes, density, directed, max_hops, limit):
    edges = random_edges(num_nodes, int(density * num_nodes), max_hops)
    prepared = prepare(store(num_nodes, edges, None, directed), f"encodings.max_hops={max_hops}")[1]
    true = np.minimum(shortest_path(adjacency(num_nodes, edges, directed)), max_hops + 1)
    nodes, samples = np.arange(num_nodes), prepared.array("samples")
    expected = np.where(samples >= 0, np.take_along_axis(true, samples, 1), max_hops + 1)
    np.testing.assert_array_equal(prepared.array("hops"), expected)
    assert prepared.parts["hops"].facts["exact"] == 1

    everyone = np.tile(nodes.astype(np.int32), (num_nodes, 1))
    np.testing.assert_array_equal(count_hops(prepared, nodes, everyone, max_hops)[0], true)
    hops, exact = count_hops(prepared, nodes, everyone, max_hops, limit)
    np.testing.assert_array_equal(hops[exact], true[exact])
    assert (hops >= true).all()


def test_a_hub_beyond_the_limit_is_crossed_through_the_landmarks():
    prepared = prepare(store(300, [(0, leaf) for leaf in range(1, 300)]))[1]
    hops, exact = count_hops(prepared, np.array([0, 5]), np.array([[7], [7]], np.int32), 4, limit=2)
    assert hops.tolist() == [[1], [2]]
    assert exact.all()
