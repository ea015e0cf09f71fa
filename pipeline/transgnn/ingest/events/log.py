"""Sort the events into a list for each node, by time, through sorted runs."""

from dataclasses import dataclass
from functools import partial
from itertools import accumulate

import numpy as np

from transgnn.execution.shards import fill, ranges
from transgnn.graph.events import EDGE_ROWS
from transgnn.ingest.edges.adjacency import row_ranges
from transgnn.ingest.edges.sorting import Run, key_cuts, records_per_task, sorted_records
from transgnn.ingest.events.rows import NODE_TIMES, Arrays
from transgnn.ingest.workers import Workers, write_scratch
from transgnn.storage.folder import Folder
from transgnn.storage.parts import as_bytes
from transgnn.storage.spread import spread

# The key is the node above a rough time, so that few records have to be compared in full.
ENTRY = np.dtype([("key", "i8"), ("times", "f8"), ("others", "i4"), ("rows", "i4")])
LISTS = {f"event_{name}": name for name in ("times", "others", "rows")}


def write_log(
    workers: Workers,
    num_rows: int,
    num_nodes: int,
    period: tuple[float, float],
    folder: Folder,
    of_rows: bool,
) -> int:
    """Return the number of events. Most times lie in `period`.

    With `of_rows`, a source sees its edges from its own time on, but a target only after that.
    """
    size, scratch = records_per_task(2 * num_rows, ENTRY.itemsize), workers.scratch / "events"
    log = _Log(folder, scratch, num_nodes, period, folder.has_array(NODE_TIMES), of_rows)
    runs = list(workers.each("sorting events", log.run, ranges(range(num_rows), size // 2)))
    cuts = key_cuts(runs, size)
    every, merge = row_ranges(cuts, num_nodes, folder), partial(log.merge, runs, cuts)
    lengths = fill(workers, "ingest", "merging events", merge, every, folder, LISTS)["event_rows"]
    befores = dict(zip(every, accumulate(lengths, initial=0), strict=False))
    fill(workers, "ingest", "storing events", partial(log.pointers, befores), every, folder)
    workers.scratch.remove("events")
    return sum(lengths) // 2


@dataclass(frozen=True)
class _Log:
    store: Folder
    scratch: Folder
    num_nodes: int
    period: tuple[float, float]
    has_node_times: bool
    of_rows: bool

    def run(self, span: range) -> Run:
        ends, times = (
            spread(self.store / EDGE_ROWS, x)[span.start : span.stop] for x in ("ends", "times")
        )
        kept = np.flatnonzero(ends[:, 0] >= 0)
        ends, times, rows = ends[kept], times[kept], span.start + kept
        if self.has_node_times:  # a node's edges without a time come with it
            born = spread(self.store, NODE_TIMES)[ends.ravel()].reshape(-1, 2)
            times = np.maximum(times, np.nextafter(born.max(1), -np.inf))
            times = np.stack([times, np.maximum(times, born[:, 0])]) if self.of_rows else times
        low, high = self.period
        rough = ((times - low) / (high - low or 1) * 2**31).clip(0, 2**32 - 1).astype(np.int64)
        entries = np.empty((2, len(rows)), ENTRY)
        entries["key"], entries["times"] = ends.T.astype(np.int64) << 32 | rough, times
        entries["others"], entries["rows"] = ends.T[::-1], [rows, ~rows]
        return Run.write(self.scratch / "runs", str(span.start), entries.reshape(-1))

    def merge(self, runs: list[Run], cuts: np.ndarray, nodes: range) -> Arrays:
        low, high = nodes.start << 32, min(nodes.stop, self.num_nodes) << 32
        inner = cuts[(cuts >= low) & (cuts < high)][1:].tolist()
        entries = np.concatenate([np.empty(0, ENTRY), *sorted_records(runs, [low, *inner, high])])
        ptr = entries["key"].searchsorted(np.arange(nodes.start, nodes.stop) << 32)
        write_scratch(self.scratch, f"{nodes.start}.ptr", as_bytes(ptr))
        return {name: np.ascontiguousarray(entries[key]) for name, key in LISTS.items()}

    def pointers(self, befores: dict[range, int], nodes: range) -> Arrays:
        own = np.frombuffer(self.scratch.read_bytes(f"{nodes.start}.ptr"), np.int64)
        return {"event_ptr": own + befores[nodes]}
