"""The id embeddings of a checkpoint: a folder with a file for each worker's range of nodes.

Any number of workers can read one. It counts only once a checkpoint names it.
"""

import torch

from transgnn.execution.group import Group
from transgnn.execution.shards import MAX_SHARD, ranges
from transgnn.kernels.table import as_tensor
from transgnn.loader.ids import IdEmbeddings
from transgnn.models.model import IDS
from transgnn.storage.checksums import checksum
from transgnn.storage.files import Damaged
from transgnn.storage.folder import Folder
from transgnn.train.checkpoint import TrainState

PREFIX = "ids-"


def write(folder: Folder, ids: IdEmbeddings, state: TrainState, group: Group) -> str:
    """Return the snapshot's name, once every worker has written its part."""
    # With the workers in the name, no part left by a group of another size can mix in.
    name = f"{PREFIX}{state.epoch}-{state.step}-{group.size}"
    if ids.nodes:
        part = f"{ids.nodes.start}-{ids.nodes.stop}"
        with (folder / name).creating(part, ids.rows.shape, "float32") as stored:
            torch.from_numpy(stored).copy_(ids.rows)
            (folder / name).write_json(f"{part}.json", checksum([stored]))
    group.collect(None)
    return name


def read(snapshot: Folder, ids: IdEmbeddings) -> None:
    names, missing = snapshot.names(), len(ids.nodes)
    for part in (name.removesuffix(".npy") for name in names if name.endswith(".npy")):
        start, stop = map(int, part.split("-"))
        first, last = max(start, ids.nodes.start), min(stop, ids.nodes.stop)
        if first < last:
            stored, note = snapshot.array(part), f"{part}.json"
            if note in names and snapshot.read_json(note) != checksum([stored]):
                raise Damaged.at(snapshot / f"{part}.npy")
            rows = as_tensor(stored)[first - start : last - start]
            ids.rows[first - ids.nodes.start : last - ids.nodes.start].copy_(rows)
            missing -= last - first
    if missing:
        raise Damaged.at(snapshot)


def remove_older(folder: Folder, state: TrainState) -> None:
    """Remove what this checkpoint does not name, but not what a quicker worker writes next."""
    for name in set(folder.names()) - set(state.snapshots.values()):
        if name.startswith(PREFIX):
            epoch, step, _ = map(int, name.removeprefix(PREFIX).split("-"))
            if (epoch, step) <= (state.epoch, state.step):
                folder.remove(name)


def join(snapshot: Folder, num_nodes: int, width: int, model: Folder) -> int:
    """Store the snapshot as one array of the model. Return the nodes that never learned."""
    with model.creating(IDS, (num_nodes, width + 1), "float32") as whole:
        read(snapshot, IdEmbeddings(torch.from_numpy(whole), range(num_nodes)))
        spans = ranges(range(num_nodes), MAX_SHARD)
        return sum(int((whole[span.start : span.stop, -1] == 0).sum()) for span in spans)
