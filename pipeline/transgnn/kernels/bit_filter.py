"""A Bloom filter of node numbers, which numba kernels fill and test a vector at a time.

A node sets two bits in one of 2 ** (32 - shift) uint32 words. With four words for each node, about
one stranger in a thousand passes. Both functions take (words, shift, nodes, start, stop), work on
the first LANES of the int32 nodes[start:stop], and check nothing.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from transgnn.kernels.hashing import GOLDEN

LANES = 8
WORDS_PER_NODE = 4

INT, WORD = ir.IntType(32), ir.IntType(64)
INTS = ir.VectorType(INT, LANES)


def _each(b: Any, value: Any) -> Any:
    first = b.insert_element(INTS(None), b.trunc(value, INT), INT(0))
    return b.shuffle_vector(first, first, INTS(None))


def _on_lanes(write: Callable[..., Any]) -> Any:
    """Give `write` the addresses of the nodes' words, their bits, and which lanes hold a node."""

    def generate(context: Any, b: Any, signature: Any, arguments: Any) -> Any:
        words, row = (
            context.make_array(signature.args[at])(context, b, arguments[at]).data for at in (0, 2)
        )
        shift, _, start, stop = arguments[1:]
        is_node = b.icmp_signed("<", INTS([*range(LANES)]), _each(b, b.sub(stop, start)))
        given = [b.bitcast(b.gep(row, [start]), INTS.as_pointer()), INT(4), is_node, INTS(None)]
        kind = ir.FunctionType(INTS, [value.type for value in given])
        load = cgutils.get_or_insert_function(b.module, kind, f"llvm.masked.load.v{LANES}i32.p0")
        nodes = b.call(load, given)
        places = b.lshr(b.mul(nodes, INTS(GOLDEN)), _each(b, shift))
        lanes = (b.zext(b.extract_element(places, INT(at)), WORD) for at in range(LANES))
        bits = (b.shl(INTS(1), b.and_(x, INTS(31))) for x in (nodes, b.lshr(nodes, INTS(5))))
        return write(b, [b.gep(words, [lane]) for lane in lanes], b.or_(*bits), is_node)

    def typed(_: Any, words: Any, shift: Any, nodes: Any, start: Any, stop: Any) -> Any:
        fits = words.dtype == types.uint32 and nodes.dtype == types.int32
        number = types.int64
        return (number(words, number, nodes, number, number), generate) if fits else None

    return intrinsic(typed)


def _add(b: Any, words: list[Any], bits: Any, is_node: Any) -> Any:
    bits = b.select(is_node, bits, INTS(None))
    for at, word in enumerate(words):
        b.store(b.or_(b.load(word), b.extract_element(bits, INT(at))), word)
    return WORD(0)


def _passing(b: Any, words: list[Any], bits: Any, is_node: Any) -> Any:
    """Return a bit for each lane whose node may be in the filter."""
    held = INTS(None)
    for at, word in enumerate(words):
        held = b.insert_element(held, b.load(word), INT(at))
    passes = b.and_(b.icmp_unsigned("==", b.and_(held, bits), bits), is_node)
    return b.zext(b.bitcast(passes, ir.IntType(LANES)), WORD)


add, passing = _on_lanes(_add), _on_lanes(_passing)
