"""A short vector for the past of each of a database's rows, so that alike ones can be searched for.

It is a random projection of the row's standardised aggregates, and more weakly of its own columns.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray
from scipy import sparse

from transgnn.execution.shards import ranges
from transgnn.graph.columns import FeatureColumn
from transgnn.graph.features import SparseFeatures
from transgnn.graph.store import Graph
from transgnn.storage.folder import Folder

WIDTH, OWN_WEIGHT = 64, 0.3
SAMPLED = 2**12
PAST = FeatureColumn(name="past", kind="vector", width=WIDTH, shift=[0] * WIDTH, scale=[1] * WIDTH)


@dataclass(frozen=True)
class Pasts:
    graph: Graph
    aggregates: Folder
    time: float
    moments: dict[int, tuple[ndarray, ndarray]]  # by table

    @staticmethod
    def fit(graph: Graph, aggregates: Folder, time: float, numbers: ndarray) -> "Pasts":
        """Rows whose number is -1 do not exist yet."""
        found, reader = Pasts(graph, aggregates, time, {}), _reader(graph, aggregates)
        for table, span in enumerate(graph.facts.spans):
            if len(nodes := span.start + np.flatnonzero(numbers[span.start : span.stop] >= 0)):
                values = found._read(reader, table, nodes[:: -(-len(nodes) // SAMPLED)])
                found.moments[table] = values.mean(0), values.std(0) + 0.1
        return found

    def _read(self, reader: Any, table: int, nodes: ndarray) -> ndarray:
        import torch

        times = torch.full((len(nodes),), self.time, dtype=torch.float64)
        return reader.of_table(table, torch.from_numpy(nodes), times).numpy()

    def __call__(self, nodes: ndarray) -> dict[str, ndarray]:
        found, types = np.zeros((len(nodes), WIDTH), np.float32), self.graph.facts.types_of(nodes)
        reader, of_columns = (
            _reader(self.graph, self.aggregates),
            _mixing(self.graph.facts.num_features),
        )
        for table, (mean, spread) in self.moments.items():
            places = np.flatnonzero(types == table)
            for some in (places[x.start : x.stop] for x in ranges(range(len(places)), SAMPLED)):
                past = (self._read(reader, table, nodes[some]) - mean) / spread
                if isinstance(x := self.graph.features[nodes[some]], SparseFeatures):
                    x = sparse.csr_array((x.values, x.indices, x.ptr), x.shape)
                found[some] = _unit(past @ _mixing(len(mean))) + OWN_WEIGHT * _unit(x @ of_columns)
        return {"features": found}


def _reader(graph: Graph, aggregates: Folder) -> Any:
    import torch

    from transgnn.preprocess.windows import Aggregates

    return Aggregates(graph, aggregates, torch.device("cpu"))


def _mixing(width: int) -> ndarray:
    return np.random.default_rng(width).standard_normal((width, WIDTH), np.float32)


def _unit(rows: ndarray) -> ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-9)
