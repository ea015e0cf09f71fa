"""Bring some nodes' neighbours, and a row of X for each, to where a kernel can read them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from transgnn.execution.ahead import ahead
from transgnn.graph.features import Features, SparseFeatures, is_spread
from transgnn.graph.store import Adjacency
from transgnn.storage.spread import entries

PIECE_BYTES = 2**26
ENTRY_BYTES = 16  # beside its row of X


class Piece(NamedTuple):
    """The rows `nodes` of `edges` stand for the `part` of the nodes asked for, and index `x`."""

    part: slice
    edges: Adjacency
    nodes: ndarray
    x: Features


def at_hand(edges: Adjacency, x: Features, nodes: ndarray) -> Iterator[Piece]:
    """Yield pieces of a bounded size in order, or one that copies nothing if nothing is spread.

    A hub's row may be cut among several.
    """
    if edges.is_spread or is_spread(x):
        yield from ahead(_fetched(edges, x, nodes))
    else:
        yield Piece(slice(None), edges, nodes.astype(np.int64, copy=False), x)


def _fetched(edges: Adjacency, x: Features, nodes: ndarray) -> Iterator[Piece]:
    is_range = len(nodes) and (np.diff(nodes) == 1).all()
    starts, stops = edges.bounds(range(nodes[0], nodes[-1] + 1) if is_range else nodes)
    ptr = np.append(0, (stops - starts).cumsum())
    size = x.indices.nbytes + x.values.nbytes if isinstance(x, SparseFeatures) else x.nbytes
    if (
        is_spread(x) and size <= PIECE_BYTES and x.shape[0] <= ptr[-1]
    ):  # most rows would come anyway
        x = x[np.arange(x.shape[0])] if isinstance(x, SparseFeatures) else x[:]
    row_bytes = size // x.shape[0] if is_spread(x) else 0
    for first, last in _cuts(ptr, max(PIECE_BYTES // (row_bytes + ENTRY_BYTES), 1)):
        part = slice(ptr.searchsorted(first, "right") - 1, ptr.searchsorted(last))
        within = ptr[part.start : part.stop + 1].clip(first, last)
        shift = starts[part] - ptr[part]
        found, rows = entries(edges.indices, within[:-1] + shift, within[1:] + shift), x
        if is_spread(x):
            read, places = np.unique(found, return_inverse=True)
            found, rows = places.astype(np.int32), x[read]
        yield Piece(part, Adjacency(within - first, found), np.arange(len(within) - 1), rows)


def _cuts(ptr: ndarray, most: int) -> Iterator[tuple[int, int]]:
    """Yield spans of at most so many entries: whole rows, or a part of one."""
    first = 0
    while first < ptr[-1]:
        row = ptr.searchsorted(first, "right") - 1
        last = min(first + most, ptr[row + 1])
        if first == ptr[row]:
            last = max(last, ptr[ptr.searchsorted(first + most, "right") - 1])
        yield first, last
        first = last
