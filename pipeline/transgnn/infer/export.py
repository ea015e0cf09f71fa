"""Write embeddings, predictions and samples as Parquet, a file for each shard."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from transgnn.baselines.labels.blended import Blended
from transgnn.execution.executor import Executor
from transgnn.execution.shards import map_shards, ranges
from transgnn.graph.events import shown_times
from transgnn.graph.split import Split
from transgnn.graph.store import Graph
from transgnn.models.model import Model, SavedModel
from transgnn.storage.artifact import Artifact
from transgnn.storage.folder import Folder
from transgnn.storage.spread import spread
from transgnn.tasks.kinds import level_of

GROUP_VALUES = 2**22  # numbers in a row group
# Learned numbers do not compress.
FOR_VECTORS = {"use_dictionary": False, "compression": {"id": "snappy"}, "write_statistics": ["id"]}
SPLIT_NAMES = pa.array([part.name.lower() if part else None for part in Split])

_last: list[tuple[SavedModel, Model]] = []  # so that each shard need not build the model
_loading = threading.Lock()


@dataclass(frozen=True)
class Export:
    saved: SavedModel
    outputs: Folder
    item_length: float = 0.0
    blend: Artifact | None = None

    @property
    def x(self) -> np.ndarray:
        return spread(self.outputs, "x")

    def vectors(self, rows: slice) -> np.ndarray:
        """Return the embeddings as they are exported."""
        level = level_of(self.saved.spec, self.saved.prepared.graph)
        return level.exported(self.x[rows], rows.start, self.item_length)

    def write(self, table: str, executor: Executor, folder: Folder) -> None:
        graph, work = self.saved.prepared.graph, partial(self._write_shard, table, folder)
        count = graph.num_nodes
        if table == "predictions" and graph.facts.events:
            count, work = graph.facts.events.stop, partial(self._write_rows, folder)
        written = set(folder.names())
        try:
            map_shards(
                executor, "export", table, work, count, lambda x: part_file(x) in written, True
            )
        finally:
            _last.clear()

    def _split(self, rows: slice) -> np.ndarray:
        if self.outputs.has_array("split"):
            return spread(self.outputs, "split")[rows]
        return self.saved.prepared.graph.by_rows.split(self.saved.spec.seed)[rows]

    def _write_shard(self, table: str, folder: Folder, shard: range) -> None:
        graph, spec, embeddings = self.saved.prepared.graph, self.saved.spec, self.x
        ids = graph.ids_of(np.arange(shard.start, shard.stop))

        def predictions(rows: slice) -> dict[str, Any]:
            model = _loaded(self.saved)
            blended, nodes = Blended.of(self.outputs, self.blend), np.arange(rows.start, rows.stop)
            made = model.node_task.predictions(blended.outputs(model, nodes))
            return {**named(rows), **made, "split": SPLIT_NAMES.take(self._split(rows))}

        def named(rows: slice) -> dict[str, Any]:
            own = ids[rows.start - shard.start : rows.stop - shard.start]
            return {"id": own, **type_column(graph, "type", np.arange(rows.start, rows.stop))}

        def vectors(rows: slice) -> dict[str, Any]:
            flat = pa.array(self.vectors(rows).reshape(-1))
            return named(rows) | {"embedding": pa.FixedSizeListArray.from_arrays(flat, width)}

        width = embeddings.shape[1]
        makers: dict[str, Callable[[slice], dict[str, Any]]] = {
            "embeddings": vectors,
            "predictions": predictions,
            "samples": self._samples,
        }
        size = max(GROUP_VALUES // max(width, len(graph.facts.classes), spec.samples.k), 1)
        groups = (pa.table(makers[table](slice(r.start, r.stop))) for r in ranges(shard, size))
        if table == "predictions" and (labelled := graph.facts.labelled_types):
            groups = (group.filter(pc.field("type").isin(labelled)) for group in groups)
        first = next(groups)
        with (
            folder.writing(part_file(shard)) as path,
            pq.ParquetWriter(
                path, first.schema, **(FOR_VECTORS if table == "embeddings" else {})
            ) as writer,
        ):
            writer.write_table(first)
            for group in groups:
                writer.write_table(group)

    def _write_rows(self, folder: Folder, shard: range) -> None:
        """Write the predictions for examples that are rows of the user's table."""
        graph, model = self.saved.prepared.graph, _loaded(self.saved)
        events, facts = graph.events, graph.events.facts
        columns = {"row": (rows := events.scored(shard)) - facts.first}
        names = (
            {"id": "type"} if facts.ends == 1 else {x: f"{x}_type" for x in ("source", "target")}
        )
        for (name, kind), nodes in zip(
            names.items(), events.of_examples("ends")[rows].T, strict=True
        ):
            columns |= {name: graph.ids_of(nodes), **type_column(graph, kind, nodes)}
        if facts.are_timed:
            columns["time"] = shown_times(events.of_examples("times")[rows], facts)
        outputs = Blended.of(self.outputs, self.blend).outputs(model, rows)
        columns |= model.node_task.predictions(outputs)
        columns["split"] = SPLIT_NAMES.take(events.of_examples("split")[rows])
        with folder.writing(part_file(shard)) as path:
            pq.write_table(pa.table(columns), path)

    def _samples(self, rows: slice) -> dict[str, Any]:
        prepared = self.saved.prepared.by_rows
        samples = prepared.array("samples")[rows]
        present = samples >= 0
        node, rank = present.nonzero()
        return {
            "id": prepared.graph.ids_of(rows.start + node),
            **type_column(prepared.graph, "type", rows.start + node),
            "sample": prepared.graph.ids_of(samples[present]),
            **type_column(prepared.graph, "sample_type", samples[present]),
            "rank": rank.astype(np.int32),
            "score": prepared.array("samples", "scores")[rows][present],
            "hops": prepared.array("hops")[rows][present].astype(np.int32),
        }


def _loaded(saved: SavedModel) -> Model:
    with _loading:
        if not _last or _last[0][0] != saved:
            _last[:] = [(saved, saved.load())]
        return _last[0][1]


def type_column(graph: Graph, column: str, nodes: np.ndarray) -> dict[str, pa.Array]:
    """Return the column of the nodes' types, if the graph has several."""
    names = list(graph.facts.node_types)
    return {column: pa.array(names).take(graph.facts.types_of(nodes))} if names else {}


def part_file(shard: range) -> str:
    return f"part-{shard.start:010}.parquet"
