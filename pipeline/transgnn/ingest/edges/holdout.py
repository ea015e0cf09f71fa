"""Split the edges into train, val and test.

Two nodes are in one part with all that joins them, so neither a repeat nor the reverse of a
held-out edge trains.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from transgnn.config.schema import Config
from transgnn.errors import InputError
from transgnn.execution.shards import fill
from transgnn.graph.split import Split
from transgnn.ingest.edges.adjacency import row_ranges
from transgnn.ingest.edges.chunks import Chunk, Columns
from transgnn.ingest.edges.pairs import LABEL, Paired, hashed, latest, low_and_high, pair_up
from transgnn.ingest.edges.records import Records
from transgnn.ingest.edges.relations import changes
from transgnn.ingest.edges.sorting import Run, key_cuts, records_per_task, sorted_records
from transgnn.ingest.read.cells import counted
from transgnn.monitor.progress import warn
from transgnn.storage.folder import Folder

PAIRS, PARTED = "pairs", "parted"  # in scratch
LATEST = 2**21  # pairs, before those that are held out
HELD = (Split.VAL, Split.TEST)


def holds_out(config: Config) -> bool:
    """Whether the adjacency lacks some edges. Events are split by their rows instead."""
    return not (config.entry.labels or config.entry.level.events)


def shares(config: Config) -> tuple[float, float]:
    """Return the shares of the training edges that may be drawn for val and for test."""
    task = config.task
    if any(edges.split or edges.val or edges.test for edges in config.data.edges):
        return task.val_share, 0.0
    return task.val_share, task.entry.test_share if task.test_share == "auto" else task.test_share


def keeps_latest(config: Config) -> bool:
    """Whether the store lists its latest pairs, for the baselines to weigh them more."""
    return bool(config.task.entry.bipartite and config.data.edges[0].time and config.task.baselines)


def _since(start: complex, paired: Paired) -> tuple[np.ndarray, np.ndarray]:
    edges, turns = paired.chunk.read(), paired.turns()
    low, high = low_and_high(edges)
    is_free = (changes(low) | changes(high)) & (edges["part"] == Split.TRAIN)
    return turns[turns >= start], np.column_stack([low, high])[is_free][turns >= start]


def hold_out(
    records: Records, config: Config, num_nodes: int, folder: Folder
) -> tuple[list[Chunk], dict[str, int]]:
    """Store the held-out edges. Return all edges with their parts, and the counts of those."""
    workers, by_time = records.workers, config.data.edges[0].time is not None
    seed, scratch = None if by_time else config.seed, workers.scratch
    paired = pair_up(workers, records.chunks, len(records.types), seed, scratch / PAIRS)
    if mixed := sum(x.mixed for x in paired):
        warn(f"{counted(mixed, 'edge')} in more than one of train, val and test went to the last")
    free, has_val = (int(sum(x.counts[part] for x in paired)) for part in (Split.TRAIN, Split.VAL))
    val, test = (int(share * free + 1e-9) for share in shares(config))
    test_from, taken = latest(workers, paired, test)
    val_from = test_from
    if val and not has_val:
        val_from, taken = latest(workers, paired, taken + val)
    if taken == free:
        raise InputError(
            f"no edge is left to train on, and task.kind={config.task.kind} learns from edges.\n"
            + (
                "The earliest time must not be that of nearly all edges: remove data.edges.time."
                if by_time
                else "Add edges between different nodes that are not held out."
            )
        )
    if keeps_latest(config):
        start = latest(workers, paired, taken + LATEST)[0]
        found = workers.each(LABEL, partial(_since, start), paired)
        turns, pairs = map(np.concatenate, zip(*found, strict=True))
        folder.save("latest_edges", pairs[np.lexsort((hashed(*pairs.T), turns))[::-1]])
    keeps_ends = config.task.entry.bipartite or config.data.one_way
    parting = _Parting(scratch, val_from, test_from, keeps_ends)
    chunks, *held = zip(*workers.each(LABEL, parting.part, paired), strict=True)
    counts = {}
    for part, runs in zip(HELD, held, strict=True):
        counts[name := part.name.lower()] = count = sum(run.count for run in runs)
        every = row_ranges(key_cuts(runs, records_per_task(count, 8)), num_nodes, folder)
        work = partial(_in_order, name := f"{name}_edges", runs, num_nodes)
        fill(workers, "ingest", f"storing {part.name.lower()} edges", work, every, folder, [name])
    scratch.remove(PAIRS)
    return list(chunks), counts


@dataclass(frozen=True)
class _Parting:
    scratch: Folder
    val_from: complex  # the first turn
    test_from: complex
    keeps_ends: bool  # else each pair is held once, with either end as the one that is asked about

    def part(self, paired: Paired) -> tuple[Chunk, Run, Run]:
        """Return the edges with their parts, and those of val and of test."""
        edges, turns, name = paired.chunk.read(), paired.turns(), paired.chunk.name
        low, high = low_and_high(edges)
        is_first = changes(low) | changes(high)
        parts = edges["part"][is_first]
        parts[parts == Split.TRAIN] = (
            Split.TRAIN + (turns >= self.val_from) + (turns >= self.test_from)
        )
        edges["part"] = parts[is_first.cumsum() - 1]
        chunk = Chunk.write(self.scratch / PARTED, name, edges)
        chunk.types = paired.chunk.types
        is_held, runs = is_first | changes(edges["source"]) if self.keeps_ends else is_first, []
        for part in HELD:
            rows = np.flatnonzero(is_held & (edges["part"] == part))
            is_up = edges["source"][rows] == (one := low[rows])
            if not self.keeps_ends:
                is_up = hashed(high[rows], one) % 2 == 0
            source, target = np.where(is_up, (one, high[rows]), (high[rows], one))
            keys = (source.astype(np.int64) << 32 | target).view([("key", "i8")])
            runs.append(Run.write(self.scratch / PAIRS, f"{name}.{part.name}", keys))
        return chunk, runs[0], runs[1]


def _in_order(name: str, runs: Sequence[Run], num_nodes: int, sources: range) -> Columns:
    found = sorted_records(runs, [sources.start << 32, min(sources.stop, num_nodes) << 32])
    keys = np.concatenate([np.empty(0, np.int64), *(batch["key"] for batch in found)])
    return {name: np.column_stack([keys >> 32, keys]).astype(np.int32)}
