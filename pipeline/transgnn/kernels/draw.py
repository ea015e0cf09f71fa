"""Draw a fixed number of each node's neighbours, uniformly and without replacement.

Floyd's algorithm, on numbers hashed from (key, layer, node). So a draw depends on neither threads,
workers nor the device: the plain, numba and Triton forms give the same tables.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from transgnn.execution.threads import in_parallel, inlined, kernel
from transgnn.kernels.csr import Csr, places_after
from transgnn.kernels.hashing import GOLDEN, mix
from transgnn.kernels.prefetch import prefetch
from transgnn.kernels.proof import fused_or_plain

AHEAD = 16


mix_in_kernel: Any = kernel(mix)


def draw_plain(
    ptr: Tensor, indices: Tensor, nodes: Tensor, fanout: int, key: Tensor, layer: int
) -> tuple[Tensor, Tensor]:
    """Return [nodes, 1 + fanout] tables of ids, the node's own first, and of places in `indices`.

    Both hold -1 where a node has too few neighbours, and the node's own place is -1.
    """
    first, stop = Csr(ptr, indices).bounds(nodes)
    state = mix(mix(key + layer * GOLDEN) ^ mix(nodes.long()))
    chosen = choose_plain(state, stop - first, fanout)
    places = torch.where(chosen >= 0, first[:, None] + chosen, -1)
    return ids_at(indices, nodes, places), places


def choose_plain(state: Tensor, degree: Tensor, fanout: int) -> Tensor:
    """Return -1 and then `fanout` different numbers below each degree, or -1 where it is short."""
    chosen = degree.new_full((len(degree), 1 + fanout), -1)
    for slot in range(fanout):
        last = degree - fanout + slot
        pick = (mix(state + slot * GOLDEN) * (last + 1)) >> 32
        pick = torch.where((chosen == pick[:, None]).any(1), last, pick)
        chosen[:, 1 + slot] = torch.where(
            degree > fanout, pick, torch.where(slot < degree, slot, -1)
        )
    return chosen


def draw(
    ptr: Tensor, indices: Tensor, nodes: Tensor, fanout: int, key: Tensor, layer: int
) -> tuple[Tensor, Tensor]:
    """Return what `draw_plain` does, by the kernel for the device that holds `nodes`."""
    arguments = (ptr, indices, nodes, fanout, key, layer)
    if not Csr(ptr, indices).is_whole:
        return draw_plain(*arguments)
    if nodes.is_cuda:
        return fused_or_plain(
            Draw(fanout),
            nodes.device,
            lambda: _by_triton(*arguments),
            lambda: draw_plain(*arguments),
        )
    ids = nodes.new_empty(len(nodes), 1 + fanout, dtype=torch.int32)
    places = torch.empty_like(ids, dtype=torch.int64)
    inputs = (ptr.numpy(), indices.numpy(), nodes.int().numpy(), mix(int(key) + layer * GOLDEN))
    in_parallel(_draw, len(nodes), ids.numel() * 100, inputs, (ids.numpy(), places.numpy()))
    return ids, places


@dataclass(frozen=True)
class Draw:
    kernel: ClassVar[str] = "sampling"

    fanout: int
    dtype: torch.dtype = torch.int32

    def results(self, device: torch.device, fused: bool) -> tuple[Tensor, Tensor]:
        degrees = [0, 1, *(self.fanout + more for more in (-1, 0, 1, 2, 5, 30, 70_000))]
        ptr = torch.tensor([0, *degrees], device=device).cumsum(0)
        indices = torch.arange(sum(degrees), dtype=torch.int32, device=device).flip(0)
        nodes = torch.arange(len(degrees), dtype=torch.int32, device=device)
        key = torch.tensor(2**32 - 7, device=device)
        return (_by_triton if fused else draw_plain)(ptr, indices, nodes, self.fanout, key, 3)


def _by_triton(*arguments: Any) -> tuple[Tensor, Tensor]:
    from transgnn.kernels import draw_triton

    return draw_triton.draw(*arguments)


@inlined
def choose(state: int, first: int, degree: int, indices: ndarray, places: ndarray, t: int) -> None:
    """Fill row `t` of `places`, and start to fetch those `indices`."""
    fanout, places[t, 0] = places.shape[1] - 1, -1
    for slot in range(fanout):
        place = first + slot if slot < degree else -1
        if degree > fanout:
            last = degree - fanout + slot
            place = first + ((mix_in_kernel(state + slot * GOLDEN) * (last + 1)) >> 32)
            taken = False
            for earlier in range(slot):
                taken |= places[t, 1 + earlier] == place
            if taken:
                place = first + last
        places[t, 1 + slot] = place
        prefetch(indices, max(place, 0))


@kernel
def _draw(
    start: int,
    stop: int,
    ptr: ndarray,
    indices: ndarray,
    nodes: ndarray,
    key: int,
    ids: ndarray,
    places: ndarray,
) -> None:
    fanout = ids.shape[1] - 1
    # A node's places are chosen AHEAD nodes before its ids are read, to hide the wait for memory.
    for t in range(start, stop + AHEAD):
        if t + AHEAD < stop:
            prefetch(ptr, nodes[t + AHEAD])
        if t < stop:
            first = ptr[nodes[t]]
            degree = ptr[nodes[t] + 1] - first
            state = mix_in_kernel(key ^ mix_in_kernel(np.int64(nodes[t])))
            choose(state, first, degree, indices, places, t)
        done = t - AHEAD
        if done >= start:
            ids[done, 0] = nodes[done]
            for slot in range(1, fanout + 1):
                ids[done, slot] = indices[places[done, slot]] if places[done, slot] >= 0 else -1


def draw_weighted(
    ptr: Tensor, indices: Tensor, sums: Tensor, nodes: Tensor, fanout: int, key: Tensor, layer: int
) -> tuple[Tensor, Tensor]:
    """Like `draw`, but with one neighbour from each of `fanout` equal slices of a row's weight.

    `sums` has the weight before each edge. A heavy neighbour may come more than once. A node with
    no more neighbours than `fanout` gets each of them once.
    """
    first, last = Csr(ptr, indices).bounds(nodes[:, None])
    slots = torch.arange(fanout, device=nodes.device)
    state = mix(mix(key + layer * GOLDEN) ^ mix(nodes.long()))[:, None]
    shares = (slots + mix(state + slots * GOLDEN).double() / 2**32) / fanout
    marks = sums[first] + shares * (sums[last] - sums[first])
    drawn = (places_after(sums, marks) - 1).clamp(first, last - 1)
    places = torch.where(last - first > fanout, drawn, first + slots)
    places = torch.cat([torch.full_like(first, -1), torch.where(places < last, places, -1)], 1)
    return ids_at(indices, nodes, places), places


def ids_at(indices: Tensor, nodes: Tensor, places: Tensor) -> Tensor:
    ids = torch.full_like(places, -1, dtype=torch.int32)
    if len(indices):
        ids = torch.where(places >= 0, indices[places], -1)
    ids[:, 0] = nodes
    return ids
