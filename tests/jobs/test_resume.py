"""Runs that are killed or run out of disk, beside one that is left alone."""

import os
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from cluster.processes import on_own_disk, run, started
from jobs.runs import Trap, embeddings

pytestmark = pytest.mark.slow

# Each is a file that is about to be completed, and how many such to let pass first.
POINTS = [
    (r"graph-\w+/features.npy", 0),
    (r"samples-\w+/scratch/fill-samples/4096.json", 0),
    (r"hops-\w+/hops.npy", 0),
    (r"checkpoint.safetensors", 4),  # within the second epoch
    (r"outputs-\w+/layer-\d/scratch/fill-[^/]+/4096.json", 0),
    (r"export-\w+/embeddings/part-0*4096", 0),
    (r"run/predictions$", 0),
]


@pytest.fixture(scope="module")
def undisturbed(config, tmp_path_factory):
    """Return the embeddings of a run, and the files that it completed."""
    output, trap = tmp_path_factory.mktemp("run"), Trap(tmp_path_factory.mktemp("trap"))
    run("transgnn", "run", config, f"output={output}", env=os.environ | trap.variables)
    return embeddings(output), trap.completed(output)


def test_a_run_killed_in_every_stage_ends_the_same_and_repeats_no_finished_work(
    config, undisturbed, trap, tmp_path
):
    output, env = tmp_path / "run", os.environ | trap.variables
    command = ("transgnn", "run", config, f"output={output}")
    for pattern, skip in POINTS:
        trap.arm(pattern, skip)
        with started(*command, env=env) as process:
            trap.caught(process).kill()
        trap.release()
    run(*command, env=env)

    expected, once = undisturbed
    assert np.array_equal(embeddings(output), expected)
    repeated = Counter(trap.completed(output)) - Counter(once)
    # The unit of work is a shard, or all of ingest: only the one that was cut off starts again.
    assert [name for name in repeated if "/fill-" in name and "/graph-" not in name] == []
    results = [name for name in repeated if name.endswith((".npy", ".parquet", ".safetensors"))]
    unfinished = ("prepared/graph-", "prepared/hops-")
    assert [name for name in results if not name.startswith(unfinished)] == []
    assert not list(output.rglob(".draft-*")) and not (output / "previous").exists()


def test_a_full_disk_is_explained_and_the_last_checkpoint_serves(
    config, undisturbed, trap, tmp_path
):
    command = [*on_own_disk(tmp_path), "sh", "-c", "echo; read line"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as mount:
        mount.stdout.readline()
        disk = Path(f"/proc/{mount.pid}/root{tmp_path}")
        command = ("transgnn", "run", config, f"output={disk}/run")
        trap.arm(r"run/history.jsonl")
        with started(*command, env=os.environ | trap.variables) as process:
            trap.caught(process)
            with pytest.raises(OSError, match="No space"):
                (disk / "ballast").write_bytes(bytes(2**27))
            trap.release()
            err = process.stderr.read()
            assert process.wait() == 1
        assert "no space left on device.\nFree some space" in err and "Traceback" not in err

        (disk / "ballast").unlink()
        assert "resuming after epoch 1, step 0" in run(*command)[1]
        assert np.array_equal(embeddings(f"{disk}/run"), undisturbed[0])


def test_a_second_run_is_refused_while_the_first_writes(config, trap, tmp_path):
    command = ("transgnn", "ingest", config, f"output={tmp_path}")
    trap.arm("features.npy")
    with started(*command, env=os.environ | trap.variables) as first:
        trap.caught(first)
        assert "another run is writing" in run(*command, status=2)[1]
        trap.release()
        assert first.wait() == 0
