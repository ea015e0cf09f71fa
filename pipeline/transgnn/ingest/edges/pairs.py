"""Bring together the edges that join the same two nodes, and give each pair its turn.

The latest turns are held out. A turn is a hash, or else the pair's earliest time as a complex
number: NumPy orders those by the real part and then by the imaginary one, which is the tick.
"""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from transgnn.graph.split import Split
from transgnn.ingest.edges import sorting
from transgnn.ingest.edges.chunks import FIELDS, Chunk, Columns
from transgnn.ingest.edges.relations import changes
from transgnn.ingest.edges.sorting import Run, key_cuts, records_per_task, sorted_records
from transgnn.ingest.nodes.spills import in_groups
from transgnn.ingest.workers import Workers, write_scratch
from transgnn.storage.folder import Folder
from transgnn.storage.parts import as_bytes

LABEL = "splitting edges"
FACTOR, HALF = np.uint64(0xD6E8FEB86659FD93), np.uint64(32)
WORKING_BYTES = 16  # beside each record


@dataclass(frozen=True)
class Paired:
    """Edges in the order of their pairs, each in the last part that its pair was given."""

    chunk: Chunk
    counts: np.ndarray  # of the pairs in each part
    mixed: int  # pairs that were given several parts
    sample: np.ndarray  # of the sorted turns

    def turns(self) -> np.ndarray:
        """Return those of the pairs that may train."""
        data = self.chunk.folder.read_bytes(f"{self.chunk.name}.turns")
        return np.frombuffer(data, self.sample.dtype)


def hashed(*columns: np.ndarray) -> np.ndarray:
    """Return DuckDB's `hash` of integers without a sign. Stored splits depend on these values."""

    def stirred(values: np.ndarray) -> np.ndarray:
        return (values ^ (values >> HALF)) * FACTOR

    total = np.zeros(1, np.uint64)
    for column in columns:
        own = stirred(stirred(column.astype(np.uint64)))
        total = stirred(total) ^ (own ^ (own >> HALF))
    return total


def low_and_high(edges: Columns) -> tuple[np.ndarray, np.ndarray]:
    ends = edges["source"], edges["target"]
    return np.minimum(*ends), np.maximum(*ends)


def pair_up(
    workers: Workers, chunks: list[Chunk], num_types: int, seed: int | None, folder: Folder
) -> list[Paired]:
    """Without a `seed`, the turns are times."""
    fields = ["type"] * (num_types > 1) + ["time", "tick"] * (seed is None)
    fields += ["part"] * any(x.constants.get("part") != Split.TRAIN for x in chunks)
    fields += ["weight"] * any("weight" in (*x.stored, *x.constants) for x in chunks)
    dtype = np.dtype([("key", "i8"), *((name, FIELDS[name]) for name in fields)])
    size = records_per_task(sum(map(len, chunks)), dtype.itemsize + WORKING_BYTES)
    groups = list(enumerate(in_groups(chunks, len, size)))
    runs = list(workers.each(LABEL, partial(_write_run, dtype, folder / "runs"), groups))
    cuts = sorted({0, *(key_cuts(runs, size) & ~1).tolist(), 2**63 - 1})
    merge = partial(_merge, runs, num_types, seed, folder)
    found = list(filter(None, workers.each(LABEL, merge, list(pairwise(cuts)))))
    folder.remove("runs")
    return found


def _write_run(dtype: np.dtype, folder: Folder, group: tuple[int, list[Chunk]]) -> Run:
    """A key is the lower node, above the higher, above a bit for an edge from the higher."""
    records, at = np.empty(sum(map(len, group[1])), dtype), 0
    for chunk in group[1]:
        low, high = low_and_high(edges := chunk.read())
        edges["key"] = (low.astype(np.int64) << 31 | high) << 1 | (edges["source"] == high)
        some = records[at : (at := at + len(chunk))]
        for name in dtype.names or ():
            some[name] = edges[name]
    return Run.write(folder, str(group[0]), records)


def _merge(
    runs: list[Run], num_types: int, seed: int | None, folder: Folder, keys: tuple[int, int]
) -> Paired | None:
    if (records := next(sorted_records(runs, keys), None)) is None:
        return None
    key, fields = records["key"], records.dtype.names or ()
    low, high = (key >> 32).astype(np.int32), (key.astype(np.uint32) >> 1).view(np.int32)
    is_down, starts = (key & 1).astype(bool), np.flatnonzero(changes(key >> 1))
    edges = {"source": np.where(is_down, high, low), "target": np.where(is_down, low, high)}
    edges["type"] = np.zeros(len(key), FIELDS["type"])
    edges |= {name: records[name] for name in ("type", "weight") if name in fields}
    given, mixed = np.full(len(starts), Split.TRAIN, FIELDS["part"]), 0
    if "part" in fields:
        given = np.maximum.reduceat(records["part"], starts)
        mixed = int((np.minimum.reduceat(records["part"], starts) < given).sum())
    edges["part"] = given.repeat(np.diff(starts, append=len(key)))
    if seed is None:
        turns = np.minimum.reduceat(records["time"] + 1j * records["tick"], starts)
    else:
        turns = hashed(low[starts], high[starts], np.array([seed])).astype(np.float64)
    turns, chunk = turns[given == Split.TRAIN], Chunk.write(folder, str(keys[0]), edges)
    chunk.types = np.arange(num_types, dtype=FIELDS["type"])
    write_scratch(folder, f"{chunk.name}.turns", as_bytes(turns))
    sample = np.sort(turns.real)[:: -sorting.STRIDE].astype(turns.dtype)
    return Paired(chunk, np.bincount(given, minlength=len(Split)), mixed, sample)


def latest(workers: Workers, paired: list[Paired], count: int) -> tuple[complex, int]:
    """Return the turn from which on there are `count` pairs, and how many with their ties."""
    if not count:
        return np.inf, 0
    if count > (total := int(sum(x.counts[Split.TRAIN] for x in paired))):
        return -np.inf, total
    # A value of the sample stands for at most a stride of turns, and so narrows the search.
    sample = np.append(np.sort(np.concatenate([x.sample.real for x in paired]))[::-1], -np.inf)
    at = (count - 1) // sorting.STRIDE
    window = sample[min(at + len(paired) + 1, len(sample) - 1)], sample[at]
    found = workers.each(LABEL, partial(_within, *window), paired)
    later, *columns = zip(*found, strict=True)
    turns, counts = map(np.concatenate, columns)
    order = turns.argsort()[::-1]
    turn = turns[order[counts[order].cumsum().searchsorted(count - sum(later))]]
    return turn.item(), int(sum(later) + counts[turns >= turn].sum())


def _within(low: float, high: float, paired: Paired) -> tuple[int, np.ndarray, np.ndarray]:
    """Return how many turns are after `high`, and each from `low` up to there with its count."""
    is_later = (turns := paired.turns()).real > high
    found = np.unique(turns[(turns.real >= low) & ~is_later], return_counts=True)
    return int(np.count_nonzero(is_later)), *found
