"""The steps of many breadth-first searches at once.

A level is a CSR pair (`ptr`, `nodes`) with a row for each search. The adjacency's row of nodes[i]
is `lengths[i]` entries of `indices` from `starts[i]`. Those are known long before they are read,
so the processor loads many rows at a time.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy import ndarray

from transgnn.execution.threads import inlined, kernel
from transgnn.kernels.bit_filter import LANES, WORDS_PER_NODE, add, passing
from transgnn.kernels.hashing import GOLDEN, LOW
from transgnn.kernels.prefetch import CACHE_LINE, prefetch

POINTERS_AHEAD, ROWS_AHEAD = 48, 16
LINE = CACHE_LINE // 4  # in entries


def _copy(_: Any, into: Any, place: Any, array: Any, start: Any, count: Any) -> Any:
    """into[place:][:count] = array[start:][:count]. On short rows, memcpy beats any loop."""

    def generate(context: Any, b: Any, signature: Any, arguments: Any) -> Any:
        to, source = (
            b.gep(context.make_array(kind)(context, b, arguments[at]).data, [arguments[at + 1]])
            for at, kind in ((0, into), (2, array))
        )
        cgutils.raw_memcpy(b, to, source, arguments[4], array.dtype.bitwidth // 8)
        return context.get_dummy_value()

    return types.void(into, types.int64, array, types.int64, types.int64), generate


copy: Any = intrinsic(_copy)


@inlined
def _ask_for(indices: ndarray, start: int, length: int) -> None:
    """Start to load a row's first three lines. The processor sees the rest coming."""
    last = start + max(length - 1, 0)
    prefetch(indices, start)
    prefetch(indices, min(start + LINE, last))
    prefetch(indices, min(start + 2 * LINE, last))


@inlined
def _bits(size: int) -> int:
    """Return the power of 2 that holds `size`."""
    bits = 1
    while 1 << bits < size:
        bits += 1
    return bits


@kernel
def _holds(nodes: ndarray, start: int, stop: int, node: int) -> bool:
    found = False
    for at in range(np.uint64(start), np.uint64(stop)):
        found |= nodes[at] == node
    return found


@kernel
def find_rows(ptr: ndarray, nodes: ndarray, starts: ndarray, lengths: ndarray) -> None:
    for at in range(len(nodes)):
        prefetch(ptr, nodes[min(at + POINTERS_AHEAD, len(nodes) - 1)])
        node = np.uint32(nodes[at])
        starts[at] = ptr[node]
        lengths[at] = ptr[node + np.uint32(1)] - ptr[node]


@kernel
def afford(ptr: ndarray, lengths: ndarray, left: ndarray, is_whole: ndarray) -> None:
    """Pay for each search's rows in turn from what it has `left`, and empty those too long."""
    for search in range(len(left)):
        rest = left[search]
        for at in range(np.uint64(ptr[search]), np.uint64(ptr[search + 1])):
            if lengths[at] > rest:
                lengths[at], is_whole[search] = 0, False
            rest -= lengths[at]
        left[search] = rest


@kernel
def grow(
    ptrs: ndarray,
    met: ndarray,
    starts: ndarray,
    lengths: ndarray,
    indices: ndarray,
    grows: ndarray,
    checked: int,
    table: ndarray,
    ptr: ndarray,
    nodes: ndarray,
) -> None:
    """Write the level that follows those in (`ptrs`, `met`), in the order of meeting.

    Once a search has `checked` new nodes, the rest of its rows are copied as they are.
    """
    size, base, bits = 0, ptrs[-1, 0], 1
    for search in range(len(grows)):
        first, last = ptrs[-1, search] - base, ptrs[-1, search + 1] - base
        if grows[search] and checked:
            most = 0
            for row in range(first, last):
                most = min(most + lengths[row], checked)
            for level in range(len(ptrs)):
                most += ptrs[level, search + 1] - ptrs[level, search]
            bits = _bits(2 * most)
            for slot in range(1 << bits):
                table[slot] = -1
            for level in range(len(ptrs)):
                for at in range(ptrs[level, search], ptrs[level, search + 1]):
                    _insert(table, bits, met[at])
        enough = size + checked
        for row in range(first, last if grows[search] else first):
            coming = min(row + ROWS_AHEAD, len(starts) - 1)
            _ask_for(indices, starts[coming], lengths[coming])
            at, stop = starts[row], starts[row] + lengths[row]
            while at < stop and size < enough:
                nodes[size] = indices[at]
                size += _insert(table, bits, indices[at])
                at += 1
            copy(nodes, size, indices, at, stop - at)
            size += stop - at
        ptr[search + 1] = size


@kernel
def _insert(table: ndarray, bits: int, node: int) -> bool:
    """Put a node into a hash table, and return whether it is new."""
    slot = (node * GOLDEN & LOW) >> (32 - bits)
    while table[slot] >= 0 and table[slot] != node:
        slot = (slot + 1) & ((1 << bits) - 1)
    is_new, table[slot] = table[slot] < 0, node
    return is_new


@kernel
def first_bounds(
    ptrs: ndarray,
    balls: ndarray,
    samples: ndarray,
    to_landmark: ndarray,
    from_landmark: ndarray,
    hops: ndarray,
) -> None:
    """Lower `hops` to the depth in the ball or, outside it, to the way through a landmark."""
    for row in range(len(samples)):
        for column in range(samples.shape[1]):
            sample, least = samples[row, column], np.int32(hops[row, column])
            if sample < 0:
                continue
            for mark in range(from_landmark.shape[1]):
                through = np.int32(to_landmark[row, column, mark] + from_landmark[row, mark])
                least = min(least, through)
            for level in range(len(ptrs)):
                if level < least and _holds(balls, ptrs[level, row], ptrs[level, row + 1], sample):
                    least = np.int32(level)
            hops[row, column] = least


@kernel
def touch(
    rims: ndarray,
    balls: ndarray,
    ptr: ndarray,
    starts: ndarray,
    lengths: ndarray,
    indices: ndarray,
    words: ndarray,
    touches: ndarray,
) -> None:
    """Mark each search, of [balls, k], that has a node of its ball's rim in one of its rows."""
    asked, k = 0, touches.shape[1]
    for ball in range(len(touches)):
        if ptr[ball * k] == ptr[ball * k + k]:
            continue
        first, last = rims[0, ball], rims[1, ball]
        bits = _bits(min(WORDS_PER_NODE * (last - first), len(words)))
        for at in range(1 << bits):
            words[at] = 0
        for at in range(first, last, LANES):
            add(words, 32 - bits, balls, at, last)
        for column in range(k):
            row, end, found = ptr[ball * k + column], ptr[ball * k + column + 1], False
            asked = max(asked, row)
            while row < end and not found:
                while asked < min(row + ROWS_AHEAD, len(starts)):
                    _ask_for(indices, starts[np.uint64(asked)], lengths[np.uint64(asked)])
                    asked += 1
                at = starts[np.uint64(row)]
                stop = at + lengths[np.uint64(row)]
                while at < stop and not found:
                    lanes, place = passing(words, 32 - bits, indices, at, stop), at
                    while lanes and not found:
                        found = lanes & 1 == 1 and _holds(balls, first, last, indices[place])
                        lanes, place = lanes >> 1, place + 1
                    at += LANES
                row += 1
            touches[ball, column] = found
