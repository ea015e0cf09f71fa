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
    ptr, *lists = (store.array(f"event_{x}") for x in ("ptr", "others", "times", "rows"))
    popular = popular_targets(store, span, time, 2 * count)
    stops = first_from(lists[1], ptr[sources], ptr[sources + 1], np.full(len(sources), time))
    found = np.full((len(sources), count), -1, np.int32)
    for row, source, stop in zip(found, sources, stops, strict=True):
        others, times, rows = (x[ptr[source] : stop] for x in lists)
        chosen = own_candidates(others, times, rows, span, time, popular[popular != source], count)
        row[: len(chosen)] = chosen
    return found


def popular_targets(store: Folder, span: float, time: float, count: int) -> ndarray:
    ends, when = ((store / EDGE_ROWS).array(name) for name in ("ends", "times"))
    earlier = (when < time) & (ends[:, 1] >= 0)
    return _best(ends[earlier, 1], time - when[earlier], span, count, 0)


def own_candidates(
    others: ndarray,
    times: ndarray,
    rows: ndarray,
    span: float,
    time: float,
    popular: ndarray,
    count: int,
) -> ndarray:
    """Take one source's events before `time`."""
    sent = np.flatnonzero(rows[-LAST_EVENTS:] >= 0) + max(len(rows) - LAST_EVENTS, 0)
    own = _best(others[sent], time - times[sent], span, int(OWN_SHARE * count), 1)
    return np.append(own, popular[~np.isin(popular, own)])[:count]


def _best(targets: ndarray, ages: ndarray, span: float, most: int, least: float) -> ndarray:
    distinct, which = np.unique(targets, return_inverse=True)
    weights = np.bincount(which, least + RECENT_GAIN * np.exp2(-ages / (RECENT * span)))
    return distinct[np.argsort(-weights, kind="stable")[:most]]
