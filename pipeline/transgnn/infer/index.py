"""Write the FAISS index that `similar` and `recommend` read. It needs no other file of the run.

| File | Holds |
|---|---|
| index.json | the format, the task, each node type's range and parts, and the files' checksums |
| ids.parquet | column `id`, a row for each node |
| part-START.faiss | a flat inner-product index of unit vectors, of one type from START on |
| items-START.faiss | the same items with their lengths, if `task.item_length` is not 0 |
| ptr, indices | for a task on edges, each source's known targets, as CSR |
| test_edges | those among them that the user gave for the test, and so may be recommended |
| turns | for links with a direction or types, each type's factors of `kernels/turning.py` |
| blend.safetensors | what `blend_files` adds to the scores, with the weights in index.json |
"""

from functools import partial
from itertools import chain

import faiss
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from safetensors.numpy import save

from transgnn.baselines.edges.history import History
from transgnn.baselines.edges.item_methods import fit_chains
from transgnn.baselines.edges.scorers import to_arrays
from transgnn.execution.executor import Executor, side_by_side
from transgnn.execution.shards import ranges
from transgnn.graph.split import Split
from transgnn.infer.blend_files import FILE
from transgnn.infer.export import Export
from transgnn.kernels.rows import unit_rows
from transgnn.storage.artifact import FORMATS, Facts
from transgnn.storage.checksums import all_checksums
from transgnn.storage.folder import Folder
from transgnn.tasks.relations import RelatedLink

PART_VALUES = 2**23


def write_index(export: Export, offers_test: bool, executor: Executor, folder: Folder) -> None:
    """With `offers_test`, the test edges count as unknown, and so may be recommended."""
    graph, spec = export.saved.prepared.graph, export.saved.spec
    size, names = max(PART_VALUES // spec.model.hidden, 1), list(graph.facts.node_types)
    parts = [ranges(span, size) for span in graph.facts.spans]
    work = partial(_write_part, export, folder)
    left = [x for some in parts for x in some if not folder.exists(f"part-{x.start}.faiss")]
    list(side_by_side(executor, "export", work, left))
    chosen = export.blend and graph.facts.held_out is not None and export.blend.facts["chosen"]
    if chosen and (chosen["shares"] or graph.facts.bipartite):
        executor.call("export", partial(_write_blend, export, chosen, offers_test, folder))
    if not folder.exists("ids.parquet"):
        executor.call("export", partial(_write_nodes, export, offers_test, folder))
    if spec.task.score != "cosine":
        executor.call("export", partial(_write_turns, export, folder))
    types = [
        {"name": name, "start": span.start, "stop": span.stop, "parts": [x.start for x in some]}
        for name, span, some in zip(names or ["node"], graph.facts.spans, parts, strict=True)
    ]
    task = {"task": spec.task.kind, "bipartite": graph.facts.bipartite}
    files = [name for name in folder.names() if name != "index.json"]
    facts: Facts = {"types": types, "checksums": all_checksums(folder, files)}
    facts |= {"relations": graph.facts.edge_types} if spec.task.score != "cosine" else {}
    facts |= {"forecasts": True} if spec.reads_events and not spec.task.entry.labels else {}
    facts |= {"weights": chosen["weights"]} if chosen and FILE in files else {}
    folder.write_json("index.json", {"format": FORMATS["index"], **task, **facts})


def _write_part(export: Export, folder: Folder, nodes: range) -> None:
    x = export.vectors(slice(nodes.start, nodes.stop))
    versions = {"part": unit_rows(x)}
    if export.item_length and nodes.start in export.saved.prepared.graph.ends[1]:
        versions["items"] = x
    for name, rows in sorted(versions.items()):  # the one that marks the work as done is last
        index = faiss.IndexFlatIP(x.shape[1])
        index.add(rows)
        folder.write_bytes(f"{name}-{nodes.start}.faiss", faiss.serialize_index(index).data)


def _write_turns(export: Export, folder: Folder) -> None:
    task = export.saved.load().task
    assert isinstance(task, RelatedLink)
    folder.save("turns", task.factors().detach().numpy())


def _write_blend(export: Export, chosen: Facts, offers_test: bool, folder: Folder) -> None:
    """The methods learn again, from every edge that `recommend` takes as known."""
    graph, chains = export.saved.prepared.graph.by_rows, {}
    if graph.facts.bipartite:
        history = History(graph, val := graph.held_out(Split.VAL))
        if graph.facts.reads_held_out or not offers_test:
            history = History(graph.with_all_edges(), val[:0])
        used = set().union(*chosen["weights"])
        chains = fit_chains(history, {k: x for k, x in chosen["settings"].items() if k in used})
    degrees = np.diff(graph.incoming.ptr[:]).astype(np.int32)
    folder.write_bytes(FILE, save(to_arrays(chains) | {"degrees": degrees}))


def _copy(array: np.ndarray, count: int, folder: Folder, name: str) -> None:
    with folder.creating(name, (count,), array.dtype) as copy:
        for span in ranges(range(count), PART_VALUES):
            copy[span.start : span.stop] = array[span.start : span.stop]


def _write_nodes(export: Export, offers_test: bool, folder: Folder) -> None:
    graph = export.saved.prepared.graph.by_rows
    if graph.facts.held_out is not None:
        edges = graph.with_all_edges().outgoing
        count = graph.ends[0].stop
        _copy(edges.ptr, count + 1, folder, "ptr")
        _copy(edges.indices, int(edges.ptr[count]), folder, "indices")
        tested = graph.held_out(Split.TEST)[: None if offers_test else 0]
        if not (graph.facts.directed or graph.facts.bipartite):
            tested = np.unique(np.concatenate([tested, tested[:, ::-1]]), axis=0)
        folder.save("test_edges", tested)
    batches = (pa.table({"id": ids}) for ids in graph.stored_ids.batches())
    first = next(batches)
    with folder.writing("ids.parquet") as path, pq.ParquetWriter(path, first.schema) as writer:
        for batch in chain([first], batches):
            writer.write_table(batch)
