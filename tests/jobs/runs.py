"""Whole runs of the `transgnn` command, and what tests look at in them."""

import json
import os
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from cluster.processes import wait_until
from transgnn.storage.folder import Folder

NODES = 9000  # three shards
SETTINGS = """
samples: {k: 4, update: message}
model: {hidden: 16, heads: 2, order: ends, sample_states: stored}
loader: {fanout: [4], batch_size: 2048}
train: {epochs: 3, device: cpu, checkpoint_seconds: 0}
"""


def embeddings(output, nodes=NODES):
    """Return a run's embeddings in the order of their ids, having checked that each has one."""
    folder = Folder(str(output)) / "embeddings"
    table = pa.concat_tables(pq.read_table(folder.local(name)) for name in folder.names())
    assert len(table) == len(set(table["id"].to_pylist())) == nodes
    values = table.sort_by("id")["embedding"].combine_chunks().flatten()
    vectors = values.to_numpy().reshape(nodes, -1)
    assert np.isfinite(vectors).all() and vectors.std() > 0
    return vectors


def history(output):
    return [
        json.loads(line) for line in Folder(str(output)).read_text("history.jsonl").splitlines()
    ]


class Trap:
    """Stops the first process with `variables` that is about to complete a chosen file."""

    def __init__(self, folder):
        self.folder = folder
        path = [str(Path(__file__).with_name("trap")), *filter(None, [os.getenv("PYTHONPATH")])]
        self.variables = {"TRAP": str(folder), "PYTHONPATH": os.pathsep.join(path)}

    def arm(self, pattern, skip=0):
        self.release()  # or `holding` may find a process that is long dead
        (self.folder / "new").write_text(f"{skip} {pattern}")
        (self.folder / "new").rename(self.folder / "armed")

    def holding(self):
        """Return the process that has been stopped, if one has."""
        for sprung in self.folder.glob("sprung-*"):
            return psutil.Process(int(sprung.name.removeprefix("sprung-")))

    def caught(self, command):
        """Wait until a process is stopped, while `command` still runs, and return it."""
        wait_until(lambda: command.poll() is not None or self.holding())
        assert command.poll() is None, command.stderr.read()
        return self.holding()

    def release(self):
        for sprung in self.folder.glob("sprung-*"):
            sprung.unlink()

    def completed(self, below):
        """Return each file that was completed below a folder, as often as it was."""
        lines = (self.folder / "completed").read_text().splitlines()
        return [line.removeprefix(f"{below}/") for line in lines if line.startswith(f"{below}/")]
