"""Search each node's events for a time, and draw from those before it, in one pass.

A uniform draw is hashed from the key, the layer, the time and the count of earlier events. Later
events change none of those, nor do the numbers of the nodes.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from transgnn.execution.threads import in_parallel, kernel
from transgnn.kernels.bisect import bisect, first_from
from transgnn.kernels.draw import choose, choose_plain, ids_at, mix_in_kernel
from transgnn.kernels.hashing import GOLDEN, mix
from transgnn.kernels.prefetch import prefetch
from transgnn.kernels.proof import fused_or_plain

AHEAD = 8
LINE = 8  # times in a line of the cache


class Log(NamedTuple):
    """Node i's events are the entries from ptr[i] to ptr[i + 1], in the order of their times."""

    ptr: Tensor  # int64
    others: Tensor  # int32
    times: Tensor  # float64


class Drawn(NamedTuple):
    ids: Tensor  # int32 [nodes, 1 + fanout]: the node's own, then the other ends or -1
    places: Tensor  # int64, likewise, in the log; -1 for the node's own
    counts: Tensor  # int64 [nodes]: the earlier events


def search_plain(values: Tensor, starts: Tensor, stops: Tensor, bounds: Tensor) -> Tensor:
    """Return what `first_from` does. Every search takes the steps of the longest possible."""
    low, high = starts, stops
    for _ in range(len(values).bit_length()):
        middle = (low + high) >> 1
        is_below = (values[middle.clamp(max=len(values) - 1)] < bounds) & (low < high)
        low, high = torch.where(is_below, middle + 1, low), torch.where(is_below, high, middle)
    return low


def search(values: Tensor, starts: Tensor, stops: Tensor, bounds: Tensor) -> Tensor:
    """`bounds` have the type of `values`, and the shape of `starts` and `stops`."""
    flat = [values, *(x.contiguous().view(-1) for x in (starts, stops, bounds))]
    if not values.is_cuda:
        return torch.from_numpy(first_from(*(x.numpy() for x in flat))).view(starts.shape)
    variant = Search(values.dtype)
    found = fused_or_plain(
        variant, values.device, lambda: _triton().search(*flat), lambda: search_plain(*flat)
    )
    return found.view(starts.shape)


def draw_past_plain(
    log: Log, nodes: Tensor, times: Tensor, fanout: int, recent: bool, key: Tensor, layer: int
) -> Drawn:
    """With `recent`, take the latest events, the last one first."""
    first = log.ptr[nodes]
    counts = search_plain(log.times, first, log.ptr[nodes + 1], times) - first
    if recent:
        chosen = counts[:, None] - torch.arange(1 + fanout, device=nodes.device)
        chosen[:, 0] = -1
    else:
        bits = times.view(torch.int64)
        state = mix(mix(key + layer * GOLDEN) ^ mix(counts ^ mix(bits ^ (bits >> 32))))
        chosen = choose_plain(state, counts, fanout)
    places = torch.where(chosen >= 0, first[:, None] + chosen, -1)
    return Drawn(ids_at(log.others, nodes, places), places, counts)


def draw_past(
    log: Log, nodes: Tensor, times: Tensor, fanout: int, recent: bool, key: Tensor, layer: int
) -> Drawn:
    """Return what `draw_past_plain` does, by the kernel for the device that holds `nodes`."""
    nodes, times = nodes.int().contiguous(), times.contiguous()
    arguments = (log, nodes, times, fanout, recent, key, layer)
    if nodes.is_cuda:
        return fused_or_plain(
            DrawPast(fanout, recent),
            nodes.device,
            lambda: Drawn(*_triton().draw_past(*arguments)),
            lambda: draw_past_plain(*arguments),
        )
    ids = nodes.new_empty(len(nodes), 1 + fanout)
    found = Drawn(ids, torch.empty_like(ids, dtype=torch.int64), log.ptr.new_empty(len(nodes)))
    inputs = [x.numpy() for x in (*log, nodes, times, times.view(torch.int64))]
    state = -1 if recent else mix(int(key) + layer * GOLDEN)
    in_parallel(_draw, len(nodes), ids.numel() * 100, [*inputs, state], [x.numpy() for x in found])
    return found


def _triton() -> Any:
    from transgnn.kernels import past_triton

    return past_triton


def _example(device: torch.device, dtype: torch.dtype) -> tuple[Log, Tensor, Tensor]:
    """Return a log with equal times, and each node at times before, among and after them."""
    lengths = (0, 1, 2, 9, 10, 11, 40, 70_000, 0)
    times = torch.cat([torch.arange(length) // 2 for length in lengths]).to(device, dtype)
    ptr = torch.tensor([0, *lengths], device=device).cumsum(0)
    others = torch.arange(len(times), dtype=torch.int32, device=device).flip(0)
    bounds = torch.tensor([-1, 0, 1, 5, 19, 30_000, 10**6], device=device).to(dtype)
    nodes = torch.arange(len(lengths), dtype=torch.int32, device=device)
    return Log(ptr, others, times), nodes.repeat(len(bounds)), bounds.repeat_interleave(len(nodes))


@dataclass(frozen=True)
class Search:
    kernel: ClassVar[str] = "histories"

    dtype: torch.dtype = torch.float64

    def results(self, device: torch.device, fused: bool) -> list[Tensor]:
        log, nodes, bounds = _example(device, self.dtype)
        form = _triton().search if fused else search_plain
        return [form(log.times, log.ptr[nodes], log.ptr[nodes + 1], bounds)]


@dataclass(frozen=True)
class DrawPast:
    kernel: ClassVar[str] = "timed sampling"

    fanout: int
    recent: bool
    dtype: torch.dtype = torch.int32

    def results(self, device: torch.device, fused: bool) -> tuple[Tensor, ...]:
        form, key = _triton().draw_past if fused else draw_past_plain, torch.tensor(2**32 - 7)
        return form(*_example(device, torch.float64), self.fanout, self.recent, key.to(device), 3)


@kernel
def _draw(
    start: int,
    stop: int,
    ptr: ndarray,
    others: ndarray,
    times: ndarray,
    nodes: ndarray,
    bounds: ndarray,
    bits: ndarray,
    key: int,
    ids: ndarray,
    places: ndarray,
    counts: ndarray,
) -> None:
    """A `key` of -1 takes the latest. Each of a node's four reads is asked for some nodes ahead."""
    fanout = ids.shape[1] - 1
    for t in range(start, stop + AHEAD):
        if t + 2 * AHEAD < stop:
            prefetch(ptr, nodes[t + 2 * AHEAD])
        if t + AHEAD < stop:
            low, high = ptr[nodes[t + AHEAD]], ptr[nodes[t + AHEAD] + 1]
            for place in range(low, high, max((high - low) >> 3, LINE)):
                prefetch(times, place)
        if t < stop:
            first = ptr[nodes[t]]
            count = bisect(times, first, ptr[nodes[t] + 1] - first, bounds[t]) - first
            counts[t] = count
            if key < 0:
                places[t, 0] = -1
                for slot in range(1, fanout + 1):
                    places[t, slot] = first + count - slot if slot <= count else -1
                prefetch(others, first + max(count - 1, 0))
                prefetch(others, first + max(count - fanout, 0))
            else:
                salt = mix_in_kernel(np.int64(count) ^ mix_in_kernel(bits[t] ^ (bits[t] >> 32)))
                choose(mix_in_kernel(key ^ salt), first, count, others, places, t)
        done = t - AHEAD
        if done >= start:
            ids[done, 0] = nodes[done]
            for slot in range(1, fanout + 1):
                ids[done, slot] = others[places[done, slot]] if places[done, slot] >= 0 else -1
