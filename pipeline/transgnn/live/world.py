"""A static run's graph, samples, encodings and states, with whatever has changed since.

An update stores the rows that differ from the first run's, as an artifact `patch`:

| File | Holds |
|---|---|
| NAME/nodes, and NAME/rows or NAME/ptr with the entries' values | those of one array below |
| new.parquet | the `type` and the `id` of each node after the store's last |

| Array | Is |
|---|---|
| features, inputs | the store's, and what the model reads if that has structural ones |
| incoming, outgoing | `others`, with any `relations` and `weights` |
| samples, hops, each encoding, ids, known | as preprocessing or the model has them |
| states_L, owed_L | layer L's output, and the changes to its input that were too small to compute |
| outputs | the final ones, for labels |
"""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy import ndarray

from transgnn.graph.features import Features
from transgnn.graph.store import Adjacency
from transgnn.infer.embed import states_folder
from transgnn.live.names import Names
from transgnn.live.opened import Opened
from transgnn.live.patches import Lists, changed_nodes, feature_rows, feature_source, patched
from transgnn.models.model import IDS
from transgnn.storage.artifact import Facts
from transgnn.storage.folder import Folder

NEW = "new.parquet"


@dataclass(frozen=True)
class _Weights:
    sums: ndarray

    def __getitem__(self, places: ndarray) -> ndarray:
        return (self.sums[places + 1] - self.sums[places]).astype(np.float32)


class World:
    def __init__(self, run: Opened, outputs: Any) -> None:
        """`outputs` gives the final ones of some of the store's nodes."""
        self.names, self.arrays = Names(run.graph), dict(_stored(run)) | {"outputs": outputs}
        self.facts, self.last = run.graph.facts, f"states_{len(run.saved.spec.layers) - 1}"
        if run.patch:
            self._load(run.patch.folder, run.patch.facts["arrays"])

    def __getitem__(self, name: str) -> Any:
        return self.arrays["incoming" if name == "outgoing" and not self.facts.directed else name]

    def fork(self, names: Names) -> "World":
        other = copy.copy(self)
        other.names, other.arrays = names, dict(self.arrays)
        return other

    def put(self, name: str, nodes: ndarray, rows: ndarray | Lists) -> None:
        self.arrays[name] = patched(self.arrays[name], nodes, rows)

    def features(self, nodes: ndarray) -> Features:
        return feature_rows(self["features"], nodes, self.facts.num_features)

    def inputs(self, nodes: ndarray) -> Features:
        return self["inputs"][nodes] if "inputs" in self.arrays else self.features(nodes)

    def save(self, folder: Folder) -> Facts:
        arrays: dict[str, list[str]] = {}
        for name, source in self.arrays.items():
            if len(nodes := changed_nodes(source)):
                rows = source.take(nodes) if hasattr(source, "names") else source[nodes]
                own = (
                    {"ptr": rows.ptr, **rows.columns} if isinstance(rows, Lists) else {"rows": rows}
                )
                for key, values in (own | {"nodes": nodes}).items():
                    (folder / name).save(key, values)
                arrays[name] = list(own)
        kinds, ids = self.names.new()
        with folder.writing(NEW) as path:
            pq.write_table(pa.table({"type": kinds, "id": pa.array(ids, pa.string())}), path)
        return {"arrays": arrays}

    def _load(self, folder: Folder, arrays: dict[str, list[str]]) -> None:
        new = pq.read_table(folder.local(NEW))
        self.names = self.names.added(new["type"].to_numpy(), new["id"].to_pylist())
        for name, keys in arrays.items():
            own = {key: (folder / name).array(key) for key in keys}
            rows = own["rows"] if "rows" in own else Lists(own.pop("ptr"), own)
            self.put(name, (folder / name).array("nodes"), rows)


def lists_of(edges: Adjacency) -> Lists:
    return Lists(edges.ptr, {"others": edges.indices})


def _stored(run: Opened) -> Iterator[tuple[str, Any]]:
    graph, spec, prepared = run.graph, run.saved.spec, run.saved.prepared
    values: dict[str, Any] = {"others": graph.incoming.indices}
    if (relations := graph.edge_values("relations")) is not None:
        values["relations"] = relations
    if (sums := graph.edge_values("weight_sums")) is not None:
        values["weights"] = _Weights(sums)
    yield "incoming", Lists(graph.incoming.ptr, values)
    yield "features", feature_source(graph.features)
    if graph.facts.directed:
        yield "outgoing", lists_of(graph.outgoing)
    if "structural" in prepared.parts:
        yield "inputs", prepared.features
    yield from ((kind, prepared.array(kind)) for kind in ("samples", "hops") if kind in spec.needs)
    yield from ((kind, prepared.array(kind, "values")) for kind in spec.encodings)
    if spec.model.id_embeddings:
        yield "ids", run.saved.folder.array(IDS)
    if known := prepared.parts.get("known") or run.known:
        yield "known", known.folder.array("labels")
    for depth in range(len(spec.layers)):
        yield f"owed_{depth}", np.broadcast_to(np.float32(0), graph.num_nodes)
        own = states_folder(run.outputs.folder, depth)
        for name, key in {"x": "states", "samples": "samples", "hops": "hops"}.items():
            if own.has_array(name):
                yield f"{key}_{depth}", own.array(name)
    yield f"states_{len(spec.layers) - 1}", run.outputs.folder.array("x")
