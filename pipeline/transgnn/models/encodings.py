"""Add a node's positional encodings to its state."""

import torch
from torch import Tensor, nn
from torch.nn import functional

WIDTH = 16  # of each encoding's hidden layer
HEAVY_TAILED = ("degree", "pagerank", "betweenness")


class Encodings(nn.Module):
    """h_i + sum over encodings e of gate_e * MLP_e(value_e(i)).

    Heavy-tailed values are taken as logarithms, and all are standardised on the training graph.
    Columns beyond `widths` are ignored.
    """

    shift: Tensor
    scale: Tensor

    def __init__(self, widths: dict[str, int], hidden: int, gentle: bool) -> None:
        super().__init__()
        self.widths = widths
        self.first = nn.ModuleDict({kind: nn.Linear(size, WIDTH) for kind, size in widths.items()})
        self.second = nn.Linear(WIDTH * len(widths), hidden, bias=False)
        self.gate = nn.Parameter(torch.full((len(widths),), 0.0 if gentle else 1.0))
        self.register_buffer("shift", torch.zeros(sum(widths.values())))
        self.register_buffer("scale", torch.ones(sum(widths.values())))

    def _tamed(self, values: Tensor) -> Tensor:
        own = values[:, : len(self.shift)].split(list(self.widths.values()), 1)
        parts = zip(self.widths, own, strict=True)
        return torch.cat(
            [part.log1p() if kind in HEAVY_TAILED else part for kind, part in parts], 1
        )

    def fit(self, values: Tensor) -> None:
        spread, mean = torch.std_mean(self._tamed(values).double(), 0, correction=0)
        self.shift.copy_(mean)
        self.scale.copy_(torch.where(spread > 1e-4, spread, 1))

    def forward(self, h: Tensor, values: Tensor) -> Tensor:
        parts = ((self._tamed(values) - self.shift) / self.scale).split([*self.widths.values()], 1)
        inner = [first(part) for first, part in zip(self.first.values(), parts, strict=True)]
        gated = self.second.weight.unflatten(1, (-1, WIDTH)) * self.gate[:, None]
        return torch.addmm(h, functional.gelu(torch.cat(inner, 1)), gated.flatten(1).T)
