"""Run an encoder over all nodes, a layer at a time, so that each state is computed once.

A sweep is a list of passes. A pass reads whole tables and makes the rows of a node range in new
ones. The caller decides where the tables live and who computes which range.

| Table | Holds |
|---|---|
| x | the current layer's input; absent while that is the features |
| projected | its projection |
| samples, hops | the last sample update; absent while the offline ones hold |
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from transgnn.execution.ahead import ahead
from transgnn.execution.shards import ranges
from transgnn.loader.batch import Block, Rows
from transgnn.loader.devices import CPU, deliver, mixed_precision, state_type
from transgnn.loader.loader import Loader
from transgnn.loader.sources import Held, ask_for
from transgnn.loader.updates import update
from transgnn.models.encoder import Encoder

CHUNK_VALUES = {"cpu": 2**24, "cuda": 2**28}  # numbers that a chunk's tensors may hold
VALUES_PER_ENTRY = 16
BYTES_PER_VALUE = 12  # with the copies that an operation makes of it

Tables = Mapping[str, Tensor]


@dataclass(frozen=True)
class Pass:
    layer: int
    does: Literal["project", "update", "combine"]

    def following(self, tables: Mapping[str, object]) -> list[str]:
        """Return the names of `tables` that later passes may still read."""
        done = {"project": (), "update": ("samples", "hops"), "combine": ("x", "projected")}
        return [name for name in tables if name not in done[self.does]]


def passes(encoder: Encoder, loader: Loader) -> list[Pass]:
    found = []
    for at, (layer, spec) in enumerate(zip(encoder.layers, loader.spec.layers, strict=True)):
        if spec.updates:
            found.append(Pass(at, "update"))
        if layer.conv is not None:
            found.append(Pass(at, "project"))
        found.append(Pass(at, "combine"))
    return found


def block_of(loader: Loader, depth: int, tables: Tables, nodes: Tensor, exact: bool) -> Block:
    samples = None
    if loader.spec.layers[depth].updates:
        samples = loader.tensors.lists_of(tables["samples"], tables.get("hops"))
    return loader.block(depth, nodes, exact=exact, samples=samples)


def inputs(
    loader: Loader, depth: int, tables: Tables, block: Block
) -> tuple[Rows, Tensor | None, Block]:
    """Return the arguments of a layer's `combine` for `block`: whole tables, or gathered rows."""
    x, projected, device = tables.get("x", loader.x), tables.get("projected"), loader.device
    read, own = x if projected is None else projected, block.nodes
    if loader.can_read(x) and loader.can_read(read):
        if isinstance(read, Tensor):
            ask_for(read, block.table.index)
        return x, projected, block.to(device)
    if loader.spec.layers[depth].reads == "everything":
        own = loader.all_nodes()
        rows, block = deliver(Held(read).gather(own), device), block.to(device)
    else:
        rows, block = loader.gathered(block, read)
    if projected is None or not isinstance(rows, Tensor):
        return rows, None, block
    return deliver(Held(x).gather(own), device), rows, block


@torch.no_grad()
def run_pass(
    encoder: Encoder, loader: Loader, now: Pass, tables: Tables, shard: range, exact: bool
) -> Iterator[dict[str, Tensor]]:
    """Yield the new tables' rows for `shard`, in order and a bounded chunk at a time."""
    if now.does == "update":
        yield from update(loader, tables["x"], tables.get("samples"), shard)
        return
    layer, bypass, device = encoder.layers[now.layer], encoder.bypass, loader.device
    projects = layer.conv is not None and now.does == "project"

    def read(chunk: range) -> tuple[Any, ...]:
        if projects:
            return (deliver(tables.get("x", loader.x)[chunk.start : chunk.stop], device),)
        nodes = torch.arange(chunk.start, chunk.stop, dtype=torch.int32, device=device)
        block = block_of(loader, now.layer, tables, nodes, exact)
        return chunk, nodes, block, inputs(loader, now.layer, tables, block)

    chunks = map(read, _chunks(loader, now, shard, exact))
    # The next chunk's rows come from their owners meanwhile.
    for found in ahead(chunks) if loader.graph.is_spread and device == CPU else chunks:
        with mixed_precision(device):
            if layer.conv is not None and projects:
                made = {"projected": layer.conv.project(*found)}
            else:
                chunk, nodes, block, arguments = found
                h = layer.combine(*arguments)
                if now.layer == 0:
                    ids = loader.ids.own(nodes) if loader.ids else None
                    h = encoder.join(h, loader.encodings_of(nodes), ids, loader.known_of(nodes))
                if bypass is not None and layer is encoder.layers[-1]:
                    h = bypass.blend(h, bypass.of_nodes(loader, chunk, block))
                made = {"x": h.to(state_type(device))}
        del found
        yield made


def shard_rows(made: Iterable[Mapping[str, Tensor]]) -> dict[str, np.ndarray]:
    """Return what `run_pass` yields, as it is stored."""
    chunks = [{name: rows.cpu() for name, rows in chunk.items()} for chunk in made]
    joined = {name: torch.cat([chunk[name] for chunk in chunks]) for name in chunks[0]}
    return {name: (t.float() if t.is_floating_point() else t).numpy() for name, t in joined.items()}


def _chunks(loader: Loader, now: Pass, shard: range, exact: bool) -> Iterator[range]:
    """Cut `shard` by its states and entries. The attention keeps no row for an entry.

    Rounding follows the cuts, so they do not depend on whether the arrays have owners.
    """
    spec = loader.spec
    layer, model = spec.layers[now.layer], spec.model
    features = loader.tensors.prepared.features.shape[1]
    per_node = model.hidden * model.heads + features
    per_entry = VALUES_PER_ENTRY
    if not (loader.plan.states_on_gpu or loader.has_form(loader.x)):
        per_entry += model.hidden  # the rows are gathered
    if spec.branch and spec.branch.needs.reads == "samples" and now.layer == len(spec.layers) - 1:
        per_entry += features + model.hidden
    values = min(CHUNK_VALUES[loader.device.type], loader.plan.working // BYTES_PER_VALUE)
    if not (layer.reads == "neighbours" and (exact or layer.fanout < 0)):
        width = {"samples": spec.samples.k, "neighbours": layer.fanout}.get(layer.reads, 0)
        yield from ranges(shard, max(values // (per_node + width * per_entry), 1))
        return
    while shard:
        ptr = loader.graph.incoming.ptr[shard.start : shard.start + values // per_node + 2]
        costs = np.arange(len(ptr)) * per_node + (ptr - ptr[0]) * per_entry
        count = min(max(int(costs.searchsorted(values, "right")) - 1, 1), len(shard))
        yield shard[:count]
        shard = shard[count:]
