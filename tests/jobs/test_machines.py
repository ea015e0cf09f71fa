"""A run from S3 to S3 on nodes that share neither a network nor a disk: `scripts/bench cluster`."""

import json
import os
import re
import sys
from pathlib import Path

import pytest

from cluster import network
from cluster.processes import run
from storage.s3_server import find_weed

pytestmark = [pytest.mark.ray, pytest.mark.slow]

ROOT = Path(__file__).parents[2]
STAGES = ["ingest", "search", "hops", "training", "inference", "export"]


def test_a_node_killed_in_each_stage_changes_no_bit_and_the_head_holds_no_array(tmp_path):
    find_weed()
    if not network.is_possible():
        pytest.skip("this user cannot make a bridge in a network namespace")
    # The tables are large enough for ingest to be shared.
    graph = ("--nodes=9000", "--degree=4", "--width=300", "--machines=2", "--kill")
    settings = ("samples.k=4", "model.hidden=16", "loader.fanout=[4]", "loader.batch_size=4096")
    env = os.environ | {"BENCH_PYTHON": sys.executable}
    run(ROOT / "scripts/bench", "cluster", *graph, f"--json={tmp_path}/found", *settings, env=env)
    [found] = json.loads((tmp_path / "found").read_text())
    assert found["killed"] == STAGES
    assert found["difference"] == 0
    head, *nodes = found["stages"]["all"]
    assert len(nodes) == 2 + len(STAGES)
    assert [
        name for name in head["files"] if re.search(r"npy|parquet|faiss|safetensors", name)
    ] == []
    assert any(name.endswith(".npy") for node in nodes for name in node["files"])
