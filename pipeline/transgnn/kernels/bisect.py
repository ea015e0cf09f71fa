"""Binary searches within many short, sorted stretches of one array, without torch."""

import numpy as np
from numpy import ndarray

from transgnn.execution.threads import in_parallel, kernel
from transgnn.kernels.prefetch import prefetch

AHEAD = 8


def first_from(values: ndarray, starts: ndarray, stops: ndarray, bounds: ndarray) -> ndarray:
    """Return the first place in each stretch whose value is not below its bound, or its stop."""
    places = np.empty(len(starts), np.int64)
    in_parallel(_search, len(starts), 200 * len(starts), (values, starts, stops, bounds), [places])
    return places


@kernel
def bisect(values: ndarray, at: int, size: int, bound: float) -> int:
    """No branch depends on the data, so none is mispredicted."""
    while size > 1:
        half = size >> 1
        at += half * (values[at + half - 1] < bound)
        size -= half
    return at + (size > 0 and values[at] < bound)


@kernel
def _search(
    start: int,
    stop: int,
    values: ndarray,
    starts: ndarray,
    stops: ndarray,
    bounds: ndarray,
    places: ndarray,
) -> None:
    for t in range(start, stop):
        if t + AHEAD < stop:
            prefetch(values, (starts[t + AHEAD] + stops[t + AHEAD]) >> 1)
        places[t] = bisect(values, starts[t], stops[t] - starts[t], bounds[t])
