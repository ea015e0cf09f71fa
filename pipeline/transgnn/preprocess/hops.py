"""The length of the shortest path from each sample to its node, along the edges' direction.

A ball grows around the node once, and a search from each sample runs until it touches the ball.
Both have a work limit, so hubs cannot make this quadratic. Beyond the limit, the count is the
shortest way through a landmark, which is one of the largest hubs.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy import ndarray

from transgnn.execution.executor import Executor
from transgnn.execution.shards import fill
from transgnn.execution.threads import in_parallel, num_threads
from transgnn.graph.prepared import Prepared
from transgnn.graph.store import Adjacency
from transgnn.preprocess.hops_numba import first_bounds
from transgnn.preprocess.levels import Crowded, Levels, Room
from transgnn.preprocess.rounds import wide_shards
from transgnn.storage.artifact import Facts
from transgnn.storage.folder import Folder
from transgnn.storage.spread import spread

PAIRS, ENTRIES = 2**13, 2**21  # the most in a thread's chunk, which should stay in the cache
SPREAD_SCALE = 16  # larger chunks ask the owners less often, and for fewer rows twice
TOTAL_WORK = 2**34  # edges read for all pairs together, at worst; small graphs stay exact
MIN_WORK = 2**10  # for one pair
BALL_SHARE = 8  # a ball serves all of a node's samples, so it may cost as much as several pairs


def make_hops(prepared: Prepared, max_hops: int, executor: Executor, folder: Folder) -> Facts:
    work, graph = partial(_shard, prepared.by_rows, max_hops), prepared.graph
    fill(executor, "preprocess", "hops", work, graph.num_nodes, folder)
    counted = executor.map("preprocess", partial(_exact_pairs, folder), wide_shards(graph))
    exact, pairs = np.sum([counts for _, counts in counted], 0).tolist()
    return {"exact": exact / pairs if pairs else 1.0}


def _shard(prepared: Prepared, max_hops: int, shard: range) -> dict[str, ndarray]:
    samples = prepared.array("samples")[shard.start : shard.stop]
    hops, exact = count_hops(prepared, np.arange(shard.start, shard.stop), samples, max_hops)
    return {"hops": hops, "exact": exact.sum(1, dtype=np.uint16)}


def _exact_pairs(folder: Folder, shard: range) -> tuple[int, int]:
    exact = spread(folder, "exact")[shard.start : shard.stop].sum(dtype=np.int64)
    return int(exact), len(shard) * spread(folder, "hops").shape[1]


def work_limit(num_nodes: int, k: int) -> int:
    return max(TOTAL_WORK // max(num_nodes * k, 1), MIN_WORK)


def count_hops(
    prepared: Prepared, nodes: ndarray, samples: ndarray, max_hops: int, limit: int | None = None
) -> tuple[ndarray, ndarray]:
    """Return the hops of a [nodes, k] table, max_hops + 1 if farther, and which are exact."""
    prepared = prepared.by_rows
    graph = prepared.graph
    landmarks = prepared.array("landmarks", "to"), prepared.array("landmarks", "from")
    if limit is None:
        limit = work_limit(graph.num_nodes, samples.shape[1])
    hops = np.full(samples.shape, max_hops + 1, np.uint8)
    exact = np.ones(samples.shape, np.bool_)
    if samples.size:
        counter = _Counter(graph.incoming, graph.outgoing, *landmarks, max_hops, limit)
        inputs = (nodes.astype(np.int32), samples.astype(np.int32, copy=False))
        pieces = 1 if graph.incoming.is_spread else 4
        in_parallel(counter, len(nodes), samples.size * 500, inputs, (hops, exact), pieces)
    return hops, exact


@dataclass(frozen=True)
class _Counter:
    incoming: Adjacency
    outgoing: Adjacency
    to_landmark: ndarray
    from_landmark: ndarray
    max_hops: int
    limit: int

    def __call__(self, start: int, stop: int, *tables: ndarray) -> None:
        """Count in chunks that follow the room which their searches turn out to need."""
        pairs, entries = PAIRS, ENTRIES
        if self.incoming.is_spread:
            pairs, entries = (x * SPREAD_SCALE // num_threads() for x in (pairs, entries))
        size = most = max(pairs // tables[1].shape[1], 1)
        while start < stop:
            end = min(start + size, stop)
            room = Room(entries if end - start > 1 else np.inf)
            try:
                self._count(room, *(table[start:end] for table in tables))
            except Crowded:
                size = (end - start) // 2
            else:
                start, size = end, min(2 * size, most) if 3 * room.used < entries else size

    def _count(
        self, room: Room, nodes: ndarray, samples: ndarray, hops: ndarray, exact: ndarray
    ) -> None:
        balls, radius, is_open = self._balls(room, nodes)
        hops[:], exact[:] = self.max_hops + 1, True
        ways = _rows(self.to_landmark, samples.clip(0)), _rows(self.from_landmark, nodes)
        first_bounds(balls.ptrs, balls.nodes, samples, *ways, hops)
        reach = radius[:, None] + 1
        is_on = (samples >= 0) & is_open[:, None] & (reach < hops)
        searches = Levels(self.outgoing, samples.ravel(), is_on.ravel(), self.limit, room)
        while searches.has_rim.any():
            is_whole = searches.read(in_part=True).reshape(hops.shape)
            # A ball is whole, so the first of its nodes that a search meets lies on its rim.
            touches = searches.touch(balls, radius)
            np.copyto(hops, reach, "unsafe", touches)
            exact &= is_whole | touches
            reach += 1
            if not (is_on := is_whole & (reach < hops)).any():
                break
            searches.grow(is_on.ravel(), distinct=True)

    def _balls(self, room: Room, nodes: ndarray) -> tuple[Levels, ndarray, ndarray]:
        """Return the balls around `nodes`, their radii, and which could grow on."""
        is_open, radius = np.ones(len(nodes), np.bool_), np.zeros(len(nodes), np.int64)
        balls = Levels(self.incoming, nodes, is_open, BALL_SHARE * self.limit, room)
        for left in reversed(range((self.max_hops + 1) // 2)):
            if not (grows := balls.has_rim & balls.read(in_part=False)).any():
                break
            balls.grow(grows, distinct=left > 0)
            radius += grows
            is_open = np.where(grows, balls.has_rim, is_open)
        return balls, radius, is_open


def _rows(table: ndarray, nodes: ndarray) -> ndarray:
    """On narrow rows, `take` is several times as fast as an index."""
    return table.take(nodes, 0) if isinstance(table, ndarray) else table[nodes]
