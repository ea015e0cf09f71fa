"""Find candidates with FAISS: exactly, or in any of its indexes, cut by ranges of nodes."""

import math
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import chain
from typing import Any

import faiss
import numpy as np
from numpy import ndarray
from scipy import sparse

from transgnn.errors import InputError
from transgnn.execution.shards import ranges
from transgnn.graph.features import Features, dense
from transgnn.kernels.rows import chunks
from transgnn.monitor.progress import track
from transgnn.preprocess.faiss_gpu import MAX_RESULTS, to_gpus
from transgnn.preprocess.keys import Keys, values_per_row
from transgnn.storage.folder import Folder

MAX_WIDTH = 256  # wider keys are projected for the index; rescoring uses them whole
MAX_SCANNED = 2**16  # keys that one query may scan: the cap that keeps the search linear
MAX_DENSITY = 0.03  # of keys for which a sparse product beats a dense one
ROWS_PER_CELL = 32  # to train the cells' centres
PART_BYTES = 2**29
PARTS = "index.json"
CURE = "Use auto, exact, or a factory string such as IVF4096,SQ8."


@contextmanager
def by_blas() -> Iterator[None]:
    """Have FAISS multiply matrices. It would take even some hundred queries one by one."""
    before = faiss.cvar.distance_compute_blas_threshold
    faiss.cvar.distance_compute_blas_threshold = 1
    try:
        yield
    finally:
        faiss.cvar.distance_compute_blas_threshold = before


def exact_candidates(
    keys: Keys | Features, queries: ndarray, count: int, gpu: bool = False
) -> ndarray:
    """Return the `count` keys with the largest inner products, reading a block at a time."""
    num_keys, width = keys.shape
    if not gpu and (values := values_per_row(keys)) <= MAX_DENSITY * width:
        return _sparse_candidates(keys, values, queries, count)

    def search(block: ndarray) -> tuple[ndarray, ndarray, int]:
        flat = faiss.IndexFlatIP(width)
        flat.add(dense(keys[block]))
        return *to_gpus(flat, gpu and count <= MAX_RESULTS).search(queries, count), block[0]

    return _merged(map(search, chunks(range(num_keys), width)), len(queries), count)


def _sparse_candidates(
    keys: Keys | Features, values: float, queries: ndarray, count: int
) -> ndarray:
    """Multiply by the keys' entries alone, and leave only the selection to FAISS."""
    columns = np.ascontiguousarray(queries.T)

    def search(block: ndarray) -> Iterator[tuple[ndarray, ndarray, int]]:
        matrix = as_matrix(keys[block])
        for rows in chunks(range(len(block)), 16 * len(queries)):
            scores = np.ascontiguousarray((matrix[rows[0] : rows[-1] + 1] @ columns).T)
            yield scores, np.broadcast_to(np.arange(len(rows)), scores.shape), block[rows[0]]

    blocks = chunks(range(keys.shape[0]), 8 * math.ceil(values + 1))
    return _merged(chain.from_iterable(map(search, blocks)), len(queries), count)


def _merged(parts: Iterable[tuple[ndarray, ndarray, int]], queries: int, count: int) -> ndarray:
    """Return the best of several searches, each given as scores, rows and its first node."""
    heap = faiss.ResultHeap(queries, count, keep_max=True)
    for scores, found, first in parts:
        heap.add_result(scores, np.where(found >= 0, found + first, -1))
    heap.finalize()
    return heap.I


def check_factory(factory: str) -> None:
    """Refuse a string that FAISS cannot read. What depends on the width is known only later."""
    if factory == "exact":
        return
    try:
        faiss.index_factory(MAX_WIDTH, factory, faiss.METRIC_INNER_PRODUCT)
    except RuntimeError as error:
        if "could not parse" in str(error):
            raise InputError(f'samples.index: FAISS has no index "{factory}".\n{CURE}') from None


def _index_width(width: int) -> int:
    return min(width, MAX_WIDTH)


def empty_index(factory: str, num_nodes: int, width: int, gpu: bool = False) -> faiss.Index:
    width = _index_width(width)
    if factory == "auto":
        # Four bits for each pair of dimensions is FAISS's fastest scan; rescoring makes up for it.
        # A graph over the cells finds a node's own without a product with each, which is N^1.5.
        cells, even = 2 * math.isqrt(num_nodes), width + width % 2
        factory = f"{f'Pad{even},' if width % 2 else ''}IVF{cells}_HNSW32,PQ{even // 2}x4fsr"
        factory = f"IVF{cells},SQ8" if gpu else factory  # that scan has no GPU form
    try:
        return faiss.index_factory(width, factory, faiss.METRIC_INNER_PRODUCT)
    except RuntimeError:
        raise InputError(
            f'samples.index: FAISS cannot make "{factory}" for vectors of width {width}.\n{CURE}'
        ) from None


def write_index(keys: Keys, factory: str, folder: Folder, gpu: bool) -> None:
    """Store the index in parts by node range, so that only one is ever in memory."""
    if folder.exists(PARTS):
        return
    num_nodes, width = keys.shape
    index = empty_index(factory, num_nodes, width, gpu)
    cells = faiss.try_extract_index_ivf(index)
    if cells:
        cells.cp.min_points_per_centroid = 1  # FAISS would print its advice to standard error
    count = min(num_nodes, max(ROWS_PER_CELL * (cells.nlist if cells else 0), 2**15))
    training = keys[np.sort(np.random.default_rng(0).choice(num_nodes, count, replace=False))]
    projection = _projection(training) if width > MAX_WIDTH else None
    if projection is not None:
        folder.save("projection", projection)
    parts = ranges(range(num_nodes), max(PART_BYTES // _row_bytes(index), 1))
    placed = to_gpus(index, gpu)
    try:
        placed.train(_project(training, projection))
    except RuntimeError as error:
        reason = str(error).rpartition("failed: ")[2].strip()
        raise InputError(
            f'samples.index: "{factory}" cannot be trained on {count:,} nodes ({reason}).\n'
            "Use auto, or a smaller index."
        ) from None
    del training
    if cells and placed is index:
        _relink(faiss.downcast_index(cells.quantizer))
    with track("indexing", num_nodes, "nodes") as advance:
        for part in parts:
            placed.reset()
            for block in chunks(part, _index_width(width)):
                placed.add(_project(keys[block], projection))
                advance(len(block))
            with folder.writing(f"index-{part.start}.faiss") as path, path.open("wb") as file:
                whole = index if placed is index else faiss.index_gpu_to_cpu(placed)
                file.write(faiss.serialize_index(whole).data)  # so that a full disk is an OSError
    starts = [part.start for part in parts]
    folder.write_json(PARTS, {"starts": starts} | _effort(index, num_nodes))


def _relink(centres: faiss.Index) -> None:
    """Build a graph over the cells again on one thread, so that it is the same each time."""
    if isinstance(centres, faiss.IndexHNSW):
        vectors, threads = centres.reconstruct_n(), faiss.omp_get_max_threads()
        centres.reset()
        faiss.omp_set_num_threads(1)
        centres.add(vectors)
        faiss.omp_set_num_threads(threads)


def _row_bytes(index: faiss.Index) -> int:
    try:
        return index.sa_code_size() + 8
    except RuntimeError:  # a graph index, whose links take about as much as this
        return 4 * index.d + 256


def _effort(index: faiss.Index, num_nodes: int) -> dict[str, Any]:
    """Return the name of the setting that raises a search's effort, and its cap."""
    if cells := faiss.try_extract_index_ivf(index):
        affordable = max(MAX_SCANNED * cells.nlist // num_nodes, 1)
        return {"knob": "nprobe", "max_probes": min(cells.nlist, affordable, MAX_RESULTS)}
    try:
        faiss.ParameterSpace().set_index_parameter(index, "efSearch", 16)
    except RuntimeError:
        return {"knob": "", "max_probes": 1}  # a flat index has nothing to tune
    return {"knob": "efSearch", "max_probes": MAX_SCANNED // 64}


def as_matrix(x: Features) -> ndarray | sparse.csr_array:
    if isinstance(x, ndarray):
        return x
    return sparse.csr_array((x.values, x.indices, x.ptr), shape=x.shape)


def _project(x: Features, projection: ndarray | None) -> ndarray:
    return dense(x) if projection is None else as_matrix(x) @ projection


def main_directions(x: Features, random: np.random.Generator) -> ndarray:
    """Return a [width, MAX_WIDTH] basis that keeps most of the rows' inner products."""
    matrix = as_matrix(x)
    basis = random.standard_normal((x.shape[1], MAX_WIDTH), np.float32)
    for _ in range(3):
        basis = np.linalg.qr(matrix.T @ (matrix @ basis))[0]
    return basis


def _projection(x: Features) -> ndarray:
    basis = main_directions(x, random := np.random.default_rng(0))
    # A rotation spreads the variance evenly over the quantizer's pairs of dimensions.
    return basis @ np.linalg.qr(random.standard_normal((MAX_WIDTH, MAX_WIDTH), np.float32))[0]


@lru_cache(maxsize=1)
def read_part(path: str, written: int, gpu: bool) -> tuple[faiss.Index, bool]:
    """Return the part, and whether it is on a GPU."""
    index = faiss.read_index(path, 0 if gpu else faiss.IO_FLAG_MMAP_IFC)
    placed = to_gpus(index, gpu)
    return placed, placed is not index


class Index:
    """The index that `write_index` stored."""

    def __init__(self, folder: Folder, gpu: bool = False) -> None:
        facts, self.folder, self.gpu = folder.read_json(PARTS), folder, gpu
        self.starts, self.knob, self.max_probes = (
            facts["starts"],
            facts["knob"],
            facts["max_probes"],
        )
        self.projection = folder.array("projection") if folder.exists("projection.npy") else None

    def candidates(self, queries: ndarray, probes: int, count: int) -> ndarray:
        queries, gpu = _project(queries, self.projection), self.gpu and count <= MAX_RESULTS

        def search(start: int) -> tuple[ndarray, ndarray, int]:
            path = self.folder.local(f"index-{start}.faiss")
            index, moved = read_part(os.fspath(path), path.stat().st_mtime_ns, gpu)
            if self.knob:
                space = faiss.GpuParameterSpace() if moved else faiss.ParameterSpace()
                space.set_index_parameter(index, self.knob, probes)
            return *index.search(queries, count), start

        return _merged(map(search, self.starts), len(queries), count)
