"""Sort more records than memory holds: tasks write sorted runs, and others merge their ranges.

Records are ordered by all their fields, of which the first is an int64 `key`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from transgnn.ingest.workers import write_scratch
from transgnn.storage.folder import Folder
from transgnn.storage.parts import as_bytes

STRIDE = 1024  # every such key of a run helps to choose the ranges, and to find them
# What a task sorts: a share of all records, within bounds.
FEWEST_SORTED, MOST_BYTES, USUAL_TASKS = 2**16, 2**26, 32


@dataclass(frozen=True)
class Run:
    folder: Folder
    name: str
    dtype: np.dtype
    count: int
    stride: int
    sample: np.ndarray

    @staticmethod
    def write(folder: Folder, name: str, records: np.ndarray) -> "Run":
        records = _sorted(records, wholly=False)
        write_scratch(folder, name, as_bytes(records))
        return Run(
            folder, name, records.dtype, len(records), STRIDE, records["key"][::STRIDE].copy()
        )

    def read(self, low: int, high: int) -> np.ndarray:
        """Return the bytes of the records with a key from `low` up to `high`."""
        first, last = self.sample.searchsorted([low, high]).tolist()
        if not last:
            return np.empty(0, np.uint8)
        start, stop = max(first - 1, 0) * self.stride, min(last * self.stride, self.count)
        size = self.dtype.itemsize
        records = np.frombuffer(
            self.folder.read_bytes(self.name, start * size, stop * size), self.dtype
        )
        return records[slice(*records["key"].searchsorted([low, high]))].view(np.uint8)


def records_per_task(count: int, size: int) -> int:
    """Return how many of `count` records, of `size` bytes each, make one task."""
    return min(max(count // USUAL_TASKS, FEWEST_SORTED), MOST_BYTES // size)


def key_cuts(runs: Sequence[Run], size: int) -> np.ndarray:
    """Return keys with about `size` records from one to the next."""
    sample = np.sort(np.concatenate([np.empty(0, np.int64), *(run.sample for run in runs)]))
    step = max(size // STRIDE, 1)
    return np.unique(sample[step::step])


def sorted_records(runs: Sequence[Run], cuts: Sequence[int]) -> Iterator[np.ndarray]:
    """Yield the records from each cut to the next, where there are any."""
    for low, high in pairwise(cuts) if runs else ():
        # As bytes, since NumPy copies records field by field.
        if len(records := np.concatenate([run.read(low, high) for run in runs])):
            yield _sorted(records.view(runs[0].dtype), wholly=True)


def _sorted(records: np.ndarray, wholly: bool) -> np.ndarray:
    """It may change `records`. Unless `wholly`, those with equal keys are in any order."""
    fields = records.dtype.names or ()
    if len(fields) == 1:
        records.view(np.int64).sort()
        return records
    raw = records.view(f"V{records.dtype.itemsize}").take(records["key"].argsort())
    records = raw.view(records.dtype)
    if wholly and (same := records["key"][1:] == records["key"][:-1]).any():
        tied = np.flatnonzero(np.append(same, False) | np.append(False, same))
        raw[tied] = raw[tied[np.lexsort([records[name][tied] for name in reversed(fields)])]]
    return records
