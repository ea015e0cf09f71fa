"""Sort more records than memory holds: sorted runs on disk, merged a range of keys at a time."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from transgnn.execution.ahead import ahead

STRIDE = 1024  # every such key of a run helps to choose the ranges


def sorted_records(chunks: Iterable[np.ndarray], size: int, path: Path) -> Iterator[np.ndarray]:
    """Yield the records by all their fields, about `size` at a time and never parting a `key`."""
    runs, samples, start = [], [], 0
    with path.open("wb") as file:
        for run in map(_sorted, ahead(_runs(chunks, size))):
            file.write(run.data)
            runs.append(slice(start, start := start + len(run)))
            samples.append(run["key"][::STRIDE].copy())
            dtype = run.dtype
    if not runs:
        return
    step = max(size // STRIDE, 1)
    bounds = np.unique(np.sort(np.concatenate(samples))[step::step])
    cuts = []
    for span in runs:
        keys = np.memmap(path, dtype, "r")[span]["key"]
        cuts.append([span.start, *(span.start + bisect_left(keys, x) for x in bounds), span.stop])
    for at in range(len(bounds) + 1):
        parts = [
            np.fromfile(path, dtype, cut[at + 1] - cut[at], offset=cut[at] * dtype.itemsize)
            for cut in cuts
        ]
        if sum(map(len, parts)):
            yield _sorted(parts)
    path.unlink()


def _runs(chunks: Iterable[np.ndarray], size: int) -> Iterator[list[np.ndarray]]:
    held = []
    for chunk in filter(len, chunks):
        held.append(chunk)
        if sum(map(len, held)) >= size:
            yield held
            held = []
    if held:
        yield held


def _sorted(parts: list[np.ndarray]) -> np.ndarray:
    """Empty `parts`, so that their memory is free while the result is used."""
    # As bytes, since NumPy copies records field by field.
    records = np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)
    parts.clear()
    fields = records.dtype.names or ()
    if len(fields) > 1:
        return records[np.lexsort([records[name] for name in reversed(fields)])]
    records.view(np.int64).sort()
    return records
