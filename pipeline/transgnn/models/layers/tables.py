"""An encoder for each node type, as a database's tables have."""

import torch
from torch import Tensor, nn

from transgnn.config.spec import ModelSpec
from transgnn.graph.schema import Windows
from transgnn.kernels.dropout import dropout
from transgnn.loader.batch import Block, Rows
from transgnn.loader.reach import Reach
from transgnn.models.layers.layer import InputLayer
from transgnn.models.layers.place import Place


def _mlp(width_in: int, width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(width_in, width), nn.GELU(), nn.Linear(width, width))


class TypedInput(InputLayer):
    """h_i = z_i + MLP_t(z_i), with z_i = W_t x_i + b for a node of type t.

    The types' features are disjoint and sparse, so one product gives every W_t x_i.
    """

    def __init__(self, width_in: int, width: int, dropout: float, spans: list[range]) -> None:
        super().__init__(width_in, width, dropout)
        self.spans, self.types = spans, nn.ModuleList(_mlp(width, width) for _ in spans)

    @classmethod
    def build(cls, place: Place) -> "TypedInput":
        return cls(place.width_in, place.model.hidden, place.dropout, place.dims.graph.spans)

    @staticmethod
    def cost(model: ModelSpec, width_in: int, size: Reach) -> tuple[int, int]:
        return 5 * size.targets * model.hidden, 1

    def combine(self, x: Rows, projected: Tensor | None, block: Block) -> Tensor:
        z, nodes = super().combine(x, projected, block), block.nodes
        places = [((nodes >= x.start) & (nodes < x.stop)).nonzero()[:, 0] for x in self.spans]
        order = torch.cat(places)
        rows = z.index_select(0, order).split(list(map(len, places)))
        made = torch.cat([mlp(own) for mlp, own in zip(self.types, rows, strict=True)])
        return z.index_add(0, order, made.to(z.dtype))


class AggregateInput(nn.Module):
    """h_i += MLP_t(the counts, means and sums of i's children in each window)."""

    def __init__(self, windows: Windows, model: ModelSpec) -> None:
        super().__init__()
        widths = {str(x.parent): len(windows.sources(x.parent)) for x in windows.links}
        self.tables = nn.ModuleDict({x: _mlp(width, model.hidden) for x, width in widths.items()})
        self.dropout = model.dropout

    def forward(self, h: Tensor, aggregates: dict[int, tuple[Tensor, Tensor]]) -> Tensor:
        for table, (places, values) in aggregates.items():
            made = self.tables[str(table)](dropout(values, self.dropout * self.training))
            h = h.index_add(0, places, made.to(h.dtype))
        return h
