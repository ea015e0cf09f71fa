"""A part of the index: the cells of one region, as a flat array that its owner searches.

Narrow keys are kept as they are, in tiles. Wide ones are 4-bit codes in FAISS's fast scan, and
rescoring makes up for their errors.
"""

from dataclasses import dataclass
from typing import Any

import faiss
import numpy as np
from numpy import ndarray

from transgnn.kernels.simd import padded
from transgnn.kernels.tiles import NONE, RUN, as_hits, as_tiles, scan
from transgnn.storage.kept import kept
from transgnn.storage.parts import Part

NARROW = 32
CODE_ROWS = 2**10  # to train the codes
INNER = faiss.METRIC_INNER_PRODUCT


@dataclass(frozen=True)
class Visit:
    """What some queries ask of a part."""

    part: Part | ndarray
    queries: ndarray
    cells: ndarray  # for each query, best first; those outside this part's numbers are passed over
    cell_scores: ndarray | None  # for codes, which hold a key's difference from its cell's centre
    floors: ndarray  # a lower score is of no use
    count: int


def pack(keys: ndarray, ids: ndarray, centres: ndarray, codes: int) -> ndarray:
    """Return a part as int32. With `codes` of 0, it has tiles."""
    if not len(keys):
        return np.empty(0, np.int32)
    if not codes:
        cells = faiss.knn(keys, centres, 1, INNER)[1][:, 0]
        starts, tiles = as_tiles(keys, ids, cells, len(centres))
        head = np.append(len(starts), starts).view(np.int32)
        return np.concatenate([head, np.zeros(-len(head) % RUN, np.int32), tiles.view(np.int32)])
    quantizer = faiss.IndexFlatIP(keys.shape[1])
    quantizer.add(centres)
    index = faiss.IndexIVFPQFastScan(quantizer, keys.shape[1], len(centres), codes, 4, INNER)
    index.by_residual, index.pq.cp.niter, index.pq.cp.min_points_per_centroid = True, 8, 1
    index.train(keys[np.linspace(0, len(keys) - 1, CODE_ROWS).astype(int)])
    index.add_with_ids(keys, ids)
    stored = faiss.serialize_index(index)
    return np.pad(stored, (0, -len(stored) % 4)).view(np.int32)


def tile_starts(part: ndarray) -> ndarray:
    """Return where in a part each cell's tile starts, and where the last ends."""
    if not len(part):
        return np.zeros(1, np.int64)
    end = 2 + 2 * int(part[:2].view(np.int64)[0])
    return part[2:end].view(np.int64) + padded(end, RUN)  # on a cache line


def answer(visit: Visit) -> ndarray:
    """Return each query's best hits."""
    part = kept(visit.part) if isinstance(visit.part, Part) else visit.part
    if not len(part):
        return np.full((len(visit.queries), visit.count), NONE)
    if visit.cell_scores is None:
        starts, tiles = tile_starts(part), part.view(np.float32)
        return scan(starts, tiles, visit.queries, visit.cells, visit.count, visit.floors)
    # Reading it again takes little time beside the search, and no task holds the whole index.
    index: Any = faiss.deserialize_index(part.view(np.uint8))
    is_here = (visit.cells >= 0) & (visit.cells < index.nlist)
    index.nprobe = int(is_here.sum(1).max())
    order = (~is_here).argsort(1, stable=True)[:, : index.nprobe]
    cells = np.take_along_axis(np.where(is_here, visit.cells, -1), order, 1).astype(np.int64)
    biases = np.take_along_axis(visit.cell_scores, order, 1)
    biases = np.where(cells < 0, biases[:, :1], biases)
    scores, ids = index.search_preassigned(visit.queries, visit.count, cells, biases)
    return as_hits(ids, scores)
