"""Draw a database's tables and keys, and measure what each table is worth to the network."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from transgnn.execution.shards import ranges
from transgnn.graph.split import Split
from transgnn.graph.store import GraphFacts
from transgnn.kernels.sparse_linear import SparseRows
from transgnn.loader.batch import Batch, Rows
from transgnn.loader.devices import mixed_precision
from transgnn.models.model import SavedModel
from transgnn.models.running import batch_loader
from transgnn.tasks.edges import some_of
from transgnn.tasks.kinds import level_of

MEASURED = 2048  # examples
ACROSS, LINE, GAP = 4, 84, 130  # boxes in a line; the height of one; the width of a place


def drawn_schema(saved: SavedModel) -> dict[str, Any]:
    """Parents lie above their children. Places are in pixels."""
    facts = saved.prepared.graph.facts
    assert facts.database
    tables, links = facts.database.tables, facts.database.links
    depths = dict.fromkeys((x.name for x in tables), 0)
    for _ in range(min(len(tables), 8)):  # a cycle would go on for ever
        for link in (x for x in links if x.child != x.parent):
            depths[link.child] = max(depths[link.child], depths[link.parent] + 1)
    levels = [[x for x in depths if depths[x] == depth] for depth in sorted(set(depths.values()))]
    lines = [own[x.start : x.stop] for own in levels for x in ranges(range(len(own)), ACROSS)]
    places = {
        name: [round(GAP * (ACROSS / 2 + at - (len(line) - 1) / 2)), LINE * number]
        for number, line in enumerate(lines)
        for at, name in enumerate(line)
    }
    score, worths = table_worths(saved) if saved.spec.task.entry.labels else (None, [])
    return {
        "score": score,
        "height": LINE * len(lines),
        "tables": [
            {"name": x.name, "rows": len(span), "time": x.time, "place": places[x.name]}
            | {"worth": worths[at] if worths else None}
            for at, (x, span) in enumerate(zip(tables, facts.spans, strict=True))
        ],
        "links": [[x.name, places[x.child], places[x.parent]] for x in links],
    }


@torch.no_grad()
def table_worths(saved: SavedModel) -> tuple[str | None, list[float]]:
    """Return the validation score's name, and what the network loses of it without each table."""
    graph, spec = saved.prepared.graph, saved.spec
    examples = graph.examples(Split.VAL, spec.seed)
    if not (examples := examples[some_of(MEASURED, len(examples))]):
        return None, []
    loader, level = batch_loader(saved), level_of(spec, graph)
    model, tables = saved.load().to(loader.device), range(-1, len(graph.facts.spans))
    outputs: list[list[Tensor]] = [[] for _ in tables]
    for some in ranges(range(len(examples)), max(spec.loader.batch_size // loader.plan.pieces, 1)):
        items = torch.from_numpy(examples.items[some.start : some.stop]).int().to(loader.device)
        batch = loader.batch(level.seeds(items))
        batch = loader.ids.attach(batch) if loader.ids else batch
        for table, own in zip(tables, outputs, strict=True):
            with mixed_precision(loader.device):
                own.append(model.final(_without(table, batch, graph.facts)).cpu())
    task = model.cpu().node_task
    whole, *others = (task.metrics(torch.cat(x), examples.labels) for x in outputs)
    if task.monitor not in whole:
        return None, []
    return task.monitor, [whole[task.monitor] - x[task.monitor] for x in others]


def _without(table: int, batch: Batch, facts: GraphFacts) -> Batch:
    """No layer reads its rows, and all that is made of its columns is blank."""
    assert facts.database
    if table < 0:
        return batch
    schema, span, device = facts.database.tables, facts.spans[table], batch.x.device
    borrowed = {x.name: x.borrowed for x in schema}
    owners = [borrowed.get(x.node_type, {}).get(x.name, x.node_type) for x in facts.columns]
    is_kept = np.repeat([x != schema[table].name for x in owners], [x.width for x in facts.columns])

    def blanked(values: Tensor, sources: list[int]) -> Tensor:
        kept = np.append(np.array(sources) != table, [True] * (values.shape[1] - len(sources)))
        return values * torch.tensor(kept, dtype=values.dtype, device=device)

    blocks = batch.blocks[:1]
    for below, block in zip(batch.blocks, batch.blocks[1:], strict=False):
        index, nodes = block.table.index, below.nodes[block.table.index.clamp(min=0)]
        index = index.masked_fill((nodes >= span.start) & (nodes < span.stop), -1)
        index[block.table.ptr[:-1]] = block.table.centres()
        blocks.append(replace(block, table=replace(block.table, index=index)))
    x = _masked(batch.x, torch.tensor(is_kept, device=device)) if len(is_kept) else batch.x
    batch = replace(batch, x=x, blocks=blocks)
    if not (facts.events and (windows := facts.events.windows) and batch.examples):
        return batch
    own = batch.examples._replace(values=blanked(batch.examples.values, windows.example_sources()))
    counted = {x: (at, blanked(y, windows.sources(x))) for x, (at, y) in batch.aggregates.items()}
    return replace(batch, examples=own, aggregates=counted)


def _masked(x: Rows, is_kept: Tensor) -> Rows:
    if isinstance(x, SparseRows):
        return replace(x, values=x.values * is_kept[x.indices])
    return x * is_kept if x.shape[1] == len(is_kept) else x
