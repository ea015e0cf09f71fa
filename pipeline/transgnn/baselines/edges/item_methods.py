"""Recent popularity, ItemKNN and EASE (Steck 2019), each with the few settings that are tried."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy import ndarray
from scipy import linalg, sparse

from transgnn.baselines.edges.history import History
from transgnn.baselines.edges.scorers import POPULARITY, Chain

Settings = dict[str, Any]

HALF_LIVES = (0.3, 0.1, 0.03, 0.01, 0.003)  # as shares of the edges
TRENDS = {"trend": 0.04, "short_trend": 0.008}  # likewise
MIN_HALF_LIFE = 30  # edges
OLD = 0.02  # what remains of an edge's weight, however old it is
# The powers of the degrees that divide a path's weight: of the known item, the user and the new
# item. The first is the cosine.
POWERS = ((0.5, 0, 0.5), (0.5, 1, 0.5), (0.5, 0.5, 0.25), (1, 1, 0.25), (0.5, 0.5, 0))
PENALTIES = (1, 4, 16)  # times the mean of the Gram matrix's diagonal
WORK_PER_EDGE, MIN_SOLVED, MAX_SOLVED = 3e5, 1024, 6144  # the side of the matrix that is inverted


def popularity(history: History, half_life: float | None = None) -> Chain:
    counts = history.counts
    if half_life and len(history.latest):  # a model may be applied to edges without times
        recent = history.recent(half_life)[0]
        counts = recent + counts * np.float32(OLD * recent.sum() / counts.sum())
    return [np.log1p(counts / counts.mean())]


def trend(history: History, half_life: float) -> Chain:
    """How much more often an item is taken lately than it used to be."""
    recent = history.recent(half_life)[0]
    return [np.log((recent + 1) / (history.counts * (recent.sum() / history.counts.sum()) + 1))]


def item_knn(history: History, powers: list[float], half_life: float | None = None) -> Chain:
    """Every item with a user in common is a neighbour, so the similarities are never built."""
    x = history.x
    last = x if half_life is None else history.recent(half_life)[1] + OLD * x
    degrees = x.sum(0), x.sum(1), x.sum(0)
    own, user, new = (_diagonal(x.clip(1) ** -p) for x, p in zip(degrees, powers, strict=True))
    return [(own @ x.T).tocsr(), (user @ last @ new).astype(np.float32)]


def ease(history: History, penalty: float) -> Chain:
    """Solved over the users where they are few, and otherwise over the commonest items."""
    x = history.x[np.diff(history.x.indptr) > 0]
    most = int(np.clip(np.cbrt(WORK_PER_EDGE * x.nnz), MIN_SOLVED, MAX_SOLVED))
    if x.shape[0] <= min(most, np.count_nonzero(counts := x.sum(0))):
        inverse = _inverse(x @ x.T, penalty)
        by_item = x.T.tocsr()
        explained = [
            (rows := by_item[at : at + 4096]).multiply(rows @ inverse).sum(1)
            for at in range(0, x.shape[1], 4096)
        ]
        return [by_item, inverse, x @ _diagonal(1 / (1 - np.concatenate(explained)).clip(1e-6))]
    kept = np.argsort(-counts, kind="stable")[:most]
    chosen = sparse.eye_array(x.shape[1], dtype=np.float32, format="csr")[kept]
    inverse = _inverse((x := x @ chosen.T).T @ x, penalty)
    inverse /= -inverse.diagonal()
    return [chosen.T.tocsr(), inverse, chosen]


def _inverse(gram: sparse.csr_array, penalty: float) -> ndarray:
    dense = gram.toarray()
    np.fill_diagonal(dense, dense.diagonal() + penalty * dense.diagonal().mean())
    half = np.tril(linalg.lapack.spotri(linalg.cholesky(dense, True, True), lower=True)[0])
    return half + np.tril(half, -1).T


def _diagonal(values: ndarray) -> sparse.dia_array:
    return sparse.diags_array(values.astype(np.float32))


BASELINES: dict[str, Callable[..., Chain]] = {
    POPULARITY: popularity,
    "item_knn": item_knn,
    "ease": ease,
}
METHODS = BASELINES | dict.fromkeys(TRENDS, trend)  # those serve only in a blend


def fit_chains(history: History, settings: Mapping[str, Settings]) -> dict[str, Chain]:
    return {name: METHODS[name](history, **own) for name, own in settings.items()}


def choose_settings(history: History, score: Callable[[Chain], float]) -> dict[str, Settings]:
    """Return each method's best. Where `score` cannot tell, that is the first."""

    def best(name: str, tried: list[Settings]) -> Settings:
        return max(tried, key=lambda settings: score(METHODS[name](history, **settings)))

    lives = {max(share * len(history.latest), MIN_HALF_LIFE) for share in HALF_LIVES}
    ages = [{"half_life": x} for x in sorted(lives, reverse=True) if len(history.latest)]
    found = {POPULARITY: best(POPULARITY, [*ages[1:2], {}, *ages])}
    knn = best("item_knn", [{"powers": list(powers)} for powers in POWERS])
    found["item_knn"] = best("item_knn", [knn, *(knn | age for age in ages[:3])]) if ages else knn
    for name, share in TRENDS.items() if ages else ():
        found[name] = {"half_life": max(share * len(history.latest), MIN_HALF_LIFE)}
    return found | {"ease": best("ease", [{"penalty": penalty} for penalty in PENALTIES])}
