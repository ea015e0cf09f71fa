import numpy as np
import pytest

from small_graphs import adjacency, random_edges, store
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


def test_adjusted_homophily_is_one_measure_for_every_kind_of_label():
    edges, classes = random_edges(50, 200), np.arange(50) % 3
    edges = edges[(classes[edges[:, 0]] == classes[edges[:, 1]]) | (np.arange(200) < 80)]

    def measured(labels):
        graph = store(50, edges)
        graph.folder.save("labels", labels)
        return adjusted_homophily(graph, np.arange(50))

    assert 0.1 < measured(classes) == pytest.approx(measured(np.eye(3, dtype=np.int8)[classes]))
    ends = classes[np.array(adjacency(50, edges).nonzero())]
    assert measured(classes * 1e6) == pytest.approx(np.corrcoef(ends)[0, 1])
    assert measured(np.ones(50)) is None
