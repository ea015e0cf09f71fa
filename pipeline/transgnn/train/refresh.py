"""Sweep over the graph during training, for the updated samples and for all nodes' states."""

import math
from collections.abc import Iterator
from itertools import chain

import torch
from torch import Tensor

from transgnn.execution.group import Group
from transgnn.execution.shards import MAX_SHARD, ranges
from transgnn.loader.devices import CPU, on_disk
from transgnn.loader.loader import Loader
from transgnn.loader.updates import update_device
from transgnn.models.encoder import Encoder
from transgnn.models.layerwise import Pass, Tables, passes, run_pass

MAX_BYTES_IN_MEMORY = 2**26  # a larger table on the host is a mapped temporary file


def needs_refresh(loader: Loader) -> bool:
    return any(layer.is_refreshed for layer in loader.spec.layers)


def refresh(encoder: Encoder, loader: Loader, group: Group) -> None:
    """Sweep over the graph with the training fanouts, and give `loader` the results."""
    last = max(at for at, layer in enumerate(loader.spec.layers) if layer.is_refreshed)
    for depth, tables in enumerate(sweep(encoder, loader, group, exact=False)):
        if loader.cache.shelf:
            names = ["x"] * loader.spec.layers[depth].stored
            names += ["samples", "hops"] * loader.spec.layers[depth].updates
            loader.cache.tables[depth] = [tables[name] for name in names if name in tables]
        if loader.spec.layers[depth].stored:
            loader.cache.keep_states(depth, tables["x"])
        if loader.spec.layers[depth].updates:
            samples = loader.tensors.lists_of(tables["samples"], tables.get("hops"))
            loader.cache.keep_samples(depth, samples)
        if depth == last:
            return


def all_states(encoder: Encoder, loader: Loader, group: Group) -> Tensor:
    """Return every node's exact embedding under the current weights, as inference would."""
    *_, tables = sweep(encoder, loader, group, exact=True)
    return tables["x"] if tables["x"].is_cuda else _on_host(tables["x"])


def sweep(encoder: Encoder, loader: Loader, group: Group, exact: bool) -> Iterator[Tables]:
    """Yield the tables that each layer combines, then the last ones, all in the same dict."""
    encoder.eval()
    tables: dict[str, Tensor] = {}
    for now in passes(encoder, loader):
        if now.does == "combine":
            yield tables
        made = _whole_pass(encoder, loader, now, tables, group, exact)
        for name in tables.keys() - now.following(tables):
            del tables[name]
        tables |= made
        if shelf := loader.cache.shelf:
            shelf.keep_only([*tables.values(), *chain(*loader.cache.tables.values())])
    yield tables


def _whole_pass(
    encoder: Encoder, loader: Loader, now: Pass, tables: Tables, group: Group, exact: bool
) -> dict[str, Tensor]:
    """Each worker computes the nodes that it owns, and all end with the whole tables."""
    num_nodes, made = loader.graph.num_nodes, dict[str, Tensor]()
    home = loader.device if loader.plan.states_on_gpu else CPU
    if now.does == "update":
        home = loader.tensors.device
        if update_device(loader) == CPU:
            tables = {name: _on_host(table) for name, table in tables.items()}
    chunks = run_pass(encoder, loader, now, tables, group.part(num_nodes), exact)
    if shelf := loader.cache.shelf:
        return {name: table.to(home) for name, table in shelf.fill(chunks, num_nodes).items()}
    at = group.part(num_nodes).start
    for rows in chunks:
        for name, part in rows.items():
            if name not in made:
                made[name] = _empty((num_nodes, *part.shape[1:]), part.dtype, home)
            made[name][at : at + len(part)] = part
        at += len(part)
    if group.size == 1:
        return made
    # A worker without nodes learns the tables' shapes from the first.
    forms = group.agree({name: (table.shape, table.dtype) for name, table in made.items()})
    for name, (shape, dtype) in forms.items():
        if name not in made:
            made[name] = _empty(shape, dtype, home)
        for owner in range(group.size):
            for span in ranges(group.part(num_nodes, owner), MAX_SHARD):
                kept = made[name][span.start : span.stop]
                group.share(sent := kept.to(loader.device), owner)
                kept.copy_(sent)
    return made


def _on_host(table: Tensor) -> Tensor:
    """Return the table as numba reads it."""
    dtype = torch.float32 if table.dtype.is_floating_point else table.dtype
    if table.is_cpu and table.dtype == dtype:
        return table
    copy = _empty(table.shape, dtype, CPU)
    for into, rows in zip(copy.split(MAX_SHARD), table.split(MAX_SHARD), strict=True):
        into.copy_(rows)
    return copy


def _empty(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    if device == CPU and math.prod(shape) * dtype.itemsize > MAX_BYTES_IN_MEMORY:
        return on_disk(shape, dtype)
    return torch.empty(shape, dtype=dtype, device=device)
