"""A run whose arrays stay with their owners gives what one machine gives."""

import pyarrow.parquet as pq
import pytest

import transgnn
from dealt import dealt, remote_folder
from transgnn.execution import shards

COMMON = ("train.epochs=2", "model.hidden=8", "train.device=cpu", "loader.batch_size=64")
LARGE = ("samples.near=0", "loader.fanout=[3,3]", "encodings.kinds=[hops,degree,pagerank]")
CASES = {
    "default": (*LARGE, "export.samples=true"),
    "stored": (*LARGE, "model.sample_states=stored", "train.refresh_share=100"),
    "updated": (*LARGE, "samples.update=message", "train.refresh_share=100"),
    "small": ("data.nodes.split=null", "data.directed=true", "model.similarity_bias=true"),
    "link": ("task.kind=link", "data.nodes.label=null", "data.nodes.split=null"),
}


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    return transgnn.example(tmp_path_factory.mktemp("parts"), nodes=600, degree=4, features=8)


@pytest.mark.parametrize(
    "case", [x if x == "default" else pytest.param(x, marks=pytest.mark.slow) for x in CASES]
)
def test_owners_change_no_result_and_no_array_is_copied_whole(case, config, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "MIN_SHARD", 160)
    settings, remote = (*COMMON, *CASES[case]), remote_folder(tmp_path)
    alone = transgnn.run(config, *settings, f"output={tmp_path}/alone")
    with dealt(monkeypatch, min_bytes=590) as owners:
        cache = f"cluster.cache.path={tmp_path}/cache"
        parted = transgnn.run(config, *settings, f"output={remote}", cache)
    assert parted["test"] == alone["test"]
    for table in filter(remote.exists, ("embeddings", "predictions", "samples")):
        files = (remote / table).names()
        assert len(files) == 4
        for name in files:
            ours = pq.read_table((remote / table).local(name))
            assert ours.equals(pq.read_table(tmp_path / "alone" / table / name)), table
    assert owners.copied.keys() <= {"graph/val_edges", "graph/test_edges"}
