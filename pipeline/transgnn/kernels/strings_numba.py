"""The compiled forms of `strings` and `strings_keys`. Strings are given as ends and bytes."""

from typing import Any

import numpy as np
import pyarrow as pa
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy import ndarray

from transgnn.execution.threads import inlined, kernel
from transgnn.kernels.prefetch import prefetch
from transgnn.kernels.scrambling import FIRST, HALF, SECOND, THIRD, scramble

AHEAD = 8
NUMBER = np.uint64(2**32 - 1)  # a slot holds a hash's upper half beside 1 + a number; 0 is free


class HashTable:
    """A table of strings that grows, with open addressing."""

    def __init__(self) -> None:
        self._count, self._slots = 0, np.zeros(16, np.uint64)
        self._ends, self._data = np.zeros(1, np.int64), np.zeros(0, np.uint8)

    def __len__(self) -> int:
        return self._count

    def strings(self) -> pa.Array:
        ends = self._ends[: self._count + 1]
        return pa.LargeStringArray.from_buffers(self._count, *map(pa.py_buffer, (ends, self._data)))

    def numbers(self, ends: ndarray, data: ndarray, add: bool) -> ndarray:
        if add:
            self._make_room(len(ends) - 1, int(ends[-1] - ends[0]))
        found = np.empty(len(ends) - 1, np.int32)
        table = (self._slots, self._ends, self._data, self._count)
        self._count = _find(ends, data, hash_strings(ends, data), add, *table, found)
        return found

    def _make_room(self, strings: int, size: int) -> None:
        def grown(array: ndarray, needed: int) -> ndarray:
            return (
                array if needed <= len(array) else np.pad(array, (0, needed * 3 // 2 - len(array)))
            )

        count = self._count + strings
        self._data = grown(self._data, int(self._ends[self._count]) + size)
        self._ends = grown(self._ends, count + 1)
        if 3 * count > 2 * len(self._slots):
            old, self._slots = self._slots, np.zeros(2 ** (2 * count).bit_length(), np.uint64)
            _move(old, self._slots)


@kernel
def hash_strings(ends: ndarray, data: ndarray) -> ndarray:
    found, shift = np.empty(len(ends) - 1, np.uint64), np.uint64(33)
    for at in range(len(found)):
        state = np.uint64(0xCBF29CE484222325)
        for place in range(ends[at], ends[at + 1]):
            state = (state ^ np.uint64(data[place])) * np.uint64(0x100000001B3)
        state = (state ^ (state >> shift)) * np.uint64(0xFF51AFD7ED558CCD)
        state = (state ^ (state >> shift)) * np.uint64(0xC4CEB9FE1A85EC53)
        found[at] = state ^ (state >> shift)
    return found


@kernel
def _home(value: Any, size: int) -> Any:
    return np.int64(value >> np.uint64(32)) & (size - 1)


@kernel
def _move(old: ndarray, slots: ndarray) -> None:
    for entry in old:
        if entry:
            slot = _home(entry, len(slots))
            while slots[slot]:
                slot = (slot + 1) & (len(slots) - 1)
            slots[slot] = entry


@kernel
def _find(
    ends: ndarray,
    data: ndarray,
    hashed: ndarray,
    add: bool,
    slots: ndarray,
    kept_ends: ndarray,
    kept: ndarray,
    count: int,
    found: ndarray,
) -> int:
    size, last = len(slots), len(hashed) - 1
    for at in range(len(hashed)):
        # A look-up waits for memory three times in a row, so each load is asked for in its turn.
        prefetch(slots, _home(hashed[min(at + 3 * AHEAD, last)], size))
        coming = slots[_home(hashed[min(at + 2 * AHEAD, last)], size)]
        prefetch(kept_ends, np.int64(coming & NUMBER))
        coming = slots[_home(hashed[min(at + AHEAD, last)], size)]
        prefetch(kept, kept_ends[np.int64(coming & NUMBER)] - 1)
        prefetch(kept, kept_ends[np.int64(coming & NUMBER) - (coming > 0)])

        start, length = ends[at], ends[at + 1] - ends[at]
        slot, upper, found[at] = _home(hashed[at], size), hashed[at] & ~NUMBER, -1
        while slots[slot] and found[at] < 0:
            number = np.int64(slots[slot] & NUMBER) - 1
            if slots[slot] & ~NUMBER == upper:
                first = kept_ends[number]
                if kept_ends[number + 1] - first == length:
                    same = 0
                    while same < length and kept[first + same] == data[start + same]:
                        same += 1
                    found[at] = number if same == length else -1
            slot = (slot + 1) & (size - 1)
        if add and found[at] < 0:
            first = kept_ends[count]
            for place in range(length):
                kept[first + place] = data[start + place]
            found[at], kept_ends[count + 1] = count, first + length
            count += 1
            slots[slot] = upper | np.uint64(count)
    return count


def _load_word(_: Any, data: Any, place: Any) -> Any:
    """Load eight bytes from any place."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(start, [arguments[1]]), ir.IntType(64).as_pointer())
        return builder.load(address, align=1)

    return types.uint64(data, types.int64), generate


_word: Any = intrinsic(_load_word)
_scramble: Any = inlined(scramble)


@kernel
def make_keys(ends: ndarray, data: ndarray, group: int) -> ndarray:
    keys, last = np.empty((len(ends) - 1, 2), np.uint64), len(data) - 8
    for at in range(len(keys)):
        place, stop = ends[at], ends[at + 1]
        start = np.uint64(stop - place) | np.uint64(group + 1) << HALF
        one, other = start * FIRST, start * SECOND
        while place < stop:
            within = min(place, last)
            word = _word(data, within) >> np.uint64(8 * (place - within))
            word &= ~np.uint64(0) >> np.uint64(64 - 8 * min(stop - place, 8))
            one = _scramble(one ^ word, SECOND, THIRD)
            other = _scramble(other + word, THIRD, FIRST)
            place += 8
        keys[at, 0], keys[at, 1] = one, other & ~NUMBER
    return keys


@kernel
def find_keys(keys: ndarray, tables: ndarray, starts: ndarray, homes: ndarray) -> ndarray:
    found, rows = np.empty(len(keys), np.int32), np.empty(len(keys), np.uint64)
    for at in range(len(keys)):
        table = (keys[at, 0] >> HALF) * np.uint64(len(homes)) >> HALF
        home = (keys[at, 0] & NUMBER) * np.uint64(homes[table]) >> HALF
        rows[at] = np.uint64(starts[table]) + home
    for at in range(len(keys)):
        coming = 2 * np.int64(rows[min(at + 3 * AHEAD, len(keys) - 1)])
        prefetch(tables, coming)
        prefetch(tables, coming + 2)
        row, one, other = rows[at], keys[at, 0], keys[at, 1]
        while (tables[row, 0] != one or tables[row, 1] & ~NUMBER != other) and tables[row, 1]:
            row += np.uint64(1)
        found[at] = np.int64(tables[row, 1] & NUMBER) - 1
    return found
