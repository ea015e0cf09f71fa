import numpy as np
import pytest
from scipy import sparse

from transgnn.config.load import load_config
from transgnn.errors import InputError
from transgnn.graph.split import Split
from transgnn.graph.store import Graph, GraphFacts
from transgnn.ingest.example import example


def ingested(bench, **sizes):
    artifact = bench.build(load_config(example(bench.folder / "example", **sizes)))
    return Graph(artifact.folder, GraphFacts(**artifact.facts))


def test_the_edges_add_much_to_the_features(bench):
    graph = ingested(bench)
    train = graph.split(0) == Split.TRAIN
    degree, x = graph.incoming.degree(), graph.features
    mean = sparse.csr_array(
        (np.repeat(1 / degree, degree), graph.incoming.indices, graph.incoming.ptr)
    )

    def accuracy(inputs):
        weights = np.linalg.lstsq(inputs[train], np.eye(5)[graph.labels[train]])[0]
        return ((inputs @ weights).argmax(axis=1) == graph.labels)[~train].mean()

    assert 0.6 < accuracy(x) < 0.72
    assert accuracy(x + 2 * mean @ x) > 0.85
    assert degree.mean() == pytest.approx(10, rel=0.05)
    assert degree.max() > 5 * degree.mean()


def test_the_split_of_a_large_example_is_capped(bench):
    graph = ingested(bench, nodes=40_003, degree=0, features=0)
    assert np.bincount(graph.split(0)).tolist() == [10_003, 20_000, 5_000, 5_000]


def test_the_seed_decides_the_files(tmp_path):
    def written(seed):
        example(tmp_path, nodes=27, degree=3, features=2, seed=seed)
        return [(tmp_path / name).read_text() for name in ("nodes.csv", "edges.csv")]

    assert written(0) == written(0) != written(1)


@pytest.mark.parametrize("name", ["nodes.csv", "edges.csv", "config.yaml"])
def test_the_users_files_and_edits_are_not_overwritten(tmp_path, name):
    example(tmp_path / "edited", nodes=25)
    for folder in (tmp_path, tmp_path / "edited"):
        (folder / name).write_text("mine")
        with pytest.raises(InputError, match=name):
            example(folder)
        assert (folder / name).read_text() == "mine"


@pytest.mark.parametrize(
    "sizes",
    [{"nodes": 0}, {"degree": 2000}, {"features": -1}, {"nodes": 2 * 10**9, "degree": 10**9}],
)
def test_bad_sizes_are_refused(tmp_path, sizes):
    with pytest.raises(InputError):
        example(tmp_path, **sizes)
    assert not list(tmp_path.iterdir())
