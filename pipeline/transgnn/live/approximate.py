"""An inverted FAISS index of one node type's embeddings, with the effort that its recall needs."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray

from transgnn.execution.faiss_build import require_one_faiss
from transgnn.execution.shards import ranges
from transgnn.storage.artifact import Artifact, Facts
from transgnn.storage.folder import Folder

MIN_NODES = 100_000
FILE = "index.faiss"
RECALL, MEASURED_K, QUERIES = 0.97, 10, 256
SPARE = 3  # candidates for each result, which are then scored exactly
AT_ONCE = 2**16


def make_approximate(
    vectors: Callable[[ndarray], ndarray], span: range, asking: range, folder: Folder
) -> Facts:
    """Its recall is measured on queries by the nodes `asking`."""
    require_one_faiss()
    import faiss

    random, cells = np.random.default_rng(0), 2 ** round(np.log2(2 * len(span) ** 0.5))
    some = vectors(span.start + np.sort(random.permutation(len(span))[: 40 * cells]))
    index: Any = faiss.index_factory(some.shape[1], f"IVF{cells},SQ8", faiss.METRIC_INNER_PRODUCT)
    index.cp.niter, index.cp.min_points_per_centroid = 8, 1
    index.train(some)
    queries = vectors(asking.start + np.sort(random.permutation(len(asking))[:QUERIES]))
    best = np.empty((len(queries), 0), np.float32)
    for part in ranges(span, AT_ONCE):
        index.add(x := vectors(np.arange(part.start, part.stop)))
        best = -np.partition(-np.hstack([best, queries @ x.T]), MEASURED_K)[:, : MEASURED_K + 1]
    least, recall, probes = best.min(1, keepdims=True) - 1e-6, 0.0, 1
    while recall < RECALL and probes < cells:
        index.nprobe = probes = max(probes + 1, round(probes * 1.4))
        found = index.search(queries, SPARE * (MEASURED_K + 1))[1]
        scores = np.einsum(
            "qkw,qw->qk",
            vectors(span.start + found.clip(0).ravel()).reshape(*found.shape, -1),
            queries,
        )
        hits = ((scores >= least) & (found >= 0)).sum(1).clip(max=MEASURED_K + 1)
        recall = float((hits.mean() - 1) / MEASURED_K)  # the best may be the query itself
    with folder.writing(FILE) as path:
        faiss.write_index(index, os.fspath(path))
    return {"probes": probes, "cells": cells, "recall": recall}


class Approximate:
    def __init__(self, made: Artifact, span: range) -> None:
        import faiss

        self.span, self.facts = span, made.facts
        self._index = faiss.read_index(os.fspath(made.folder.local(FILE)), faiss.IO_FLAG_MMAP_IFC)
        self._parameters: Any = faiss.SearchParametersIVF

    def candidates(self, queries: ndarray, k: int) -> ndarray:
        """Return [queries, some]; -1 pads."""
        probes = round(self.facts["probes"] * max(k / (MEASURED_K + 1), 1) ** 0.5)
        found = self._index.search(queries, SPARE * k, params=self._parameters(nprobe=probes))[1]
        return np.where(found < 0, -1, self.span.start + found)
