"""Mix the bits of a uint64, in NumPy or in a kernel."""

from typing import Any

import numpy as np

HALF, LOW = np.uint64(32), np.uint64(2**32 - 1)
FIRST, SECOND, THIRD = map(np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))


def scramble(value: Any, first: Any, second: Any) -> Any:
    value = (value ^ (value >> HALF)) * first
    value = (value ^ (value >> np.uint64(29))) * second
    return value ^ (value >> HALF)
