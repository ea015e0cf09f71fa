"""A graph together with what preprocessing made for it.

| Artifact | Arrays |
|---|---|
| structural | `features`, float32 [nodes, width], after the graph's own, if it has any |
| known | `labels`, as the store's, but only those that may be read; the `nodes` that have one |
| samples | `samples`, int32 [nodes, k], best first and -1 where short; `scores`, float32 |
| samples, with `samples.near` | `samples` alone, near nodes first; the part `search` is the above |
| hops | `hops`, uint8 [nodes, k]; `exact`, uint16 [nodes], how many of a row are not just bounds |
| landmarks | `to`, `from`, uint8 [nodes, landmarks]: hops to and from each; 255 if far |
| similarity | `similarity`, float32 [edges]: the cosine of an edge's ends |
| each of `registry.ENCODINGS` | `values`, float32 [nodes, width] |
| histories | see `preprocess/histories.py` |

With events, the samples, hops and encodings hold a row for each node in each snapshot, the latest
snapshot first, and then empty rows for the time before any.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from transgnn.graph.features import Features
from transgnn.graph.store import Graph
from transgnn.storage.artifact import Artifact
from transgnn.storage.spread import spread


@dataclass(frozen=True)
class Prepared:
    graph: Graph
    parts: dict[str, Artifact]

    def array(self, kind: str, name: str | None = None) -> np.ndarray:
        folder, name = self.parts[kind].folder, name or kind
        return spread(folder, name) if self.graph.is_by_rows else folder.array(name)

    @property
    def by_rows(self) -> "Prepared":
        return Prepared(self.graph.by_rows, self.parts)

    @property
    def features(self) -> Features:
        if "structural" in self.parts:
            return self.array("structural", "features")
        if self.graph.facts.events and not self.graph.facts.num_features:
            return np.zeros((self.graph.num_nodes, 1), np.float32)  # a node is then its history
        return self.graph.features

    def identity(self, kinds: Iterable[str]) -> dict[str, str]:
        """Return the fingerprints of the graph and of `kinds`, for a result that reads them."""
        return self.graph.facts.digests | {kind: self.parts[kind].fingerprint for kind in kinds}
