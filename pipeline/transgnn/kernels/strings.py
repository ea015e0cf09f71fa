"""Hash and sort Arrow strings, and number them in a table that grows.

Loading numba takes longer than reading a small table, and compiling far longer. So a process uses
NumPy and Arrow until they have cost it a part of that time, and the kernels from then on.
"""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy import ndarray

if TYPE_CHECKING:
    from transgnn.kernels.strings_numba import HashTable

# What the plain forms take, roughly, in nanoseconds.
PLAIN_ALLOWANCE = 200_000_000
PER_LOOK_UP, PER_BYTE, PER_PASS = 50, 10, 5000

_spent = 0


def stays_plain(cost: int) -> bool:
    global _spent
    _spent += cost
    return _spent < PLAIN_ALLOWANCE


def _filled(strings: pa.Array) -> pa.Array:
    strings = strings.cast(pa.large_string())
    return strings.fill_null("") if strings.null_count else strings


def buffers(strings: pa.Array) -> tuple[ndarray, ndarray]:
    """Return where each string starts, with the last one's end, and the bytes."""
    strings = _filled(strings)
    _, offsets, data = strings.buffers()
    ends = np.frombuffer(offsets or bytes(8), np.int64)[strings.offset :][: len(strings) + 1]
    text = np.frombuffer(data or b"", np.uint8)
    ends.flags.writeable = text.flags.writeable = False  # one numba type, so one compilation
    return ends, text


def hashes(strings: pa.Array) -> ndarray:
    """Return FNV-1a with MurmurHash3's finisher, as uint64. Saved models depend on these values."""
    ends, data = buffers(strings)
    longest = int(np.diff(ends).max(initial=0))
    if stays_plain(PER_BYTE * int(ends[-1] - ends[0]) + PER_PASS * longest):
        return _hashes_plain(ends, data)
    from transgnn.kernels.strings_numba import hash_strings

    return hash_strings(ends, data)


def _hashes_plain(ends: ndarray, data: ndarray) -> ndarray:
    """Each pass takes one more byte of every string that has one."""
    lengths, shift = np.diff(ends), np.uint64(33)
    state, left = np.full(len(lengths), 0xCBF29CE484222325, np.uint64), np.arange(len(lengths))
    for place in range(lengths.max(initial=0)):
        left = left[lengths[left] > place]
        state[left] = (state[left] ^ data[ends[left] + place]) * np.uint64(0x100000001B3)
    for factor in (0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53):
        state = (state ^ (state >> shift)) * np.uint64(factor)
    return state ^ (state >> shift)


def words(data: ndarray) -> ndarray:
    """Return the eight bytes that begin at each place, as little-endian uint64."""
    return np.ndarray(len(data) + 1, "<u8", np.pad(data, (0, 8)), strides=(1,))


def first_bytes(words: ndarray, counts: ndarray) -> ndarray:
    """Return the words with zeros beyond so many bytes."""
    return (
        words & np.array([2 ** (8 * count) - 1 for count in range(9)], np.uint64)[counts.clip(0, 8)]
    )


def sorted_distinct(strings: pa.Array) -> pa.Array:
    """Return each string once, in the order of their bytes.

    NumPy sorts eight bytes of each several times faster than Arrow does the strings, and as a rule
    those that follow the common start settle it.
    """
    if len(strings) < 2:
        return strings
    ends, data = buffers(strings)
    first, last = (x.encode() for x in pc.min_max(strings).as_py().values())
    shared = next((at for at, byte in enumerate(first) if byte != last[at]), len(first))
    heads = first_bytes(words(data)[ends[:-1] + shared], np.diff(ends) - shared).byteswap()
    order = heads.argsort()
    strings, heads = strings.take(order), heads[order]
    differ, are_tied = _differ(strings), heads[1:] == heads[:-1]
    if (unsettled := differ[1:] & are_tied).any():
        groups = np.append(0, np.cumsum(~are_tied))
        rows = np.flatnonzero(np.isin(groups, groups[1:][unsettled], kind="table"))
        order = np.arange(len(strings))
        order[rows] = rows[pc.sort_indices(strings.take(rows)).to_numpy()]
        differ = _differ(strings := strings.take(order))
    return strings if differ.all() else strings.filter(differ)


def _differ(strings: pa.Array) -> ndarray:
    """Mark the strings that are not as the one before."""
    return np.append(True, pc.not_equal(strings[1:], strings[:-1]).to_numpy(zero_copy_only=False))


class StringIndex:
    """Numbers strings in the order of their arrival.

    Arrow's `index_in` builds its table again for each batch, which is quadratic over a long file.
    """

    def __init__(self) -> None:
        self._known: pa.Array | HashTable = pa.array([], pa.large_string())

    def __len__(self) -> int:
        return len(self._known)

    def strings(self) -> pa.Array:
        return self._known if isinstance(self._known, pa.Array) else self._known.strings()

    def numbers(self, strings: pa.Array, add: bool) -> ndarray:
        """Return each string's int32 number; -1 for a new one, unless `add` gives it the next."""
        if isinstance(known := self._known, pa.Array):
            if stays_plain(PER_LOOK_UP * (1 + add) * (len(known) + len(strings))):
                return self._numbers_plain(_filled(strings), add)
            from transgnn.kernels.strings_numba import HashTable

            self._known = HashTable()
            self._known.numbers(*buffers(known), add=True)
        return self._known.numbers(*buffers(strings), add)

    def _numbers_plain(self, strings: pa.Array, add: bool) -> ndarray:
        if add:
            self._known = pa.concat_arrays([self._known, strings]).unique()
        found = pc.index_in(strings, self._known).fill_null(-1)
        return found.to_numpy(zero_copy_only=False, writable=True)
