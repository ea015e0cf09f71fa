"""Running sums along each node's events and each pair's, so that any window costs two reads.

| Array | Holds, for each entry of the log |
|---|---|
| node_lasts | float64 [2]: the times of the last event sent and received, up to this one |
| node_sums | float64 [`Channels.plain`]: the sums up to this one |
| node_labels | float64 [2, `Channels.of_edges`], flat: those of the labels sent and received |
| pair_others, pair_times | the log again, with a node's entries ordered by other end and time |
| pair_lasts, pair_sums, pair_labels | the same along that, starting anew for each pair |
| codes | float32, for each row of edges: its `label_codes`, where they are inputs |
| own_ptr, own_times, own_labels | the like for `data.labels`: each node's, by time |

No sum runs on from one node to the next, so later events change no bit of an earlier one.
"""

from functools import partial
from itertools import pairwise

import numpy as np
from numpy import ndarray

from transgnn.execution.executor import Executor
from transgnn.execution.shards import fill
from transgnn.execution.threads import kernel
from transgnn.graph.channels import Channels
from transgnn.graph.events import Events, label_codes
from transgnn.graph.features import taken
from transgnn.graph.split import is_labelled
from transgnn.graph.store import Graph
from transgnn.storage.artifact import Facts
from transgnn.storage.folder import Folder

Arrays = dict[str, ndarray]
TASK_ENTRIES = 2**20
RAGGED = [
    f"{x}_{y}" for x in ("node", "pair") for y in ("lasts", "sums", "labels", "others", "times")
]


def make_histories(graph: Graph, executor: Executor, folder: Folder) -> Facts:
    events, channels = graph.events, Channels.of(graph.events.facts)
    if channels.of_edges:
        rows = executor.call("preprocess", partial(_num_rows, events))
        fill(executor, "preprocess", "known labels", partial(_codes, events), rows, folder)
    if channels.of_nodes:
        executor.call("preprocess", partial(_own_labels, graph, folder))
    if events.facts.windows:
        return {}
    every = executor.call("preprocess", partial(_even_ranges, events))
    fill(executor, "preprocess", "histories", partial(histories_of, events), every, folder, RAGGED)
    return {}


def _num_rows(events: Events) -> int:
    return len(events.of_edges("times"))


def _even_ranges(events: Events) -> list[range]:
    ptr = events.log("ptr")
    starts = np.searchsorted(ptr, np.arange(0, ptr[-1], TASK_ENTRIES), "right") - 1
    return [range(*x) for x in pairwise(sorted({0, *starts.tolist(), len(ptr) - 1}))]


def _codes(events: Events, rows: range) -> Arrays:
    labels = events.of_edges("labels")[rows.start : rows.stop]
    return {"codes": label_codes(labels, events.facts.past.codes)}


def _own_labels(graph: Graph, folder: Folder) -> None:
    ends, times, labels = map(graph.events.of_examples, ("ends", "times", "labels"))
    rows = np.flatnonzero((ends[:, 0] >= 0) & is_labelled(labels))
    codes = label_codes(labels[rows], graph.events.facts.past.codes)
    order = np.lexsort((*codes.T, times[rows], ends[rows, 0]))
    nodes = ends[rows[order], 0]
    folder.save("own_ptr", np.searchsorted(nodes, np.arange(graph.num_nodes + 1)))
    folder.save("own_times", times[rows[order]])
    folder.save("own_labels", running(codes[order].astype(np.float64), nodes.astype(np.int64), 0))


def histories_of(events: Events, nodes: range) -> Arrays:
    ptr, channels = events.log("ptr")[nodes.start : nodes.stop + 1], Channels.of(events.facts)
    others, times, rows = (events.log(x)[ptr[0] : ptr[-1]] for x in ("others", "times", "rows"))
    sent, rows = rows >= 0, np.maximum(rows, ~rows)
    sides = np.column_stack([sent, ~sent])
    columns = [np.where(sides, times[:, None], -np.inf), sent]
    if channels.types:
        columns.append(events.of_edges("types")[rows, None] == np.arange(channels.types))
    if channels.numbers:
        columns.append(taken(events.features, rows, np.array(channels.numbers)))
    if channels.of_edges:
        codes = label_codes(events.of_edges("labels")[rows], events.facts.past.codes)
        columns += [codes * side[:, None] for side in sides.T]
    values = np.column_stack(columns)
    owners = np.arange(len(nodes)).repeat(np.diff(ptr))
    order = np.argsort(pairs := owners << 32 | others, kind="stable")
    found = {"pair_others": others[order], "pair_times": times[order]}
    for name, x, groups in (("pair", values[order], pairs[order]), ("node", values, owners)):
        parts = np.split(running(x, groups, 2), [2, 2 + channels.plain], 1)
        named = zip(("lasts", "sums", "labels"), parts, strict=True)
        found |= {
            f"{name}_{key}": np.ascontiguousarray(part) for key, part in named if part.shape[1]
        }
    return found


@kernel
def running(values: ndarray, groups: ndarray, peaks: int) -> ndarray:
    """In place, along each run of equal `groups`: maxima of the first `peaks` columns, and sums."""
    for at in range(1, len(values)):
        for column in range(values.shape[1] if groups[at] == groups[at - 1] else 0):
            before, own = values[at - 1, column], values[at, column]
            values[at, column] = max(before, own) if column < peaks else before + own
    return values
