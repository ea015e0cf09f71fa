"""Which rows each target reads."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor


def as_tensor(array: np.ndarray) -> Tensor:
    """Share a mapped array's memory. torch has no read-only tensors, so never write to it."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(array)


def putter(device: torch.device) -> Callable[[np.ndarray], Tensor]:
    """An empty array gets a row of zeros, since masked places are read too."""
    return lambda x: as_tensor(x if len(x) else np.zeros((1, *x.shape[1:]), x.dtype)).to(device)


@dataclass(frozen=True)
class Table:
    """Target t reads the rows index[ptr[t]:ptr[t + 1]]: first its own, and -1 where masked.

    Sampled tables have one `width`, so that `index` is a [targets, width] array laid flat.
    """

    index: Tensor  # int32 [entries]
    ptr: Tensor  # int64 [targets + 1]
    width: int = 0  # 0 where rows differ in length
    distinct: bool = False  # no row is read twice, so gradients can be stored instead of added

    @staticmethod
    def of(index: Tensor, distinct: bool = False) -> "Table":
        """Return the table for a [targets, width] array."""
        targets, width = index.shape
        ptr = torch.arange(0, targets * width + 1, width, device=index.device)
        return Table(index.reshape(-1), ptr, width, distinct)

    @property
    def num_targets(self) -> int:
        return len(self.ptr) - 1

    def to(self, device: torch.device) -> "Table":
        return replace(self, index=self.index.to(device), ptr=self.ptr.to(device))

    def centres(self) -> Tensor:
        """Return each target's own row."""
        return self.index[:: self.width] if self.width else self.index[self.ptr[:-1]]

    def owners(self) -> Tensor:
        """Return each entry's target."""
        if self.width:
            return torch.arange(len(self.index), device=self.index.device) // self.width
        return torch.repeat_interleave(self.ptr.diff(), output_size=len(self.index))

    def sum(self, values: Tensor) -> Tensor:
        """Add up [entries, ...] to [targets, ...]."""
        if self.width:
            return values.unflatten(0, (-1, self.width)).sum(1)
        total = values.new_zeros(self.num_targets, *values.shape[1:])
        return total.index_add(0, self.owners(), values)

    def peak(self, scores: Tensor) -> Tensor:
        """Return each target's highest of [entries, heads]. It is finite if all are masked."""
        peak = scores.new_full((self.num_targets, scores.shape[1]), -1e30)
        owners = self.owners()[:, None].expand_as(scores)
        return peak.scatter_reduce(0, owners, scores.detach(), "amax")

    def softmax(self, scores: Tensor) -> Tensor:
        """Normalise [entries, heads] within each target. A fully masked target gets zeros."""
        owners = self.owners()
        weights = (scores - self.peak(scores)[owners]).exp()
        return weights / self.sum(weights).clamp(min=1e-30)[owners]

    def without_centres(self) -> "Table":
        return replace(self, index=self.index.index_fill(0, self.ptr[:-1], -1))
