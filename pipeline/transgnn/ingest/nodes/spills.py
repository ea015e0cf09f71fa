"""Ids in scratch files, where any task can read them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from transgnn.execution.executor import Item
from transgnn.ingest.workers import write_scratch
from transgnn.storage.folder import Folder

FEWEST_IDS, MOST_IDS, USUAL_TASKS = 2**17, 2**21, 32


@dataclass(frozen=True)
class Spill:
    folder: Folder
    name: str
    count: int
    start: int
    stop: int

    def __len__(self) -> int:
        return self.count

    def read(self) -> pa.Array:
        """Return the ids in the order in which they were given."""
        data = self.folder.read_bytes(self.name, self.start, self.stop) if self.count else b""
        size = np.dtype(np.uint8 if data[:1] == b"\1" else np.uint32)
        lengths = np.frombuffer(data, size, self.count, 1) if data else np.empty(0, size)
        ends = np.zeros(self.count + 1, np.int64)
        np.cumsum(lengths, out=ends[1:])
        text = memoryview(data)[1 + self.count * size.itemsize :]
        return pa.LargeStringArray.from_buffers(self.count, pa.py_buffer(ends), pa.py_buffer(text))


def spill_ids(folder: Folder, name: str, ids: pa.Array) -> Spill:
    """`ids` are text, without nulls."""
    return spill_groups(folder, name, [ids])[0]


def spill_groups(folder: Folder, name: str, groups: list[pa.Array]) -> list[Spill]:
    """Write one file, of which each group can be read alone."""
    spills, buffers, start = [], [], 0
    for ids in groups:
        own = _packed(ids.cast(pa.large_string())) if len(ids) else []
        spills.append(Spill(folder, name, len(ids), start, start := start + sum(map(len, own))))
        buffers += own
    write_scratch(folder, name, *buffers)
    return spills


def _packed(ids: pa.Array) -> list[bytes | memoryview]:
    """Return the width of a length, the lengths and the text."""
    _, offsets, data = ids.buffers()
    ends = np.frombuffer(offsets, np.int64)[ids.offset :][: len(ids) + 1]
    lengths = np.diff(ends)
    lengths = lengths.astype(np.uint8 if lengths.max() < 256 else np.uint32)
    text = memoryview(data or b"")[ends[0] : ends[-1]]
    return [bytes([lengths.itemsize]), lengths.view(np.uint8).data, text]


def read_all(spills: Sequence[Spill]) -> pa.Array:
    return pa.concat_arrays([pa.array([], pa.large_string()), *(x.read() for x in spills if x)])


def in_groups(items: Iterable[Item], count: Callable[[Item], int], size: int) -> list[list[Item]]:
    """Return the items in order, in groups that are full at `size`."""
    groups, room = list[list[Item]](), 0
    for item in items:
        if room <= 0:
            groups.append([])
            room = size
        groups[-1].append(item)
        room -= count(item)
    return groups


def per_task(count: int) -> int:
    """Return how many of `count` ids make one task."""
    return min(max(count // USUAL_TASKS, FEWEST_IDS), MOST_IDS)
