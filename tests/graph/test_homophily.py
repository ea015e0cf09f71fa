import numpy as np
import pytest

from small_graphs import store
from transgnn.graph.homophily import adjusted_homophily, homophily


def test_homophily_counts_edges_with_two_labels():
    path = [(0, 1), (1, 2), (2, 3), (3, 4)]
    assert homophily(store(5, path, labels=[0, 0, 1, 1, -1])) == pytest.approx(2 / 3)
    assert homophily(store(5, [])) is None


@pytest.mark.parametrize(("stride", "expected"), [(2, 1), (1, -1)])
def test_adjusted_homophily_reads_only_the_nodes_given(stride, expected):
    edges = [(node, (node + stride) % 40) for node in range(40)] + [(0, 40), (1, 40), (3, 41)]
    graph = store(42, edges, labels=np.arange(42) % 2)
    assert adjusted_homophily(graph, np.arange(40)) == pytest.approx(expected)
    assert adjusted_homophily(graph, np.arange(5)) is None
