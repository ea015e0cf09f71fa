"""Linear maps and dropout for dense or sparse rows, and for heads."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from transgnn.kernels.dropout import dropout
from transgnn.kernels.sparse_linear import SparseRows, sparse_linear
from transgnn.loader.batch import Rows


def linear(x: Rows, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if isinstance(x, SparseRows):
        return sparse_linear(x, weight) + (0 if bias is None else bias)
    return functional.linear(x, weight, bias)


def head_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Map x [n, heads, a] by weight [heads, b, a] to [n, heads * b], each head by its own part."""
    if x.is_cuda:
        # One product with zeros off the diagonal beats a batched one and its transposes.
        diagonal = torch.eye(len(weight), device=x.device)[:, None, :, None]
        whole = (weight[:, :, None, :] * diagonal).flatten(2).flatten(0, 1)
        return functional.linear(x.flatten(1), whole, bias)
    out = torch.bmm(x.transpose(0, 1), weight.transpose(1, 2)).transpose(0, 1).flatten(1)
    return out if bias is None else out + bias


def drop(x: Rows, share: float) -> Rows:
    if isinstance(x, SparseRows):
        return replace(x, values=dropout(x.values, share))
    return dropout(x, share)
