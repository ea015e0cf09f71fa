import pytest

import transgnn
from cluster.ray_cluster import ray_cluster
from jobs.runs import NODES, SETTINGS, Trap


@pytest.fixture(scope="session")
def config(tmp_path_factory):
    path = transgnn.example(tmp_path_factory.mktemp("graph"), nodes=NODES, degree=4, features=8)
    path.write_text(path.read_text() + SETTINGS)
    return path


@pytest.fixture
def trap(tmp_path_factory):
    return Trap(tmp_path_factory.mktemp("trap"))


@pytest.fixture(scope="module")
def head():
    with ray_cluster() as cluster:
        yield cluster


@pytest.fixture
def cluster(head):
    """A head without CPUs. The nodes that a test adds go when it ends."""
    yield head
    head.remove_nodes()
