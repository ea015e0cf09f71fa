"""Keep the rows that are asked for again and again, such as those of a graph's hubs."""

import math
import threading
from collections.abc import Callable

import numpy as np
from numpy import ndarray

SHARE, MOST_BYTES = 32, 2**26  # it holds one row in so many, and at most this
MOST_VOTES = 8  # so that a row which is no longer wanted soon gives way


class Hubs:
    """Each row has one slot. A hit is a vote for the slot's row, and a miss a vote against."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype) -> None:
        size = math.prod(shape[1:]) * dtype.itemsize + 9
        slots = max(min(shape[0] // SHARE, MOST_BYTES // size), 1)
        self.held, self.votes = np.zeros(slots, np.int64), np.zeros(slots, np.int8)
        self.rows = np.empty((slots, *shape[1:]), dtype)
        self.hits = self.asked = 0
        self._lock = threading.Lock()

    def through(self, wanted: ndarray, fetch: Callable[[ndarray], ndarray]) -> ndarray:
        """Return the distinct rows `wanted`, and `fetch` those that are not here."""
        slots = wanted % len(self.held)
        found = np.empty((len(wanted), *self.rows.shape[1:]), self.rows.dtype)
        with self._lock:
            is_hit = (self.held[slots] == wanted) & (self.votes[slots] > 0)
            found[is_hit] = self.rows[slots[is_hit]]
            self.votes[slots[is_hit]] = (self.votes[slots[is_hit]] + 2).clip(max=MOST_VOTES)
        missed = np.flatnonzero(~is_hit)
        found[missed] = fetch(wanted[missed])
        with self._lock:
            self.hits, self.asked = self.hits + len(wanted) - len(missed), self.asked + len(wanted)
            rivals = np.full(len(self.held), -1)
            rivals[slots[missed]] = missed
            contested = np.flatnonzero(rivals >= 0)
            self.votes[contested] -= 1
            won = contested[self.votes[contested] <= 0]
            self.held[won], self.rows[won] = wanted[rivals[won]], found[rivals[won]]
            self.votes[won] = 1
        return found
