"""Find the weights under which a softmax over candidates makes the held-out edges likeliest.

Unlike a ranking's score, that is smooth and uses every edge, so few edges settle it.
"""

from collections.abc import Container
from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray
from scipy import optimize

from transgnn.baselines.edges.scorers import Weights

NEAR, FAR = 0.2, 10  # how far a weight is expected to lie from a given start, or else from 0


@dataclass(frozen=True)
class Candidates:
    names: list[str]
    scores: ndarray  # [methods, sources, candidates]
    present: ndarray  # [sources, candidates]
    hits: ndarray  # likewise: what each counts if it is held out, and else 0

    def __getitem__(self, rows: ndarray) -> "Candidates":
        parts = {"present": self.present[rows], "hits": self.hits[rows]}
        return replace(self, scores=self.scores[:, rows], **parts)

    def total(self, weights: Weights) -> ndarray:
        vector = np.array([weights.get(name, 0) for name in self.names], np.float32)
        return np.where(self.present, np.tensordot(vector, self.scores, 1), -np.inf)

    def gains(self, weights: Weights, k: int) -> ndarray:
        """Return each source's discounted gain from its best k."""
        hits = np.take_along_axis(self.hits, np.argsort(-self.total(weights))[:, :k], 1)
        return hits @ (1 / np.log2(2 + np.arange(hits.shape[1])))

    def spreads(self) -> ndarray:
        return np.array([x.std(where=self.present) or 1 for x in self.scores], np.float64)

    def shares(self, weights: Weights) -> dict[str, float]:
        """Return how much of the sum's variation each method gives."""
        sizes = self.spreads() * [weights.get(name, 0) for name in self.names]
        shares = zip(self.names, (sizes / (sizes.sum() or 1)).round(3).tolist(), strict=True)
        return {name: share for name, share in shares if share}

    def weigh(self, allowed: Container[str], start: Weights | None = None) -> Weights:
        some = self[np.flatnonzero(self.hits.any(1))]
        if not len(some.hits):
            return start or {}
        spreads, counts = some.spreads(), some.hits.sum(1, keepdims=True)
        centre = spreads * [(start or {}).get(name, 0) for name in self.names]
        firmness = (NEAR if start else FAR) ** -2

        def misfit(point: ndarray) -> tuple[float, ndarray]:
            total = some.total(dict(zip(self.names, point / spreads, strict=True)))
            total -= total.max(1, keepdims=True)
            sums = (chances := np.exp(total)).sum(1, keepdims=True)
            value = (counts * np.log(sums)).sum(dtype=float)
            value -= total[some.hits > 0] @ some.hits[some.hits > 0].astype(float)
            slopes = np.tensordot(some.scores, chances * (counts / sums) - some.hits, 2) / spreads
            away = point - centre
            return value + firmness * away @ away / 2, slopes + firmness * away

        bounds = [(0, None if name in allowed else 0) for name in self.names]
        options = {"maxfun": 50, "ftol": 1e-6}
        found = optimize.minimize(misfit, centre, jac=True, bounds=bounds, options=options).x
        return {name: float(x) for name, x in zip(self.names, found / spreads, strict=True) if x}
