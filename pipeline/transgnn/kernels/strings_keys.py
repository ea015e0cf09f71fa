"""Look strings up by keys of a fixed size, in tables that are built once and then only mapped.

A key is a hash of 96 bits, so a look-up waits for memory once and no string has to travel. The
chance that any two of a billion strings share one is below 1 in 10^11. It is held as two uint64,
and the low half of the second is free for 1 + a number. A table is such rows, with 0 for none.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy import ndarray

from transgnn.kernels.scrambling import FIRST, HALF, LOW, SECOND, THIRD, scramble
from transgnn.kernels.strings import buffers, first_bytes, stays_plain, words

PER_KEY, PER_BYTE, PER_PASS, PER_LOOK_UP = 30, 5, 5000, 60  # nanoseconds of the plain forms


def keys_of(strings: pa.Array, group: int) -> ndarray:
    """Return [strings, 2]. Equal strings of different groups have different keys."""
    ends, data = buffers(strings)
    lengths = np.diff(ends)
    cost = PER_KEY * len(lengths) + PER_BYTE * len(data) + PER_PASS * int(lengths.max(initial=0))
    if len(data) >= 8 and not stays_plain(cost):
        from transgnn.kernels.strings_numba import make_keys

        return make_keys(ends, data, group)
    start = lengths.astype(np.uint64) | np.uint64(group + 1) << HALF
    one, other, left, text = start * FIRST, start * SECOND, np.arange(len(lengths)), words(data)
    for place in range(0, lengths.max(initial=0), 8):
        left = left[lengths[left] > place]
        word = first_bytes(text[ends[left] + place], lengths[left] - place)
        one[left] = scramble(one[left] ^ word, SECOND, THIRD)
        other[left] = scramble(other[left] + word, THIRD, FIRST)
    return np.stack([one, other & ~LOW], axis=1)


def table_for(keys: ndarray, count: int) -> ndarray:
    """Return which of `count` tables holds each key."""
    return ((keys[:, 0] >> HALF) * np.uint64(count) >> HALF).astype(np.uint16)


def by_table(keys: ndarray, count: int) -> tuple[ndarray, ndarray]:
    """Return the order that groups the keys by table, and where each group starts and stops."""
    tables = table_for(keys, count)
    return tables.argsort(kind="stable"), np.append(
        0, np.bincount(tables, minlength=count).cumsum()
    )


def build(keys: ndarray, homes: int) -> ndarray:
    """Return a table with each key at its home, one of the first `homes` rows, or soon after."""
    order = np.sort(keys[:, 0] << HALF | np.arange(len(keys), dtype=np.uint64)) & LOW
    keys = keys.take(order.view(np.int64), 0)
    if (repeats := (keys[1:, 0] == keys[:-1, 0]) & (keys[1:, 1] == keys[:-1, 1])).any():
        keys = keys[np.append(True, ~repeats)]
    steps = np.arange(len(keys))
    rows = np.maximum.accumulate(_home(keys, np.uint64(homes)) - steps) + steps
    table = np.zeros((max(homes, rows.max(initial=0) + 2), 2), np.uint64)
    table.view("V16")[rows] = keys.view("V16")
    return table


def look_up(keys: ndarray, tables: ndarray, starts: ndarray, homes: ndarray) -> ndarray:
    """Return each key's int32 number, or -1. `tables` lie end to end, from their `starts`."""
    if not stays_plain(PER_LOOK_UP * len(keys)):
        from transgnn.execution.threads import readonly
        from transgnn.kernels.strings_numba import find_keys

        return find_keys(*map(readonly, (keys, tables, starts, homes)))
    which, found = table_for(keys, len(homes)), np.full(len(keys), -1, np.int32)
    rows, left = starts[which] + _home(keys, homes[which].astype(np.uint64)), np.arange(len(keys))
    while len(left):
        one, other = tables[rows].T
        is_it = (one == keys[left, 0]) & (other & ~LOW == keys[left, 1])
        found[left[is_it]] = (other[is_it] & LOW).astype(np.int64) - 1
        goes_on = ~is_it & (other != 0)
        rows, left = rows[goes_on] + 1, left[goes_on]
    return found


def _home(keys: ndarray, homes: Any) -> ndarray:
    return ((keys[:, 0] & LOW) * homes >> HALF).view(np.int64)
