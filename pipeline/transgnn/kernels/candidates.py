"""The targets that are worth a score: a source's own earlier ones, and the lately popular."""

import numpy as np
from numpy import ndarray

from transgnn.graph.events import EDGE_ROWS
from transgnn.kernels.bisect import first_from
from transgnn.storage.folder import Folder

LAST_EVENTS = 4096  # of a source
RECENT, RECENT_GAIN = 0.1, 3  # a share of the training period, and what an event then counts more
OWN_SHARE = 0.8  # at most, of the candidates


def candidates(store: Folder, span: float, sources: ndarray, time: float, count: int) -> ndarray:
    """Return [sources, count] from the events before `time`; -1 pads."""
    ptr, others, times, rows = (
        store.array(f"event_{x}") for x in ("ptr", "others", "times", "rows")
    )
    ends, when = ((store / EDGE_ROWS).array(name) for name in ("ends", "times"))

    def best(targets: ndarray, ages: ndarray, most: int, least: float) -> ndarray:
        distinct, which = np.unique(targets, return_inverse=True)
        weights = np.bincount(which, least + RECENT_GAIN * np.exp2(-ages / (RECENT * span)))
        return distinct[np.argsort(-weights, kind="stable")[:most]]

    earlier = (when < time) & (ends[:, 1] >= 0)
    popular = best(ends[earlier, 1], time - when[earlier], 2 * count, 0)
    stops = first_from(times, ptr[sources], ptr[sources + 1], np.full(len(sources), time))
    found = np.full((len(sources), count), -1, np.int32)
    for row, source, stop in zip(found, sources, stops, strict=True):
        past = slice(max(ptr[source], stop - LAST_EVENTS), stop)
        sent = rows[past] >= 0
        own = best(others[past][sent], time - times[past][sent], int(OWN_SHARE * count), 1)
        chosen = np.append(own, popular[~np.isin(popular, own) & (popular != source)])[:count]
        row[: len(chosen)] = chosen
    return found
