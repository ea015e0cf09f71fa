"""Choose the directions in which an index keeps the keys: as few as rank them rightly."""

import faiss
import numpy as np
from numpy import ndarray

from transgnn.graph.features import Features, dense
from transgnn.kernels.tiles import projected
from transgnn.preprocess import index
from transgnn.preprocess.recall import Truth, recall_by_row
from transgnn.preprocess.space import Space

WIDTHS = (4, 8, 12, 16, 20, 24, 32, 48, 64, 96, 128, 192)
TRIAL_QUERIES, TRIAL_KEYS = 256, 2**13
LOSS = 1 / 4  # of the misses that the recall allows, the share that the projection may cause


def project(x: Features, basis: ndarray) -> ndarray:
    return projected(x, basis) if isinstance(x, ndarray) else index.as_matrix(x) @ basis


def choose_basis(space: Space, sample: Features, truth: Truth) -> ndarray:
    """Return [the keys' width, an even width]. Its bits depend on BLAS's threads."""
    matrix, width, random = index.as_matrix(sample), sample.shape[1], np.random.default_rng(0)
    main = index.main_directions(sample, random) if width > index.MAX_WIDTH else np.eye(width)
    within = matrix @ main.astype(np.float32)
    within /= max(abs(within).max(), 1e-30)
    main = (main @ np.linalg.eigh(within.T @ within)[1][:, ::-1]).astype(np.float32)
    main = main[:, : _least_width(space, main, truth)]
    # A rotation spreads the variance evenly over a quantizer's dimensions.
    even = main.shape[1] + main.shape[1] % 2
    rotation = np.linalg.qr(random.standard_normal((even, even), np.float32))[0]
    return main @ rotation[: main.shape[1]]


def _least_width(space: Space, directions: ndarray, truth: Truth) -> int:
    """Try each on the true best keys, their closest rivals, and some random ones."""
    some = slice(None, None, -(-len(truth.nodes) * space.settings.count // (16 * TRIAL_QUERIES)))
    nodes, queries, best = truth.nodes[some], truth.queries[some], truth.best[some]
    rows = np.union1d(best[best >= 0] - space.span.start, space.drawn(TRIAL_KEYS, seed=2))
    blocks = np.array_split(rows, -(-len(rows) // TRIAL_KEYS))
    keys = np.concatenate([project(space.keys[block], directions) for block in blocks])
    asked = dense(queries) @ directions
    count = min(first_candidates(space.settings.count), len(rows))
    for width in (width for width in WIDTHS if width < directions.shape[1]):
        found = faiss.knn(asked[:, :width], keys[:, :width], count, faiss.METRIC_INNER_PRODUCT)[1]
        scores = space.best(nodes, queries, rows[found] + space.span.start)[1]
        loss = 1 - recall_by_row(scores, truth.scores[some]).mean()
        if loss <= LOSS * (1 - space.settings.recall):
            return width
    return directions.shape[1]


def first_candidates(k: int) -> int:
    return k + k // 8 + 1
