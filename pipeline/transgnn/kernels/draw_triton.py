"""`draw` on a GPU."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from transgnn.kernels.hashing import GOLDEN


def draw(
    ptr: Tensor, indices: Tensor, nodes: Tensor, fanout: int, key: Tensor, layer: int
) -> tuple[Tensor, Tensor]:
    count, nodes = len(nodes), nodes.int().contiguous()
    ids = nodes.new_empty(count, 1 + fanout)
    places = torch.empty_like(ids, dtype=torch.int64)
    padded = triton.next_power_of_2(1 + fanout)
    block = max(1024 // padded, 1)
    if count:
        _draw[(triton.cdiv(count, block),)](
            ptr, indices, nodes, key, ids, places, count, layer, fanout, padded, block, GOLDEN
        )
    return ids, places


@triton.jit
def mix(value: tl.tensor) -> tl.tensor:
    value = value.to(tl.uint32)
    value = (value ^ (value >> 16)) * tl.full([], 0x7FEB352D, tl.uint32)
    value = (value ^ (value >> 15)) * tl.full([], 0x846CA68B, tl.uint32)
    return (value ^ (value >> 16)).to(tl.int64)


@triton.jit
def choose(
    state: tl.tensor, degree: tl.tensor, column: tl.tensor, stride: tl.tensor, FANOUT: tl.constexpr
) -> tl.tensor:
    """Each slot's number is independent of the others; only settling repeats goes in order."""
    last = degree - FANOUT + column - 1
    chosen = ((mix(state + (column - 1) * stride) * (last + 1)) >> 32).to(tl.int32)
    for slot in range(2, FANOUT + 1):
        pick = tl.sum(tl.where(column == slot, chosen, 0), 1)[:, None]
        repeats = tl.sum(((chosen == pick) & (column > 0) & (column < slot)).to(tl.int32), 1)
        chosen = tl.where((column == slot) & (repeats[:, None] > 0), last, chosen)
    return tl.where(degree > FANOUT, chosen, column - 1)


@triton.jit(do_not_specialize=["count", "layer"], do_not_specialize_on_alignment=["nodes", "key"])
def _draw(
    ptr: tl.tensor,
    indices: tl.tensor,
    nodes: tl.tensor,
    key: tl.tensor,
    ids: tl.tensor,
    places: tl.tensor,
    count: int,
    layer: tl.tensor,
    FANOUT: tl.constexpr,
    PAD: tl.constexpr,
    BLOCK: tl.constexpr,
    STRIDE: tl.constexpr,
) -> None:
    t = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)[:, None]
    column = tl.arange(0, PAD)[None, :]
    stride = tl.full([], STRIDE, tl.int64)
    node = tl.load(nodes + t, t < count, 0).to(tl.int64)
    first = tl.load(ptr + node)
    degree = (tl.load(ptr + node + 1) - first).to(tl.int32)
    state = mix(mix(tl.load(key) + layer * stride) ^ mix(node))
    chosen = choose(state, degree, column, stride, FANOUT)

    inside = (t < count) & (column <= FANOUT)
    drawn = inside & (column > 0) & (column <= degree)
    found = tl.load(indices + first + chosen, drawn, -1)
    at = t * (FANOUT + 1) + column
    tl.store(ids + at, tl.where(column == 0, node.to(tl.int32), found), inside)
    tl.store(places + at, tl.where(drawn, first + chosen, -1), inside)
