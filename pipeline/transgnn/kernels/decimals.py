"""Take the plain decimal numbers out of delimited text, in one pass over its bytes.

A number is read as whole digits and a power of ten. Where float64 holds both exactly, their
quotient is correctly rounded, and so is the very number that Arrow would give.
"""

from typing import Any

import numba
import numpy as np
from numpy import ndarray

TENS = np.array([float(10**power) for power in range(23)])  # all that float64 holds exactly
MOST_DIGITS, MOST_EXACT = 18, 2**53
QUOTE, PLUS, MINUS, POINT, ZERO, LF, CR, LOWER_E, UPPER_E = b'"+-.0\n\reE'
ONE = np.uint64(1)  # places are unsigned, which spares each read a test for a negative index

# Without the other kernels' fast math, under which a quotient may be off by a bit.
_exact = numba.njit(cache=True, nogil=True, error_model="numpy")


@_exact
def _digits(text: ndarray, at: np.uint64, whole: Any) -> tuple[np.uint64, Any]:
    while np.uint8(text[at] - ZERO) < 10:
        whole, at = 10 * whole + (np.int64(text[at]) - ZERO), at + ONE
    return at, whole


@_exact
def _cell_end(text: ndarray, at: np.uint64, gap: int) -> int | np.int64:
    """Return -1 for a cell of several lines."""
    while text[at] == QUOTE:
        at += ONE
        while text[at] != QUOTE:
            if text[at] == LF or text[at] == CR:
                return -1
            at += ONE
        at += ONE
    while text[at] != gap and text[at] != LF and text[at] != CR:
        if text[at] == QUOTE:
            return -1
        at += ONE
    return np.int64(at)


@_exact
def take_numbers(
    text: ndarray,
    gap: int,
    are_taken: ndarray,
    narrow: ndarray,
    wide: ndarray,
    rest: ndarray,
    decimals: ndarray,
    largest: ndarray,
    empty: ndarray,
    are_plain: ndarray,
) -> tuple[int, int | np.int64]:
    """Return the rows and the bytes of `rest`, or no row unless each line has all its cells.

    `text` ends with a line feed. The cells of the columns that `are_taken` go row by row into
    `wide` or, if that has no room, times 10 ** `decimals` into `narrow`. The others go into `rest`
    as text. The last four have an entry for each column taken, and are brought up to date.
    `largest` is of the entries of `narrow`, which hold only if `decimals` has not grown.
    """
    at, kept, taken, rows, is_wide = np.uint64(0), np.uint64(0), np.uint64(0), 0, len(wide) > 0
    while at < np.uint64(len(text)):
        own = np.uint64(0)
        for column in range(len(are_taken)):
            start, is_read = at, False
            if are_taken[column]:
                is_negative = text[at] == MINUS
                first = at + np.uint64(is_negative)
                at, whole = _digits(text, first, 0)
                count, shift = np.int64(at - first), np.int64(0)
                is_read = (count == 1) | ((count > 1) & (text[first] != ZERO))  # 007 may be a code
                if text[at] == POINT:
                    first = at + ONE
                    at, whole = _digits(text, first, whole)
                    shift = np.int64(at - first)
                    count += shift
                if text[at] == LOWER_E or text[at] == UPPER_E:
                    sign = text[at + ONE]
                    first = at + ONE + np.uint64((sign == MINUS) | (sign == PLUS))
                    at, power = _digits(text, first, 0)
                    shift += power if sign == MINUS else -power
                    is_read &= (at > first) & (np.int64(at - first) < 4)
                is_read &= (count <= MOST_DIGITS) & (whole <= MOST_EXACT) & (abs(shift) < len(TENS))
                is_ended, value = text[at] == gap or text[at] == LF or text[at] == CR, np.nan
                if is_read and is_ended:
                    decimals[own] = max(decimals[own], shift)
                    if is_wide:
                        value = whole / TENS[shift] if shift > 0 else whole * TENS[-shift]
                    else:
                        value = whole * TENS[np.uint64(min(decimals[own] - shift, len(TENS) - 1))]
                        largest[own] = max(largest[own], value)
                    value *= 1.0 - 2.0 * is_negative
                elif is_ended and at == start:
                    empty[own] += 1
                else:
                    are_plain[own] = False
                is_read = is_ended
                if is_wide:
                    wide[taken] = value
                else:
                    narrow[taken] = value
                own, taken = own + ONE, taken + ONE
            if not is_read:
                end = _cell_end(text, start, gap)
                if end < 0:
                    return 0, 0
                at = np.uint64(end)
                while start <= at and not are_taken[column]:
                    rest[kept] = text[start]
                    start, kept = start + ONE, kept + ONE
            if (text[at] == gap) != (column + 1 < len(are_taken)):
                return 0, 0
            at += ONE
        if text[at - ONE] == CR:
            if text[at] != LF:
                return 0, 0
            at += ONE
        rest[kept - ONE], rows = LF, rows + 1
    return rows, np.int64(kept)
