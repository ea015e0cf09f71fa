"""`search` and `draw_past` on a GPU."""

from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

from transgnn.kernels.draw_triton import choose, mix
from transgnn.kernels.hashing import GOLDEN

BLOCK = 256


def search(values: Tensor, starts: Tensor, stops: Tensor, bounds: Tensor) -> Tensor:
    places, count = torch.empty_like(starts), len(starts)
    if count:
        _search[(triton.cdiv(count, BLOCK),)](values, starts, stops, bounds, places, count, BLOCK)
    return places


def draw_past(
    log: Sequence[Tensor],
    nodes: Tensor,
    times: Tensor,
    fanout: int,
    recent: bool,
    key: Tensor,
    layer: int,
) -> tuple[Tensor, Tensor, Tensor]:
    count, padded = len(nodes), triton.next_power_of_2(1 + fanout)
    ids, block = nodes.new_empty(count, 1 + fanout), max(1024 // padded, 1)
    found = ids, torch.empty_like(ids, dtype=torch.int64), log[0].new_empty(count)
    if count:
        shape = fanout, padded, block, GOLDEN, recent
        _draw[(triton.cdiv(count, block),)](*log, nodes, times, key, *found, count, layer, *shape)
    return found


@triton.jit
def _bisect(values: tl.tensor, low: tl.tensor, high: tl.tensor, bound: tl.tensor) -> tl.tensor:
    longest = tl.max(high - low)
    while longest > 0:
        middle, is_open = (low + high) >> 1, low < high
        is_below = is_open & (tl.load(values + middle, is_open, 0) < bound)
        low, high = tl.where(is_below, middle + 1, low), tl.where(is_below, high, middle)
        longest = longest >> 1
    return low


@triton.jit(
    do_not_specialize=["count"], do_not_specialize_on_alignment=["starts", "stops", "bounds"]
)
def _search(
    values: tl.tensor,
    starts: tl.tensor,
    stops: tl.tensor,
    bounds: tl.tensor,
    places: tl.tensor,
    count: int,
    BLOCK: tl.constexpr,
) -> None:
    t = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    low, high = tl.load(starts + t, t < count, 0), tl.load(stops + t, t < count, 0)
    tl.store(places + t, _bisect(values, low, high, tl.load(bounds + t, t < count, 0)), t < count)


@triton.jit(
    do_not_specialize=["count", "layer"], do_not_specialize_on_alignment=["nodes", "bounds", "key"]
)
def _draw(
    ptr: tl.tensor,
    others: tl.tensor,
    times: tl.tensor,
    nodes: tl.tensor,
    bounds: tl.tensor,
    key: tl.tensor,
    ids: tl.tensor,
    places: tl.tensor,
    counts: tl.tensor,
    count: int,
    layer: tl.tensor,
    FANOUT: tl.constexpr,
    PAD: tl.constexpr,
    BLOCK: tl.constexpr,
    STRIDE: tl.constexpr,
    RECENT: tl.constexpr,
) -> None:
    t = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    node, bound = tl.load(nodes + t, t < count, 0).to(tl.int64), tl.load(bounds + t, t < count, 0)
    first = tl.load(ptr + node)
    earlier = _bisect(times, first, tl.load(ptr + node + 1), bound) - first
    tl.store(counts + t, earlier, t < count)
    degree, column = earlier.to(tl.int32)[:, None], tl.arange(0, PAD)[None, :]
    if RECENT:
        chosen = degree - column
    else:
        stride, bits = tl.full([], STRIDE, tl.int64), bound.to(tl.int64, bitcast=True)
        state = mix(mix(tl.load(key) + layer * stride) ^ mix(earlier ^ mix(bits ^ (bits >> 32))))
        chosen = choose(state[:, None], degree, column, stride, FANOUT)
    inside = (t[:, None] < count) & (column <= FANOUT)
    drawn, place = inside & (column > 0) & (column <= degree), first[:, None] + chosen
    at, own = t[:, None] * (FANOUT + 1) + column, node.to(tl.int32)[:, None]
    tl.store(ids + at, tl.where(column == 0, own, tl.load(others + place, drawn, -1)), inside)
    tl.store(places + at, tl.where(drawn, place, -1), inside)
