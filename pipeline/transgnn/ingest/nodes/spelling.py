"""Ids as other programs write them: 2 as 2.0 or 2e+00, and no id at all as NULL."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transgnn.ingest.read.cells import mask
from transgnn.kernels.strings import buffers

AS_FLOAT = r"^-?(0|[1-9]\d*)(\.0*|(\.\d+)?[eE][+-]\d+|\.\d+E\d+)$"
NULLS = ("NULL", "null", "Null", r"\N", "NaN", "nan", "None", "none", "nil", "<NA>", "N/A", "#N/A")


def are_null(ids: pa.Array, words: tuple[str, ...] = NULLS) -> np.ndarray:
    short = mask(pc.less_equal(pc.binary_length(ids), max(map(len, words))))
    short[short] = mask(pc.is_in(ids.filter(short), pa.array(words, ids.type)))
    return short


def are_plain(ids: pa.Array) -> pa.Array:
    """Mark the ids that are digits, with any sign."""
    digits = pc.ascii_is_decimal(ids)
    return pc.ascii_is_decimal(pc.ascii_ltrim(ids, "-")) if digits.false_count else digits


def plainly(ids: pa.Array) -> pa.Array:
    """Return the ids with each whole number in digits alone."""
    if not _may_hold(ids, b".+-"):
        return ids
    is_float = pc.match_substring_regex(ids, AS_FLOAT).fill_null(False)
    floats = ids.filter(is_float)
    numbers = floats.cast(pa.float64())
    is_exact = pc.and_(pc.equal(numbers, pc.floor(numbers)), pc.less(pc.abs(numbers), 2.0**53))
    whole = pc.if_else(is_exact, numbers, None).cast(pa.int64()).cast(ids.type)
    cut = pc.replace_substring_regex(floats, r"\.0*$", "")  # exact at any length
    return pc.replace_with_mask(ids, is_float, pc.coalesce(whole, cut))


def rounded(ids: pa.Array) -> list[str]:
    """Return an id that is written as Excel shows a long number, if there is one."""
    if not _may_hold(ids, b"+"):
        return []
    found = ids.filter(pc.match_substring_regex(ids, r"^\d([.,]\d{1,5})?E\+[1-9]\d$"))
    return found[:1].to_pylist()


def twins(ids: pa.Array) -> list[str]:
    """Return ids that spell one number in different ways, if there are any."""
    if plainly(ids).equals(ids):
        return []
    counts = pc.value_counts(plain := plainly(ids := ids.unique()))
    repeated = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
    return ids.filter(pc.is_in(plain, repeated[:1])).to_pylist()


def _may_hold(ids: pa.Array, marks: bytes) -> bool:
    """Tell, far faster than a pattern could, whether some id starts as a number and has a mark."""
    ends, data = buffers(ids)
    text = data[ends[0] : ends[-1]]
    if not any((text == mark).any() for mark in marks):
        return False
    firsts = data.take(ends[:-1], mode="clip")
    return bool(((firsts >= ord("-")) & (firsts <= ord("9"))).any())
