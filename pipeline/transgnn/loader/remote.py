"""Arrays that stay with their owners, with the part of a tensor's interface that reads rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from transgnn.kernels.table import as_tensor
from transgnn.loader.devices import CPU
from transgnn.storage.spread import Spread, entries

COPIED_BYTES = 2**26  # at a time, on the way to a GPU


@dataclass(frozen=True)
class Remote:
    """Each index is one round trip to the owners, and gives a tensor on the host."""

    array: Spread
    device, is_cpu, is_cuda = CPU, True, False

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    @property
    def dtype(self) -> torch.dtype:
        return torch.from_numpy(np.empty(0, self.array.dtype)).dtype

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, rows: Tensor | slice | range) -> Tensor:
        return torch.from_numpy(self.array[rows.numpy() if isinstance(rows, Tensor) else rows])

    def entries(self, starts: Tensor, stops: Tensor) -> Tensor:
        return torch.from_numpy(entries(self.array, starts.numpy(), stops.numpy()))

    def searchsorted(self, values: Tensor) -> Tensor:
        return torch.from_numpy(self.array.searchsorted(values.numpy(), "right"))

    def flatten(self) -> "Remote":
        return Remote(self.array.flattened)

    def split(self, size: int) -> Any:
        return (self[start : start + size] for start in range(0, len(self), size))

    def to(self, device: torch.device) -> "Remote | Tensor":
        if device == CPU:
            return self
        whole = torch.empty(self.shape, dtype=self.dtype, device=device)
        size = max(COPIED_BYTES * len(self) // self.array.nbytes, 1)
        for into, rows in zip(whole.split(size), self.split(size), strict=True):
            into.copy_(rows)
        return whole


@dataclass(frozen=True)
class Steps:
    """The pointers of lists that all have one length, which need no array."""

    lists: int
    length: int

    def __len__(self) -> int:
        return self.lists + 1

    def __getitem__(self, rows: Tensor) -> Tensor:
        return rows.long() * self.length


def tensor_of(array: np.ndarray | Spread) -> Any:
    """Return a tensor that shares a map, or a `Remote`."""
    return Remote(array) if isinstance(array, Spread) else as_tensor(array)
