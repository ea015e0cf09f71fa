"""A way from a node's features and encodings to its embedding that passes no other node."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from transgnn.config.defaults import redundancy
from transgnn.loader.batch import Rows
from transgnn.models.encodings import Encodings
from transgnn.models.layer import InputLayer, Norm
from transgnn.models.linear import drop, linear


class Bypass(nn.Module):
    """An MLP. The embedding is (1 - mix) * the last layer's state + mix * the MLP's.

    Layers that read neighbours fit the training labels through them even where they are noise,
    so no training loss can weigh the two. The MLP learns apart, and validation sets `mix`.
    """

    mix: Tensor

    def __init__(
        self, features: int, encodings: dict[str, int], hidden: int, dropout: float, gentle: bool
    ) -> None:
        super().__init__()
        self.first = InputLayer(features, hidden, dropout * redundancy(features))
        self.second = InputLayer(hidden, hidden, dropout)
        self.norms = nn.ModuleList([Norm(hidden), Norm(hidden)])
        self.encodings = Encodings(encodings, hidden, gentle) if encodings else None
        self.register_buffer("mix", torch.zeros(()))

    def forward(self, x: Rows, encodings: Tensor | None) -> Tensor:
        h = self._map(self.first, x)
        h = h if self.encodings is None else self.encodings(h, encodings)
        h = self._map(self.second, functional.elu(self.norms[0](h)))
        return functional.elu(self.norms[1](h))

    def blend(self, h: Tensor, x: Rows, encodings: Tensor | None) -> Tensor:
        return h.lerp(self(x, encodings).to(h.dtype), self.mix.to(h.dtype))

    def _map(self, layer: InputLayer, x: Rows) -> Tensor:
        return linear(drop(x, layer.dropout * self.training), layer.weight, layer.bias)
