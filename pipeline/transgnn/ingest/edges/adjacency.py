"""Turn edges between nodes into sorted CSR arrays, a range of nodes in each task."""

import json
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, pairwise

import numpy as np

from transgnn.execution.shards import fill, shards
from transgnn.ingest.edges.chunks import Chunk, Columns, Reader
from transgnn.ingest.edges.relations import Relations, changes
from transgnn.ingest.edges.sorting import Run, key_cuts, records_per_task, sorted_records
from transgnn.ingest.nodes.spills import in_groups
from transgnn.ingest.workers import Workers, write_scratch
from transgnn.storage.folder import Folder
from transgnn.storage.parts import as_bytes

MOST_NODES = 2**21


@dataclass(frozen=True)
class Entries:
    """How edges become the entries of one adjacency."""

    read: Reader
    flips: tuple[bool, ...]  # an edge has an entry in its target's row, or flipped in its source's
    num_types: int  # 0 if entries have none
    reversed_from: int  # is added to the type of a flipped edge
    is_weighted: bool

    @property
    def dtype(self) -> np.dtype:
        """An entry's key is one integer, its row above its column: the quickest thing to sort."""
        values = [("type", "i2")] * bool(self.num_types) + [("weight", "f4")] * self.is_weighted
        return np.dtype([("key", "i8"), *values])

    def write_run(self, folder: Folder, group: tuple[int, list[Chunk]]) -> Run:
        entries, at = np.empty(len(self.flips) * sum(map(len, group[1])), self.dtype), 0
        for edges in map(self.read, group[1]):
            for flip in self.flips:
                self._put(edges, flip, entries[at : (at := at + len(edges["source"]))])
        return Run.write(folder, str(group[0]), entries[:at])

    def _put(self, edges: Columns, flip: bool, entries: np.ndarray) -> None:
        row, column = (edges[end] for end in ("target", "source")[:: -1 if flip else 1])
        halves = entries.getfield(np.dtype(("<i4", 2)))
        halves[:, 0], halves[:, 1] = column, row
        if self.num_types:
            entries["type"] = edges["type"] + self.reversed_from * flip
        if self.is_weighted:
            entries["weight"] = edges["weight"]


@dataclass
class Adjacencies:
    """Writes the edges of one graph. Repeats become one edge, with all their types and weight."""

    workers: Workers
    num_nodes: int
    num_types: int  # with the reversed ones, which are the second half; 0 if there is only one
    is_weighted: bool
    directed: bool
    reverse: bool
    relations: Relations = field(init=False)

    def __post_init__(self) -> None:
        self.relations = Relations(self.num_types)

    def write(self, chunks: list[Chunk], read: Reader, folder: Folder, prefix: str) -> int:
        """Return the number of incoming entries."""
        flips = (False,) if self.directed else (False, True)
        reversed_from = self.num_types // 2 * self.reverse
        entries = Entries(read, flips, self.num_types, reversed_from, self.is_weighted)
        count = self._write_side(chunks, entries, folder, prefix)
        if self.directed:
            self._write_side(chunks, Entries(read, (True,), 0, 0, False), folder, f"{prefix}out_")
        return count

    def _write_side(
        self, chunks: list[Chunk], entries: Entries, folder: Folder, prefix: str
    ) -> int:
        workers, scratch = self.workers, self.workers.scratch / "adjacency"
        size = records_per_task(len(entries.flips) * sum(map(len, chunks)), entries.dtype.itemsize)
        groups = list(enumerate(in_groups(chunks, len, size // len(entries.flips))))
        runs = list(
            workers.each("sorting edges", partial(entries.write_run, scratch / "runs"), groups)
        )
        side = _Side(scratch, prefix, self.num_nodes, entries.num_types, entries.is_weighted)
        cuts, name = key_cuts(runs, size), f"{prefix}indices"
        every, merge = row_ranges(cuts, self.num_nodes, folder), partial(side.merge, runs, cuts)
        label = f"merging {prefix.replace('_', ' ')}edges"
        lengths = fill(workers, "ingest", label, merge, every, folder, [name])[name]
        scratch.remove("runs")
        starts = [nodes.start for nodes in every]
        # What a range's rows hold depends on the ranges before it.
        befores = dict(zip(starts, accumulate(lengths, initial=0), strict=False))
        sets = {x: self.relations.take_in(side.sets(x)) for x in starts if entries.num_types}
        totals = workers.call("ingest", partial(side.totals, starts)) if side.is_weighted else {}
        finish, label = (
            partial(side.finish, befores, sets, totals),
            label.replace("merging", "storing"),
        )
        ragged = [f"{prefix}relations", f"{prefix}weight_sums"]
        fill(workers, "ingest", label, finish, every, folder, ragged)
        workers.scratch.remove("adjacency")
        return sum(lengths)


def row_ranges(cuts: np.ndarray, num_nodes: int, folder: Folder) -> list[range]:
    """Return ranges of the rows of `ptr`. In an object store, a small graph has no parts."""
    starts = {*range(0, num_nodes, MOST_NODES), *(cuts >> 32).tolist()}
    starts = {0} if folder.is_remote and len(shards(num_nodes)) == 1 else starts
    return [range(*ends) for ends in pairwise([*sorted(starts), num_nodes + 1])]


@dataclass(frozen=True)
class _Side:
    """The tasks of one adjacency. A range keeps in `scratch` what it cannot finish alone."""

    scratch: Folder
    prefix: str
    num_nodes: int
    num_types: int
    is_weighted: bool

    def merge(self, runs: list[Run], cuts: np.ndarray, nodes: range) -> Columns:
        low, high = nodes.start << 32, min(nodes.stop, self.num_nodes) << 32
        inner = cuts[(cuts >= low) & (cuts < high)][1:].tolist()  # a hub's row is sorted in parts
        ptr, indices, weights = np.zeros(len(nodes), np.int64), [np.empty(0, np.int32)], []
        relations, found = Relations(self.num_types), []
        for batch in sorted_records(runs, [low, *inner, high]):
            is_new = changes(keys := batch["key"])
            keys = keys if is_new.all() else keys[is_new]
            ptr += keys.searchsorted(np.arange(nodes.start, nodes.stop) << 32)
            indices.append(keys.astype(np.int32))
            if self.num_types:
                found.append(relations.numbers(batch["type"], is_new))
            if self.is_weighted:
                weights.append(np.add.reduceat(batch["weight"], np.flatnonzero(is_new), dtype="f8"))
        write_scratch(self.scratch, f"{nodes.start}.ptr", as_bytes(ptr))
        if self.num_types:
            write_scratch(self.scratch, f"{nodes.start}.relations", *map(as_bytes, found))
            write_scratch(self.scratch, f"{nodes.start}.json", json.dumps(relations.sets).encode())
        if self.is_weighted:
            write_scratch(self.scratch, f"{nodes.start}.weights", *map(as_bytes, weights))
        return {
            f"{self.prefix}indices": indices[1] if len(indices) == 2 else np.concatenate(indices)
        }

    def sets(self, start: int) -> list[list[int]]:
        return self.scratch.read_json(f"{start}.json")

    def totals(self, starts: list[int]) -> dict[int, float]:
        """Return the weight before each range. Sums of ranges would round differently."""
        totals = {starts[0]: 0.0}
        for start, following in pairwise(starts):
            totals[following] = float(self._sums(start, totals[start])[-1])
        return totals

    def finish(
        self,
        befores: dict[int, int],
        sets: dict[int, np.ndarray],
        totals: dict[int, float],
        nodes: range,
    ) -> Columns:
        start = nodes.start
        found = {"ptr": self._read(start, "ptr", np.int64) + befores[start]}
        if self.num_types:
            found["relations"] = sets[start][self._read(start, "relations", np.int16)]
        if self.is_weighted:
            found["weight_sums"] = self._sums(start, totals[start])[bool(start) :]
        return {self.prefix + name: values for name, values in found.items()}

    def _sums(self, start: int, before: float) -> np.ndarray:
        return np.append(before, self._read(start, "weights", np.float64)).cumsum()

    def _read(self, start: int, name: str, dtype: type) -> np.ndarray:
        return np.frombuffer(self.scratch.read_bytes(f"{start}.{name}"), dtype)
