"""Derive the updated samples and the stored states from the current weights."""

import tempfile

import numpy as np
import torch
from torch import Tensor

from transgnn.execution.shards import ranges, shards
from transgnn.loader.arrays import Lists
from transgnn.loader.loader import Loader
from transgnn.models.encoder import Encoder
from transgnn.models.layerwise import Pass, Tables, passes, run_pass
from transgnn.storage.folder import Folder
from transgnn.train.group import Group

MAX_BYTES_IN_MEMORY = 2**26  # a larger table on the CPU is a mapped temporary file


def needs_refresh(loader: Loader) -> bool:
    return any(step.updates or step.stored for step in loader.steps)


def refresh(encoder: Encoder, loader: Loader, group: Group) -> None:
    """Sweep over the graph with the training fanouts, and give `loader` the results."""
    encoder.eval()
    last = max(at for at, step in enumerate(loader.steps) if step.updates or step.stored)
    tables: dict[str, Tensor] = {}
    for now in passes(encoder, loader):
        if now.does == "combine":
            _hand_over(loader, now.layer, tables)
            if now.layer == last:
                return
        made = _whole_pass(encoder, loader, now, tables, group)
        tables = {name: tables[name] for name in now.following(tables)} | made


def _hand_over(loader: Loader, layer: int, tables: Tables) -> None:
    """On a GPU, write over the last results: a captured step reads from their addresses."""
    step, old = loader.steps[layer], loader.lists[layer]
    if step.stored and layer in loader.stored and loader.device.type == "cuda":
        loader.stored[layer].copy_(tables["x"])
    elif step.stored:
        loader.stored[layer] = tables["x"]
    if step.updates:
        new = Lists.of_samples(tables["samples"], tables.get("hops"))
        if old is None or layer not in loader.updated or loader.device.type == "cpu":
            loader.lists[layer] = new
            loader.updated.add(layer)
            return
        old.indices.copy_(new.indices)
        if old.values is not None and new.values is not None:
            old.values.copy_(new.values)


def _whole_pass(
    encoder: Encoder, loader: Loader, now: Pass, tables: Tables, group: Group
) -> dict[str, Tensor]:
    """Each worker computes some of the shards, and all end with the whole tables."""
    num_nodes, device = loader.arrays.num_nodes, loader.device
    parts = shards(num_nodes)
    if now.does == "update":
        tables = {name: table.cpu() for name, table in tables.items()}
        tables = dict(tables) | {"x": tables["x"].float()}
    elif device.type == "cuda":
        parts = ranges(range(num_nodes), -(-num_nodes // group.size))
    made: dict[str, Tensor] = {}
    for shard in parts[group.rank :: group.size]:
        at = shard.start
        for rows in run_pass(encoder, loader, now, tables, shard, exact=False):
            for name, part in rows.items():
                if name not in made:
                    made[name] = _empty((num_nodes, *part.shape[1:]), part.dtype, device)
                made[name][at : at + len(part)] = part
            at += len(part)
    # A worker without a shard learns the tables' shapes from the first.
    for name, (shape, dtype) in group.agree(
        {n: (t.shape, t.dtype) for n, t in made.items()}
    ).items():
        if name not in made:
            made[name] = _empty(shape, dtype, device)
        for number, shard in enumerate(parts):
            group.share(made[name][shard.start : shard.stop], number % group.size)
    return made


def _empty(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    size = int(np.prod(shape)) * dtype.itemsize
    if device.type != "cpu" or size <= MAX_BYTES_IN_MEMORY:
        return torch.empty(shape, dtype=dtype, device=device)
    # The map outlives the file's name, so nothing is left behind however the process ends.
    with (
        tempfile.TemporaryDirectory() as path,
        Folder(path).creating("t", (size,), np.uint8) as raw,
    ):
        return torch.from_numpy(raw).view(dtype).view(shape)
