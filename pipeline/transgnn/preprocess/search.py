"""One way to search: where the candidates come from, and how many there are."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy import ndarray

from transgnn.preprocess.cells import Cells
from transgnn.preprocess.index import Index, exact_candidates
from transgnn.preprocess.space import Space


@dataclass(frozen=True)
class Search:
    method: Literal["exact", "gpu", "index", "cells"]
    candidates: int  # rescored exactly; one of them may be the node itself
    probes: int = 0  # cells that the index visits, or the length of HNSW's queue
    nearby: int = 0  # further candidates, from around the node in the graph
    recall: float = 1.0
    faiss_gpu: bool = False
    path: dict[str, str] = field(default_factory=dict)  # of the method "gpu"

    def __call__(self, space: Space, nodes: ndarray, queries: ndarray) -> tuple[ndarray, ndarray]:
        found = self.found(space, queries)
        if self.nearby:
            found = np.hstack([found, space.nearby(nodes, self.nearby)])
        return space.best(nodes, queries, found)

    def found(self, space: Space, queries: ndarray) -> ndarray:
        if self.method == "cells":
            found = Cells(space.folder).candidates(queries, self.probes, self.candidates)
        elif self.method == "index":
            index = Index(space.folder, self.faiss_gpu)
            found = index.candidates(queries, self.probes, self.candidates)
        elif self.method == "gpu":
            from transgnn.preprocess.gpu_search import gpu_candidates

            found = gpu_candidates(space, queries, self.candidates)
        else:
            found = exact_candidates(space.keys, queries, self.candidates, self.faiss_gpu)
        # A missing result, -1, then lies just before the span, and so is dropped.
        return found + space.span.start
