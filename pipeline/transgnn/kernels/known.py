"""Which of a step's negatives each source has an edge to."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from numpy import ndarray
from torch import Tensor
from torch.nn import functional

from transgnn.execution.threads import in_parallel, kernel
from transgnn.kernels.csr import Csr
from transgnn.kernels.negatives import place_in
from transgnn.kernels.proof import fused_or_plain

CHUNK_PAIRS = 2**23


def are_known_plain(edges: Csr, nodes: Tensor, pool: Tensor) -> Tensor:
    """Return [nodes, pool]: whether one of the sorted `pool` is the node or in its sorted row.

    Every binary search takes the steps of the longest, so none needs a look at when it is done.
    """
    ptr, indices, longest = edges.ptr, edges.indices, edges.longest
    known = nodes[:, None] == pool
    size = max(CHUNK_PAIRS // len(pool), 1)
    for start in range(0, len(nodes) if longest else 0, size):
        some = nodes[start : start + size, None]
        left = ptr[some + 1] - ptr[some]
        at = ptr[some].clamp(max=len(indices) - 1).repeat(1, len(pool))
        for _ in range((longest - 1).bit_length()):
            half = left >> 1
            at += half * (indices[at + half] <= pool)
            left = left - half
        known[start : start + size] |= (indices[at] == pool) & (left > 0)
    return known


def are_known(edges: Csr, nodes: Tensor, pool: Tensor) -> Tensor:
    """Return what `are_known_plain` does, by the kernel for the device that holds int32 `nodes`."""
    if nodes.is_cuda:
        return fused_or_plain(
            Known(),
            nodes.device,
            lambda: _by_triton(edges, nodes, pool),
            lambda: are_known_plain(edges, nodes, pool),
        )
    known = nodes[:, None] == pool
    if not edges.is_whole:
        ptr = functional.pad(edges.lengths(nodes).cumsum(0), (1, 0))
        edges, nodes = Csr(ptr, edges.entries(nodes)[1]), torch.arange(len(nodes)).int()
    inputs = [part.numpy() for part in (edges.ptr, edges.indices, nodes, pool)]
    in_parallel(_mark, len(nodes), len(nodes) * 1000, inputs, [known.numpy()])
    return known


@dataclass(frozen=True)
class Known:
    kernel: ClassVar[str] = "negatives"
    dtype: torch.dtype = torch.int32

    def results(self, device: torch.device, fused: bool) -> list[Tensor]:
        lengths = (3, 0, 400, 1, 2, 0)
        ptr = torch.tensor([0, *lengths], device=device).cumsum(0)
        indices = torch.cat([torch.arange(length) * 3 for length in lengths]).int().to(device)
        nodes, pool = (
            torch.arange(count, dtype=torch.int32, device=device) for count in (len(lengths), 1100)
        )
        return [(_by_triton if fused else are_known_plain)(Csr(ptr, indices), nodes, pool)]


def _by_triton(edges: Csr, nodes: Tensor, pool: Tensor) -> Tensor:
    from transgnn.kernels import known_triton

    return known_triton.are_known(edges.ptr, edges.indices, nodes.contiguous(), pool)


@kernel
def _mark(
    start: int,
    stop: int,
    ptr: ndarray,
    indices: ndarray,
    nodes: ndarray,
    pool: ndarray,
    known: ndarray,
) -> None:
    for at in range(start, stop):
        row = indices[ptr[nodes[at]] : ptr[nodes[at] + 1]]
        if len(row) > len(pool):  # a hub costs no more than the pool
            for column in range(len(pool)):
                known[at, column] |= place_in(row, pool[column]) >= 0
            continue
        for neighbour in row:
            place = place_in(pool, neighbour)
            while place >= 0 and pool[place] == neighbour:  # a hard negative may come again
                known[at, place] = True
                place -= 1
