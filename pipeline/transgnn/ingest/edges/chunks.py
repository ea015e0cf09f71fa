"""Edges between numbered nodes, in scratch files."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from transgnn.ingest.workers import write_scratch
from transgnn.storage.folder import Folder
from transgnn.storage.parts import as_bytes

# Each edge has a `source`, a `target`, a `type` and a `part` of the split; and if any table has
# one, a `weight` (NaN if empty), or a `time` and a `tick` that orders equal times.
Columns = dict[str, np.ndarray]
FIELDS = {
    "source": "i4",
    "target": "i4",
    "type": "i2",
    "part": "i1",
    "time": "f8",
    "tick": "i2",
    "weight": "f8",
}


@dataclass
class Chunk:
    folder: Folder
    name: str
    count: int
    stored: list[str]
    constants: dict[str, float]  # the fields that need no room
    types: np.ndarray = field(init=False)  # the graph's number for each of the chunk's own

    @staticmethod
    def write(folder: Folder, name: str, edges: Columns) -> "Chunk":
        """`edges` is not empty."""
        same = {x: values[0] for x, values in edges.items() if _is_constant(values)}
        stored = [x for x in edges if x not in same]
        write_scratch(folder, name, *(as_bytes(edges[x]) for x in stored))
        return Chunk(folder, name, len(edges["source"]), stored, same)

    def __len__(self) -> int:
        return self.count

    def read(self, codes: np.ndarray | None = None) -> Columns:
        """`codes` replace the numbers of the edge types."""
        types = self.types if codes is None else codes[self.types]
        data, start = self.folder.read_bytes(self.name), 0
        edges = {x: np.full(self.count, value, FIELDS[x]) for x, value in self.constants.items()}
        for name in self.stored:
            edges[name] = np.frombuffer(data, FIELDS[name], self.count, start).copy()
            start += edges[name].nbytes
        if "type" in self.stored:
            edges["type"] = types[edges["type"]]
        else:
            edges["type"].fill(types[int(self.constants["type"])])
        return edges


Reader = Callable[[Chunk], Columns]  # it is picklable, and may drop or change edges


def _is_constant(values: np.ndarray) -> bool:
    bits = values.view(f"i{values.itemsize}")
    return bool(bits[0] == bits[-1] and (bits == bits[0]).all())


def joined(batches: list[Columns]) -> Columns:
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def where(edges: Columns, rows: np.ndarray | slice) -> Columns:
    return {name: values[rows] for name, values in edges.items()}
