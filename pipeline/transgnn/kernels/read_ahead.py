"""Ask the kernel for the pages of a batch of mapped rows together.

A map that is not in memory otherwise waits for the disk once for each row, and each time reads
many pages around it for nothing.
"""

import mmap
import sys
from typing import Any

import numpy as np
from numba import types
from numpy import ndarray

from transgnn.execution.threads import kernel

MIN_BYTES = 2**26  # a smaller array is soon in memory as a whole
PROBES = 32  # if this many rows across a batch are in memory, so are nearly all
PAGE, WILL_NEED = mmap.PAGESIZE, mmap.MADV_WILLNEED
MAX_PAGES = 32  # in one request, since Linux cuts longer ones short

_WORD = types.uintp
_madvise: Any = types.ExternalFunction("madvise", types.intc(_WORD, _WORD, types.intc))
_mincore: Any = types.ExternalFunction("mincore", types.intc(_WORD, _WORD, _WORD))


def read_ahead(array: ndarray, starts: ndarray, stops: ndarray | None = None) -> None:
    """Start to read the rows `starts` of a contiguous array, or those from there to `stops`."""
    if array.nbytes < MIN_BYTES or not starts.size or sys.platform != "linux":
        return
    address, size = array.ctypes.data, array.nbytes // len(array)
    starts = starts.reshape(-1)
    probed = starts[:: max(len(starts) // PROBES, 1)].astype(np.int64).clip(0, len(array) - 1)
    if in_memory(address + probed * size):
        return
    starts = starts.astype(np.int64).clip(0)
    stops = starts + 1 if stops is None else stops
    order = starts.argsort()
    _request(address + starts[order] * size, address + stops[order] * size)


@kernel
def in_memory(addresses: ndarray) -> bool:
    found = np.ones(1, np.uint8)
    for address in addresses:
        _mincore(address // PAGE * PAGE, 1, found.ctypes.data)
        if not found[0] & 1:
            return False
    return True


@kernel
def _request(starts: ndarray, stops: ndarray) -> None:
    """Join spans that touch, which must be sorted, into few requests."""
    first = last = starts[0] // PAGE
    for at in range(len(starts) + 1):
        if at == len(starts) or starts[at] // PAGE > last:
            for page in range(first, last, MAX_PAGES):
                _madvise(page * PAGE, min(last - page, MAX_PAGES) * PAGE, WILL_NEED)
            if at == len(starts):
                return
            first = starts[at] // PAGE
        last = max(last, -(-stops[at] // PAGE))
