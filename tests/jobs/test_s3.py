"""Whole runs whose config, inputs and results are on an S3 server."""

import os

import numpy as np
import pytest

import transgnn
from cluster.processes import run
from jobs.runs import embeddings
from storage.s3_server import s3_server
from transgnn.storage.bucket import sizes
from transgnn.storage.folder import Folder

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def remote(config, tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as bucket:
        folder = Folder(bucket) / "graph"
        for name in ("config.yaml", "nodes.csv", "edges.csv"):
            folder.write_text(name, config.with_name(name).read_text())
        yield folder


@pytest.mark.ray
def test_two_workers_run_from_s3_to_s3_and_a_second_run_replaces_the_results(
    remote, config, tmp_path
):
    output, cache = remote / "run", f"cluster.cache.path={tmp_path}/cache"
    out, err = run(
        "transgnn", "run", remote / "config.yaml", "train.workers=2", cache, cwd=tmp_path
    )
    assert f"embeddings: {output}/embeddings" in out and "2 cpu workers" in err
    first = embeddings(output)
    assert [path.name for path in tmp_path.iterdir()] == ["cache"]
    assert list(tmp_path.glob("cache/*/*-features.npy"))
    written = [output.read_bytes(name[1:]) for name in sizes(output.url)]
    secret = os.environ["AWS_SECRET_ACCESS_KEY"].encode()
    assert not any(secret in text for text in (*written, err.encode()))

    # As on another machine, whose cache is empty.
    again = ("train.workers=1", "train.lr=0.02")
    err = run("transgnn", "run", output, *again, f"cluster.cache.path={tmp_path}/other")[1]
    assert "samples: up to date" in err
    assert np.array_equal(embeddings(output / "previous"), first)
    transgnn.run(config, *again, f"output={tmp_path}/disk")
    assert np.array_equal(embeddings(output), embeddings(tmp_path / "disk"))

    # As a run leaves it that is killed while it moves the new embeddings to the top.
    state = output.read_json("run.json")
    state["moving"] = {"name": "embeddings", "source": "artifacts/export-cut", "target": ""}
    output.write_json("run.json", state)
    last = (output / "embeddings").names()[-1]
    output.move(f"embeddings/{last}", output / "artifacts/export-cut")
    transgnn.run(str(output), f"cluster.cache.path={tmp_path}/other")
    assert np.array_equal(embeddings(output), embeddings(tmp_path / "disk"))
    assert np.array_equal(embeddings(output / "previous"), first)


@pytest.mark.parametrize("key", ["output", "data.edges.path"])
def test_a_wrong_key_is_explained_and_not_repeated(remote, config, tmp_path, key):
    env = os.environ | {"AWS_SECRET_ACCESS_KEY": "not-the-secret"}
    settings = (f"output={tmp_path}", f"{key}={remote}/edges.csv")
    err = run("transgnn", "check", config, *settings, env=env, status=2)[1]
    assert err.startswith(f"error: {key}: {remote}") and "AWS_" in err
    assert "not-the-secret" not in err
