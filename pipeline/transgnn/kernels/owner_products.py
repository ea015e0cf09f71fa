"""`table_products` for spread keys. The queries go to the keys' owners, which send back scores.

A candidate then costs about ten bytes on the network, however wide its row is.
"""

from functools import partial

import numpy as np
from numpy import ndarray

from transgnn.kernels.rescore import products
from transgnn.storage import owners
from transgnn.storage.kept import kept
from transgnn.storage.parts import Part
from transgnn.storage.spread import Spread


def owner_products(queries: ndarray, keys: Spread, candidates: ndarray, unit: bool) -> ndarray:
    flat, requests, places = candidates.reshape(-1), {}, {}
    which = keys.starts.searchsorted(flat, "right")  # the part plus 1, and 0 for no candidate
    order = which.astype(np.min_scalar_type(len(keys.parts))).argsort(kind="stable")
    cuts = np.bincount(which, minlength=len(keys.starts)).cumsum()
    for at in np.flatnonzero(np.diff(cuts)).tolist():
        places[at] = order[cuts[at] : cuts[at + 1]]
        asking = (places[at] // candidates.shape[1]).astype(np.min_scalar_type(len(queries)))
        rows = (flat[places[at]] - keys.starts[at]).astype(np.int32)
        requests[at] = keys.parts[at], asking, rows
    scores = np.full(len(flat), -np.inf, np.float32)
    for at, found in owners.ask(partial(_scores, queries, unit), requests).items():
        scores[places[at]] = found
    return scores.reshape(candidates.shape)


def _scores(queries: ndarray, unit: bool, request: tuple[Part, ndarray, ndarray]) -> ndarray:
    part, asking, rows = request
    return products(queries, kept(part), asking.searchsorted(range(len(queries) + 1)), rows, unit)
