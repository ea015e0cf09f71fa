"""Breadth-first searches that take each level together, and so read their rows in one batch."""

import numpy as np
from numpy import ndarray

from transgnn.execution.threads import readonly
from transgnn.graph.store import Adjacency
from transgnn.kernels.bit_filter import WORDS_PER_NODE
from transgnn.preprocess import hops_numba
from transgnn.storage.spread import entries

ROW_COST = 8  # finding a row takes as much memory as so many entries


class Crowded(Exception):
    """The searches need more room than they were given."""


class Room:
    """The entries that one array may have, and the most that one has had."""

    def __init__(self, most: float) -> None:
        self.most, self.used = most, 0

    def take(self, size: int) -> int:
        if size > self.most:
            raise Crowded
        self.used = max(self.used, size)
        return size


class Levels:
    """Search i has met nodes[ptrs[level, i]:ptrs[level, i + 1]]. It may read `limit` entries."""

    def __init__(
        self, edges: Adjacency, sources: ndarray, is_on: ndarray, limit: int, room: Room
    ) -> None:
        self.edges, self.room = edges, room
        self.ptrs, self.nodes = np.append(0, is_on.cumsum())[None], sources[is_on]
        self.left = np.full(len(sources), limit)

    @property
    def has_rim(self) -> ndarray:
        return self.ptrs[-1, 1:] > self.ptrs[-1, :-1]

    def read(self, in_part: bool) -> ndarray:
        """Get the last level's rows, and return which searches could pay for all of theirs.

        The others get those that they can pay for if `in_part`, and else none.
        """
        rim, ptr = self.nodes[self.ptrs[-1, 0] :], self.ptrs[-1] - self.ptrs[-1, 0]
        self.room.take(ROW_COST * len(rim))
        if self.edges.is_spread:
            distinct, which = np.unique(rim, return_inverse=True)
            firsts, lasts = self.edges.bounds(distinct)
            lengths = (lasts - firsts).astype(np.int32)[which]
        else:
            starts, lengths = np.empty(len(rim), np.int64), np.empty(len(rim), np.int32)
            hops_numba.find_rows(readonly(self.edges.ptr), rim, starts, lengths)
        is_whole, indices = np.ones(len(self.left), np.bool_), self.edges.indices
        self._paid = self.left.copy()
        hops_numba.afford(ptr, lengths, self.left, is_whole)
        self._paid -= self.left
        if not in_part:
            lengths *= is_whole.repeat(np.diff(ptr))
        if self.edges.is_spread:
            sizes = np.zeros(len(distinct), np.int64)
            sizes[which[lengths > 0]] = lengths[lengths > 0]
            self.room.take(sizes.sum())
            indices = entries(indices, firsts[sizes > 0], lasts[sizes > 0])
            starts = (sizes.cumsum() - sizes)[which]
        self._ptr, self._rows = ptr, (starts, lengths, readonly(indices))
        return is_whole

    def grow(self, grows: ndarray, distinct: bool) -> None:
        """Add a level: the nodes in the rows that were read. Unless `distinct`, some repeat."""
        sizes, old = self._paid * grows, len(self.nodes)
        # One new node shows that a level is not empty. A first level has nothing to leave out.
        checked = 0 if len(self.ptrs) == 1 else max(int(sizes.max()) * distinct, 1)
        table = np.empty(4 * (np.diff(self.ptrs).sum(0).max() + checked), np.int32)
        nodes = np.empty(self.room.take(old + sizes.sum()), np.int32)
        nodes[:old], ptr = self.nodes, np.zeros_like(self._ptr)
        hops_numba.grow(self.ptrs, nodes, *self._rows, grows, checked, table, ptr, nodes[old:])
        self.ptrs, self.nodes = np.vstack([self.ptrs, old + ptr]), nodes[: old + ptr[-1]]

    def touch(self, balls: "Levels", radius: ndarray) -> ndarray:
        """Return [balls, searches of each]: whether a row that was read reaches the ball's rim."""
        every = np.arange(len(radius))
        rims = np.stack([balls.ptrs[radius, every], balls.ptrs[radius, every + 1]])
        most = min(int((rims[1] - rims[0]).max()), self.edges.num_nodes)
        words = np.empty(2 << (WORDS_PER_NODE * most).bit_length(), np.uint32)
        touches = np.zeros((len(radius), len(self.left) // len(radius)), np.bool_)
        hops_numba.touch(rims, balls.nodes, self._ptr, *self._rows, words, touches)
        return touches
