"""Running sums along each row's children, so that any window of a foreign key costs two reads.

| Array, for link i of `Windows.links` | Holds |
|---|---|
| ptr_i | int64 [the parent's rows + 1] |
| times_i | float64, for each child, ordered by parent and time: from when it may be read |
| sums_i | float64 [children, channels]: the sums up to this one |
| parents_j, for edge type j | int32 [the child's rows]: the parent's node, or -1 |
| dates_i, for `Windows.asked[i]` | float64 [rows, dates], in the times' unit; NaN where empty |
"""

from functools import partial

import numpy as np
from numpy import ndarray

from transgnn.execution.executor import Executor
from transgnn.execution.shards import ranges
from transgnn.graph.columns import EMPTY, starts_of
from transgnn.graph.features import taken
from transgnn.graph.schema import Windowed, Windows
from transgnn.graph.store import Graph
from transgnn.monitor.progress import track
from transgnn.preprocess.histories import running
from transgnn.storage.artifact import Facts
from transgnn.storage.folder import Folder

AT_ONCE = 2**18


def make_aggregates(graph: Graph, executor: Executor, folder: Folder) -> Facts:
    """Each link is one task, which holds a chunk of it at a time."""
    windows = _windows(graph)
    counts = executor.call("preprocess", partial(_lookups, graph, folder))
    with track("aggregates", len(windows.links), "keys") as advance:
        work = partial(_link, graph, counts, folder)
        for _ in executor.map("preprocess", work, range(len(windows.links))):
            advance(1)
    return {}


def _windows(graph: Graph) -> Windows:
    assert graph.events.facts.windows
    return graph.events.facts.windows


def looked_through(windows: Windows) -> dict[str, int]:
    """Return the links that are followed from a row to its parent, with the row's table."""
    found = {link: asked.table for asked in windows.asked for link in asked.parents}
    return found | {c.via: x.child for x in windows.links for c in x.channels if c.via}


def _lookups(graph: Graph, folder: Folder) -> list[int]:
    """Return the edges of each type."""
    events, spans, windows = graph.events, graph.facts.spans, _windows(graph)
    ends, types = events.of_edges("ends"), events.of_edges("types")
    chunks = [slice(x.start, x.stop) for x in ranges(range(len(types)), 16 * AT_ONCE)]
    for link, table in looked_through(windows).items():
        kind = events.facts.types.index(link)
        with folder.creating(f"parents_{kind}", (len(spans[table]),), np.int32) as parents:
            parents[:] = -1
            for some in chunks:
                child, parent = ends[some][types[some] == kind].T
                parents[child - spans[table].start] = parent
    for at, asked in enumerate(windows.asked):
        nodes = spans[asked.table]
        with folder.creating(f"dates_{at}", (len(nodes), len(asked.dates)), np.float64) as dates:
            for rows in ranges(range(len(nodes)), AT_ONCE) if asked.dates else ():
                given = _given(graph, nodes.start + np.array(rows), asked.dates)
                dates[rows.start : rows.stop] = given / (events.facts.past.seconds or 1)
    size = len(events.facts.types)
    return sum(
        (np.bincount(types[x], minlength=size) for x in chunks), np.zeros(size, int)
    ).tolist()


def _given(graph: Graph, nodes: ndarray, features: list[int]) -> ndarray:
    """Return them as the user gave them, with NaN where a cell was empty."""
    columns = starts_of(graph.facts.columns)
    flags = {(x.node_type, x.name): at for at, x in columns.items() if x.kind == EMPTY}
    own = [flags.get((columns[at].node_type, columns[at].name), at) for at in features]
    values, marks = np.split(taken(graph.features, nodes, np.array(features + own, int)), 2, 1)
    found = np.empty(values.shape)
    for place, (at, flag) in enumerate(zip(features, own, strict=True)):
        is_empty = (flag != at) & (marks[:, place] > 0)
        found[:, place] = np.where(is_empty, np.nan, columns[at].given(values[:, place]))
    return found


def _link(graph: Graph, counts: list[int], folder: Folder, at: int) -> None:
    events, link = graph.events, _windows(graph).links[at]
    nodes, kind = graph.facts.spans[link.parent], events.facts.types.index(link.link)
    ptr, count, width = (
        events.log("ptr")[nodes.start : nodes.stop + 1],
        counts[kind],
        len(link.channels),
    )
    log, types = [events.log(x) for x in ("rows", "others", "times")], events.of_edges("types")
    with (
        folder.creating(f"ptr_{at}", (len(nodes) + 1,), np.int64) as own_ptr,
        folder.creating(f"times_{at}", (count,), np.float64) as own_times,
        folder.creating(f"sums_{at}", (count, width), np.float64) as sums,
    ):
        done, last, carried = 0, -1, np.zeros((1, width))
        for some in ranges(range(ptr[0], ptr[-1]), AT_ONCE):
            rows, others, times = (x[some.start : some.stop] for x in log)
            if not len(
                kept := np.flatnonzero((rows < 0) & (types[np.maximum(rows, ~rows)] == kind))
            ):
                continue
            owners = np.searchsorted(ptr, some.start + kept, "right") - 1
            values = np.concatenate([carried, _values(graph, link, others[kept], folder)])
            values = running(values, np.append(last, owners), 0)[1:]
            np.add.at(own_ptr, owners + 1, 1)
            place = slice(done, done := done + len(kept))
            own_times[place], sums[place] = times[kept], values
            last, carried = owners[-1], values[-1:]
        np.cumsum(own_ptr, out=own_ptr)


def _values(graph: Graph, link: Windowed, children: ndarray, folder: Folder) -> ndarray:
    found, channels = np.zeros((len(children), len(link.channels))), link.channels
    for via in dict.fromkeys(x.via for x in channels[: link.means]):
        own = [at for at in range(link.means) if channels[at].via == via]
        nodes, is_known = children, np.ones(len(children), bool)
        if via:
            parents = folder.array(f"parents_{graph.events.facts.types.index(via)}")
            nodes = parents[children - graph.facts.spans[link.child].start]
            born = graph.folder.array("node_times")
            is_known = (nodes >= 0) & (born[nodes] <= born[children])
        features = np.array([channels[at].feature for at in own])
        found[np.flatnonzero(is_known)[:, None], own] = taken(
            graph.features, nodes[is_known], features
        )
    if summed := channels[link.means :]:
        given = np.nan_to_num(_given(graph, children, [x.feature for x in summed]))
        found[:, link.means :] = given / np.array([x.unit for x in summed])
    return found
