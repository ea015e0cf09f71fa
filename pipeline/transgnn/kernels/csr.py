"""A list of nodes for each node, as tensors on one device."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor


@dataclass(frozen=True)
class Csr:
    """Row i is indices[ptr[i]:ptr[i + 1]]. Each may be a stand-in that can only be indexed."""

    ptr: Tensor  # int64
    indices: Tensor  # int32
    weight_sums: Tensor | None = None  # as in the store, for neighbours that have weights
    hops: Tensor | None = None  # beside the indices, for samples

    @cached_property
    def longest(self) -> int:
        return int(self.ptr.diff().max())

    @property
    def is_whole(self) -> bool:
        """Whether a kernel can read it."""
        return isinstance(self.ptr, Tensor) and isinstance(self.indices, Tensor)

    def bounds(self, nodes: Tensor) -> tuple[Tensor, Tensor]:
        """Return where each node's row starts and stops."""
        if isinstance(self.ptr, Tensor):
            return self.ptr[nodes], self.ptr[nodes + 1]
        starts, stops = self.ptr[torch.stack([nodes, nodes + 1])]
        return starts, stops

    def lengths(self, nodes: Tensor) -> Tensor:
        starts, stops = self.bounds(nodes)
        return stops - starts

    def entries(self, nodes: Tensor) -> tuple[Tensor, Tensor]:
        """Return the rows of `nodes` end to end, and before them each entry's place in `nodes`."""
        starts, stops = self.bounds(nodes)
        owners = torch.repeat_interleave(stops - starts)
        if not isinstance(self.indices, Tensor):
            return owners, self.indices.entries(starts, stops)
        shift = stops - (stops - starts).cumsum(0)
        return owners, self.indices[shift[owners] + torch.arange(len(owners), device=nodes.device)]


def places_after(ordered: Tensor, values: Tensor) -> Tensor:
    """Return how many of `ordered` are at most each value."""
    if isinstance(ordered, Tensor):
        return torch.searchsorted(ordered, values, right=True)
    return ordered.searchsorted(values)
