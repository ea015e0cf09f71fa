"""An array whose rows stay with their owners, and are asked for in batches."""

import math
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any, Literal

import numpy as np
from numpy import ndarray

from transgnn.storage import owners
from transgnn.storage.folder import Folder
from transgnn.storage.hubs import Hubs
from transgnn.storage.kept import kept
from transgnn.storage.parts import Part, parts_of

MIN_BYTES = 2**16  # a smaller array is copied whole


class Spread:
    """It has an array's `shape` and `dtype`, and takes a number, a slice or an array of rows."""

    def __init__(self, parts: tuple[Part, ...]) -> None:
        self.parts, self.dtype = parts, parts[0].dtype
        self.starts = np.cumsum([0, *(part.shape[0] for part in parts)])
        self.shape = (int(self.starts[-1]), *parts[0].shape[1:])
        self.ndim, self.size = len(self.shape), math.prod(self.shape)
        self.nbytes = self.size * self.dtype.itemsize
        self.hubs = Hubs(self.shape, self.dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, *_: Any, **__: Any) -> ndarray:
        raise TypeError("a spread array is read by rows, and `Folder.array` maps a whole one")

    def __getitem__(self, rows: Any) -> ndarray:
        if isinstance(rows, slice | range):
            span = range(len(self))[rows] if isinstance(rows, slice) else rows
            if span.step == 1:
                return self.spans(np.array([span.start]), np.array([span.start + len(span)]))
            rows = np.arange(span.start, span.stop, span.step)
        rows = np.asarray(rows, np.int64)
        distinct, places = np.unique(
            np.where(rows < 0, rows + len(self), rows), return_inverse=True
        )
        if len(distinct) and not 0 <= distinct[0] <= distinct[-1] < len(self):
            raise IndexError(f"rows beyond the {len(self)} of {self.parts[0].folder}")
        return self.hubs.through(distinct, self._fetch).take(places.reshape(rows.shape), 0)

    def spans(self, starts: ndarray, stops: ndarray) -> ndarray:
        """Return the rows from each start to its stop, end to end. The spans are in order."""
        requests = {}
        firsts = np.searchsorted(stops, self.starts[:-1], "right")
        lasts = np.searchsorted(starts, self.starts[1:])
        for at in np.flatnonzero(firsts < lasts).tolist():
            bounds = np.stack([side[firsts[at] : lasts[at]] for side in (starts, stops)])
            bounds = (bounds - self.starts[at]).clip(0, self.parts[at].shape[0])
            requests[at] = self.parts[at], bounds
        return self._joined(owners.ask(_spans, requests))

    def searchsorted(self, values: ndarray, side: Literal["left", "right"] = "left") -> ndarray:
        """As NumPy's, for a sorted array."""
        filled = np.flatnonzero(np.diff(self.starts))
        flat, firsts = np.reshape(values, -1), self[self.starts[filled]]
        which = filled[(firsts.searchsorted(flat, side) - 1).clip(0)]
        order = which.argsort(kind="stable")
        cuts = which[order].searchsorted(np.arange(len(self.starts)))
        requests = {
            at: (self.parts[at], flat[order[cuts[at] : cuts[at + 1]]], side)
            for at in np.flatnonzero(np.diff(cuts)).tolist()
        }
        found = self.starts[which]
        for at, places in owners.ask(_places, requests).items():
            found[order[cuts[at] : cuts[at + 1]]] += places
        return found.reshape(np.shape(values))

    @cached_property
    def flattened(self) -> "Spread":
        return Spread(tuple(replace(x, shape=(math.prod(x.shape),)) for x in self.parts))

    def _fetch(self, rows: ndarray) -> ndarray:
        cuts, requests = np.searchsorted(rows, self.starts), {}
        for at in np.flatnonzero(np.diff(cuts)).tolist():
            within = rows[cuts[at] : cuts[at + 1]] - self.starts[at]
            requests[at] = self.parts[at], within.astype(np.min_scalar_type(within[-1]))
        return self._joined(owners.ask(_rows, requests))

    def _joined(self, answers: dict[int, ndarray]) -> ndarray:
        none = np.empty((0, *self.shape[1:]), self.dtype)
        return np.concatenate([none, *(answers[at] for at in sorted(answers))])


def spread(folder: Folder, name: str) -> Any:
    """Return a `Spread` where the array has owners, and else its map."""
    if folder.is_remote and owners.current():
        parts = tuple(parts_of(folder, name))
        if sum(part.nbytes for part in parts) >= MIN_BYTES:
            return _opened(parts)
    return folder.array(name)


@lru_cache(maxsize=16)
def _opened(parts: tuple[Part, ...]) -> Spread:
    """A process keeps the hubs' rows from one task to the next."""
    return Spread(parts)


def are_spread(*arrays: object) -> bool:
    """Whether any of them is, so that a kernel cannot read them as they are."""
    return any(isinstance(array, Spread) for array in arrays)


def entries(array: ndarray | Spread, starts: ndarray, stops: ndarray) -> ndarray:
    """Return the rows from each start to its stop, end to end. Two spans are equal or apart."""
    lengths = stops - starts
    if isinstance(array, Spread):
        if (starts[1:] >= stops[:-1]).all():
            return array.spans(starts, stops)
        starts, lengths = starts[lengths > 0], lengths[lengths > 0]
        distinct, first, which = np.unique(starts, return_index=True, return_inverse=True)
        array = array.spans(distinct, distinct + lengths[first])
        starts = (lengths[first].cumsum() - lengths[first])[which]
    elif (
        len(starts) and array.size and array.flags.c_contiguous and (starts[1:] >= stops[:-1]).all()
    ):
        return _in_order(array, starts, stops)
    before = lengths.cumsum() - lengths
    return array.take(np.repeat(starts - before, lengths) + np.arange(lengths.sum()), 0)


def _in_order(array: ndarray, starts: ndarray, stops: ndarray) -> ndarray:
    """As strings of bytes, with the gaps between them as others, Arrow copies each span at once."""
    import pyarrow as pa

    offsets = np.column_stack([starts, stops]).astype(np.int64).reshape(-1) * array[:1].nbytes
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(array)]
    strings = pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)
    taken = strings.take(np.arange(0, len(offsets), 2)).buffers()[2]
    count = int((stops - starts).sum()) * array[:1].size
    return np.frombuffer(taken, array.dtype, count).reshape(-1, *array.shape[1:])


def _rows(request: tuple[Part, ndarray]) -> ndarray:
    return kept(request[0]).take(request[1], 0)


def _places(request: tuple[Part, ndarray, Any]) -> ndarray:
    return kept(request[0]).searchsorted(*request[1:])


def _spans(request: tuple[Part, ndarray]) -> ndarray:
    rows, (starts, stops) = kept(request[0]), request[1]
    if (starts[1:] == stops[:-1]).all():
        return rows[starts[0] : stops[-1]]
    return entries(rows, starts, stops)
