"""Scan cells of keys with all the queries that visit each, as one small matrix product.

FAISS scans a cell for one query at a time, which for narrow keys takes ten times as long. A cell's
tile is [width + 1, keys], flat: its keys as columns, and then the bits of their int32 ids. It is
padded to whole runs with the id -1.

A hit is an int64 that sorts as its score does, with the id in its low half. Equal scores go to the
lower id, and a score does not depend on the queries beside it. So the best of some cells is the
same however they, or the queries, are split.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic
from numpy import ndarray

from transgnn.execution.threads import in_parallel, inlined, kernel
from transgnn.kernels.prefetch import prefetch
from transgnn.kernels.simd import FLOAT, INT, WORD, padded, product, steps

RUN = 32  # scores that are compared at once
HITS = 8  # that are moved at once
QUERIES, KEYS = 8, 22 * RUN  # of a product, which stays in the nearest cache

LOW = 2**31 - 1
NONE = (-(2**23) ^ LOW) << 32  # the hit whose score is -inf, and whose id is -1


def as_tiles(keys: ndarray, ids: ndarray, cells: ndarray, count: int) -> tuple[ndarray, ndarray]:
    """Return where each of `count` cells' tiles starts, and the tiles."""
    sizes, rows = np.bincount(cells, minlength=count), keys.shape[1] + 1
    starts = np.append(0, (-(-sizes // RUN) * RUN * rows).cumsum())
    tiles = np.zeros(starts[-1], np.float32)
    for cell, own in enumerate(np.split(cells.argsort(stable=True), sizes.cumsum())[:count]):
        tile = tiles[starts[cell] : starts[cell + 1]].reshape(rows, -1)
        tile[:-1, : len(own)] = keys.take(own, 0).T
        tile[-1].view(np.int32)[:] = np.append(ids[own], np.full(-len(own) % RUN, -1))
    return starts, tiles


def as_hits(ids: ndarray, scores: ndarray) -> ndarray:
    bits = scores.view(np.int32).astype(np.int64)
    return np.where(ids < 0, NONE, (bits ^ (bits >> 31 & LOW)) << 32 | (LOW - ids))


def ids_of(hits: ndarray) -> ndarray:
    return (LOW - hits).astype(np.int32) | -(hits == NONE).view(np.int8)


def scores_of(hits: ndarray) -> ndarray:
    bits = (hits >> 32).astype(np.int32)
    return (bits ^ (bits >> 31 & LOW)).view(np.float32)


def scan(
    starts: ndarray,
    tiles: ndarray,
    queries: ndarray,
    cells: ndarray,
    count: int,
    floors: ndarray | None = None,
) -> ndarray:
    """Return the `count` best hits in each query's `cells`, in order. None is under its floor.

    Cells that are not here are passed over. It is quickest if each query's best cell is its first.
    """
    best = no_hits(len(queries), count)
    floors = np.full(len(queries), -np.inf, np.float32) if floors is None else floors.copy()
    cost = cells.size * len(tiles) / max(len(starts) - 1, 1) / 8
    inputs = (starts, tiles, queries, cells.astype(np.int32, copy=False), count)
    in_parallel(_scan, len(queries), cost, inputs, [floors, best], pieces_per_thread=1)
    return best[:, :count]


def no_hits(queries: int, count: int) -> ndarray:
    """Return room for at least `count` hits of each query."""
    return np.full((queries, padded(count, HITS)), NONE)


def merge(best: ndarray, rows: ndarray, more: ndarray) -> None:
    """Let `rows` of `best`, from `no_hits`, take in the hits of `more`, which are of other keys."""
    in_parallel(_merge, len(rows), 20 * more.size, (rows, more), [best])


def projected(x: ndarray, basis: ndarray) -> ndarray:
    """Return x @ basis. Unlike BLAS's, its bits depend on neither threads nor other rows."""
    width = basis.shape[1]
    out = np.empty((len(x), padded(width)), np.float32)
    basis = np.pad(basis, ((0, 0), (0, out.shape[1] - width)))
    in_parallel(_project, len(x), len(x) * basis.size / 4, (x, basis), [out])
    return np.ascontiguousarray(out[:, :width])


def _pointer(context: Any, b: Any, kind: Any, array: Any, position: Any, vector: Any) -> Any:
    data = context.make_array(kind)(context, b, array).data
    return b.bitcast(b.gep(data, [position]), vector.as_pointer())


def _repeated(b: Any, value: Any, count: int) -> Any:
    first = b.insert_element(ir.VectorType(value.type, count)(None), value, INT(0))
    return b.shuffle_vector(first, first, ir.VectorType(INT, count)(None))


def _compared(_: Any, array: Any, position: Any, floor: Any) -> Any:
    """Return a bit for each of the RUN numbers from a flat `position` on: is it `floor` or more?"""

    def generate(context: Any, b: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(FLOAT, RUN)
        run = _pointer(context, b, signature.args[0], arguments[0], arguments[1], vector)
        are_above = b.fcmp_ordered(">=", b.load(run, align=4), _repeated(b, arguments[2], RUN))
        return b.zext(b.bitcast(are_above, ir.IntType(RUN)), WORD)

    return types.int64(array, types.int64, types.float32), generate


def _inserted(_: Any, best: Any, row: Any, hit: Any) -> Any:
    """Put `hit` in its place in a row. It has no branch, as none could be predicted.

    Each place takes the median of its own hit, the one before it, and the new one.
    """

    def generate(context: Any, b: Any, signature: Any, arguments: Any) -> Any:
        kind, vector = signature.args[0], ir.VectorType(WORD, HITS)
        size = b.extract_value(context.make_array(kind)(context, b, arguments[0]).shape, 1)
        new, first = _repeated(b, arguments[2], HITS), b.mul(arguments[1], size)
        last = cgutils.alloca_once_value(b, new)
        shift = ir.VectorType(INT, HITS)([*range(HITS - 1, 2 * HITS - 1)])
        with steps(b, first, b.add(first, size), HITS) as (at, _):
            place = _pointer(context, b, kind, arguments[0], at, vector)
            held = b.load(place, align=8)
            before = b.shuffle_vector(b.load(last), held, shift)
            coming = b.select(b.icmp_signed("<", before, new), before, new)
            b.store(b.select(b.icmp_signed(">", held, coming), held, coming), place, align=8)
            b.store(held, last)
        return context.get_dummy_value()

    return types.void(best, types.int64, types.int64), generate


_at_least: Any = intrinsic(_compared)
_insert: Any = intrinsic(_inserted)
_lowest_bit: Any = trailing_zeros


@inlined
def _sortable(bits: int) -> int:
    """Turn a float32's bits into a number of the same order, or back."""
    return bits ^ (bits >> 31 & LOW)


@inlined
def _score(hit: int) -> np.float32:
    return np.int32(_sortable(hit >> 32)).view(np.float32)


@kernel
def _by_cell(cells: ndarray, start: int, stop: int, count: int) -> tuple[ndarray, ndarray]:
    """Return as CSR the queries that visit each cell first, and then those that do so later."""
    ptr = np.zeros(2 * count + 2, np.int64)
    for query in range(start, stop):
        for at in range(cells.shape[1]):
            if 0 <= cells[query, at] < count:
                ptr[cells[query, at] + count * (at > 0) + 2] += 1
    for at in range(2 * count):
        ptr[at + 2] += ptr[at + 1]
    visitors = np.zeros(ptr[-1], np.int64)
    for query in range(start, stop):
        for at in range(cells.shape[1]):
            if 0 <= cells[query, at] < count:
                visit = cells[query, at] + count * (at > 0) + 1
                visitors[ptr[visit]] = query
                ptr[visit] += 1
    return ptr, visitors


@kernel
def _scan(
    start: int,
    stop: int,
    starts: ndarray,
    tiles: ndarray,
    queries: ndarray,
    cells: ndarray,
    wanted: int,
    floors: ndarray,
    best: ndarray,
) -> None:
    count, width = len(starts) - 1, queries.shape[1]
    ptr, visitors = _by_cell(cells, start, stop, count)
    left, out = np.empty((QUERIES, width), np.float32), np.empty((QUERIES, KEYS), np.float32)
    ids, bits, runs = tiles.view(np.int32), out.view(np.int32), np.empty(KEYS // RUN, np.int64)
    for visit in range(2 * count):
        if ptr[visit] == ptr[visit + 1]:
            continue
        begin, end = starts[visit % count], starts[visit % count + 1]
        size = (end - begin) // (width + 1)
        keys = tiles[begin : end - size].reshape(width, size)
        for top in range(ptr[visit], ptr[visit + 1], QUERIES):
            rows = min(QUERIES, ptr[visit + 1] - top)
            for row in range(rows):
                query, coming = visitors[top + row], visitors[min(top + row + QUERIES, ptr[-1] - 1)]
                prefetch(floors, coming)
                prefetch(queries, coming * width)
                prefetch(queries, coming * width + width - 1)
                for rank in range(0, best.shape[1] + 1, HITS):
                    prefetch(best, query * best.shape[1] + rank)
                for d in range(width):
                    left[row, d] = queries[query, d]
            for first in range(0, size, KEYS):
                product(left, keys[:, first : first + KEYS], out[:rows])
                for row in range(rows):
                    query, open_runs = visitors[top + row], 0
                    floor = floors[query]
                    for run in range(0, min(KEYS, size - first), RUN):  # few pass, at random
                        runs[open_runs] = run
                        open_runs += _at_least(out, row * KEYS + run, floor) != 0
                    for turn in range(open_runs):
                        passed = _at_least(out, row * KEYS + runs[turn], floor)
                        while passed:
                            at = runs[turn] + _lowest_bit(passed)
                            passed &= passed - 1
                            key = ids[end - size + first + at]
                            if key >= 0:
                                _insert(best, query, _sortable(bits[row, at]) << 32 | (LOW - key))
                        floor = max(floor, _score(best[query, wanted - 1]))
                    floors[query] = floor


@kernel
def _merge(start: int, stop: int, rows: ndarray, more: ndarray, best: ndarray) -> None:
    for at in range(start, stop):
        for rank in range(more.shape[1]):
            if more[at, rank] > best[rows[at], -1]:
                _insert(best, rows[at], more[at, rank])


@kernel
def _project(start: int, stop: int, x: ndarray, basis: ndarray, out: ndarray) -> None:
    for top in range(start, stop, 64):
        end = min(top + 64, stop)
        product(x[top:end], basis, out[top:end])
