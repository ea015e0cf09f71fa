"""Find candidates with FAISS: exactly, or in an index."""

import math
import os
from functools import lru_cache

import faiss
import numpy as np
from numpy import ndarray
from scipy import sparse

from transgnn.errors import InputError
from transgnn.graph.features import Features, dense
from transgnn.preprocess.space import chunks
from transgnn.storage.folder import Folder

MAX_WIDTH = 256  # wider keys are projected for the index; rescoring uses them whole
MAX_SCANNED = 2**16  # keys that one query may scan: the cap that keeps the search linear
ROWS_PER_CELL = 48  # to train the cells' centres
CURE = "Use auto, exact, or a factory string such as IVF4096,SQ8."


def exact_candidates(keys: Features, queries: ndarray, count: int) -> ndarray:
    """Return the `count` keys with the largest inner products, reading a block at a time."""
    heap = faiss.ResultHeap(len(queries), count, keep_max=True)
    for block in chunks(range(keys.shape[0]), keys.shape[1]):
        scores, found = faiss.knn(queries, dense(keys[block]), count, faiss.METRIC_INNER_PRODUCT)
        heap.add_result(scores, np.where(found >= 0, found + block[0], -1))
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


def empty_index(factory: str, num_nodes: int, width: int) -> faiss.Index:
    width = _index_width(width)
    if factory == "auto":
        # Four bits for each pair of dimensions is FAISS's fastest scan; rescoring makes up for it.
        cells, even = 2 * math.isqrt(num_nodes), width + width % 2
        factory = f"{f'Pad{even},' if width % 2 else ''}IVF{cells},PQ{even // 2}x4fsr"
    try:
        return faiss.index_factory(width, factory, faiss.METRIC_INNER_PRODUCT)
    except RuntimeError:
        raise InputError(
            f'samples.index: FAISS cannot make "{factory}" for vectors of width {width}.\n{CURE}'
        ) from None


def write_index(keys: Features, factory: str, folder: Folder) -> None:
    if folder.exists("index.faiss"):
        return
    num_nodes, width = keys.shape
    index = empty_index(factory, num_nodes, width)
    cells = faiss.try_extract_index_ivf(index)
    if cells:
        cells.cp.min_points_per_centroid = 1  # FAISS would print its advice to standard error
    count = min(num_nodes, max(ROWS_PER_CELL * (cells.nlist if cells else 0), 2**15))
    training = keys[np.sort(np.random.default_rng(0).choice(num_nodes, count, replace=False))]
    projection = _main_directions(training) if width > MAX_WIDTH else None
    if projection is not None:
        folder.save("projection", projection)
    try:
        index.train(_project(training, projection))
    except RuntimeError as error:
        reason = str(error).rpartition("failed: ")[2].strip()
        raise InputError(
            f'samples.index: "{factory}" cannot be trained on {count:,} nodes ({reason}).\n'
            "Use auto, or a smaller index."
        ) from None
    for block in chunks(range(num_nodes), _index_width(width)):
        index.add(_project(keys[block], projection))
    with folder.writing("index.faiss") as path, path.open("wb") as file:
        file.write(faiss.serialize_index(index).data)  # so that a full disk is an OSError


def _matrix(x: Features) -> ndarray | sparse.csr_array:
    if isinstance(x, ndarray):
        return x
    return sparse.csr_array((x.values, x.indices, x.ptr), shape=x.shape)


def _project(x: Features, projection: ndarray | None) -> ndarray:
    return dense(x) if projection is None else _matrix(x) @ projection


def _main_directions(x: Features) -> ndarray:
    """Return a [width, MAX_WIDTH] basis that keeps most of the rows' inner products."""
    matrix, random = _matrix(x), np.random.default_rng(0)
    basis = random.standard_normal((x.shape[1], MAX_WIDTH), np.float32)
    for _ in range(3):
        basis = np.linalg.qr(matrix.T @ (matrix @ basis))[0]
    # A rotation spreads the variance evenly over the quantizer's pairs of dimensions.
    return basis @ np.linalg.qr(random.standard_normal((MAX_WIDTH, MAX_WIDTH), np.float32))[0]


@lru_cache(maxsize=1)
def _read(path: str, written: int) -> faiss.Index:
    return faiss.read_index(path)


class Index:
    """The index that `write_index` stored."""

    def __init__(self, folder: Folder) -> None:
        path = folder.local("index.faiss")
        self.index = _read(os.fspath(path), path.stat().st_mtime_ns)
        self.projection = folder.array("projection") if folder.exists("projection.npy") else None
        self.knob, self.max_probes = "", 1
        if cells := faiss.try_extract_index_ivf(self.index):
            affordable = max(MAX_SCANNED * cells.nlist // self.index.ntotal, 1)
            self.knob, self.max_probes = "nprobe", min(cells.nlist, affordable)
        else:
            try:
                faiss.ParameterSpace().set_index_parameter(self.index, "efSearch", 16)
                self.knob, self.max_probes = "efSearch", MAX_SCANNED // 64
            except RuntimeError:
                pass  # a flat index has nothing to tune

    def candidates(self, queries: ndarray, probes: int, count: int) -> ndarray:
        if self.knob:
            faiss.ParameterSpace().set_index_parameter(self.index, self.knob, probes)
        return self.index.search(_project(queries, self.projection), count)[1]
