"""The incoming degree, and for a directed graph the outgoing one beside it."""

import numpy as np

from transgnn.config.memory import Memory
from transgnn.execution.executor import Executor
from transgnn.execution.shards import fill
from transgnn.preprocess.encodings.encoding import Encoding
from transgnn.preprocess.rounds import wide_shards
from transgnn.storage.artifact import Facts
from transgnn.storage.folder import Folder


class Degree(Encoding):
    log_scale = True

    @property
    def width(self) -> int:  # type: ignore[override]
        return 1 + self.graph.facts.directed

    def make(self, memory: Memory, executor: Executor, folder: Folder) -> Facts:
        fill(executor, "preprocess", "degree", self._shard, wide_shards(self.graph), folder)
        return {}

    def _shard(self, shard: range) -> dict[str, np.ndarray]:
        graph = self.graph.by_rows
        bounds = (side.bounds(shard) for side in (graph.incoming, graph.outgoing)[: self.width])
        degrees = np.column_stack([stops - starts for starts, stops in bounds])
        return {"values": degrees.astype(np.float32)}
