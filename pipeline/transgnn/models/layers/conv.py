"""What the message-passing operators have in common."""

from typing import Any

import torch
from torch import Tensor, nn

from transgnn.config.spec import ModelSpec
from transgnn.kernels.attend import Attended, attend
from transgnn.kernels.attend_gpu import MAX_TRITON_WIDTH
from transgnn.kernels.dropout import dropout
from transgnn.kernels.table import Table
from transgnn.loader.batch import Block, Rows
from transgnn.loader.reach import GATHER_COST, Reach
from transgnn.loader.step_sizes import summing_cost
from transgnn.models.layers.edge_types import EdgeTypes
from transgnn.models.layers.place import Place
from transgnn.models.linear import head_linear, linear


def glorot(*shape: int) -> nn.Parameter:
    bound = (6 / (shape[-1] + shape[-2])) ** 0.5
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


def keep_factors(table: Table, heads: int, share: float) -> Tensor | None:
    """Return the factors with which dropout scales the attention weights."""
    if not share:
        return None
    return dropout(torch.ones(len(table.index), heads, device=table.index.device), share)


class Conv(nn.Module):
    """out_i = sum over j of weight_ij * W x_j + b, for each head. Subclasses choose the weights.

    W commutes with the sum. So a layer either projects every source and then sums, or sums the
    raw rows and projects only the targets, whichever is cheaper. `projected` is None in the second.
    """

    attends = False  # its weights are learned, so their entropy is reported

    def __init__(self, width_in: int, width_out: int, heads: int = 1, dropout: float = 0) -> None:
        super().__init__()
        self.heads, self.dropout = heads, dropout
        self.weight = glorot(width_out, width_in)
        self.bias = nn.Parameter(torch.zeros(width_out))
        self.similarity: nn.Parameter | None = None
        self.weight_power: nn.Parameter | None = None
        self.edge_types: EdgeTypes | None = None

    @classmethod
    def build(cls, place: Place) -> "Conv":
        return cls(place.width_in, place.model.hidden, dropout=place.model.attention_dropout)

    @staticmethod
    def cost(model: ModelSpec, width_in: int, size: Reach) -> tuple[int, int]:
        """As `Layer.cost`."""
        return summing_cost(model, width_in, size, heads=1)

    def use_edge_values(self, place: Place) -> None:
        """Let those that the layer asks for, and that the graph has, add to the scores."""
        asked, graph = place.layer.needs.values, place.dims.graph
        if "similarity" in asked and place.model.similarity_bias:
            self.similarity = nn.Parameter(torch.zeros(self.heads))
        if "weight" in asked and graph.mean_weights:  # to a learned power that starts at 1
            self.weight_power = nn.Parameter(torch.zeros(self.heads))
        if "relations" in asked and graph.edge_types:
            count = len(graph.edge_types)
            self.edge_types = EdgeTypes(count, graph.relations, self.heads, len(self.weight))

    def with_residual(self, x: Tensor, block: Block, layer: Any) -> Tensor | None:
        """Return the whole output of a residual `GnnLayer`, if this operator has a faster way."""
        return None

    def projects_first(self, x: Rows, block: Block) -> bool:
        return self.projecting_pays(x, block, GATHER_COST)

    def projecting_pays(self, x: Rows, block: Block, cost: int) -> bool:
        """`cost` is that of reading a value of a source's row, in multiplications."""
        width_out, width_in = self.weight.shape
        if not isinstance(x, Tensor) or width_in > MAX_TRITON_WIDTH:
            return True
        saved = ((block.stands_for or len(x)) - len(block.nodes)) * width_in * width_out
        return saved < cost * len(block.table.index) * (self.heads * width_in - width_out)

    def project(self, x: Rows) -> Tensor:
        """Return [sources, heads, width]."""
        return linear(x, self.weight).unflatten(1, (self.heads, -1))

    def attend(self, x: Rows, projected: Tensor | None, block: Block) -> Attended:
        """Return the weighted sums of `projected`, or else of the rows of x."""
        raise NotImplementedError

    def forward(self, x: Rows, projected: Tensor | None, block: Block) -> Tensor:
        return self.finish(self.attend(x, projected, block), projected, block)

    def finish(self, attended: Attended, projected: Tensor | None, block: Block) -> Tensor:
        """Turn what `attend` returned into the output."""
        out, scores = attended
        if projected is None:
            out = head_linear(out, self.weight.unflatten(0, (self.heads, -1)), self.bias)
        else:
            out = out.flatten(1) + self.bias.to(out.dtype)
        if self.edge_types is None:
            return out
        return out + self.edge_types.messages(block, scores).to(out.dtype)

    def score_bias(self, block: Block) -> Tensor | None:
        """Return what the edges themselves add to the scores, [entries, heads or 1]."""
        terms = [] if block.log_correction is None else [block.log_correction]
        for factor, values in (
            (self.similarity, block.values.get("similarity")),
            (self.weight_power, block.values.get("weight")),
        ):
            terms += [] if factor is None or values is None else [factor * values]
        terms += [] if self.edge_types is None else [self.edge_types.scores(block)]
        return sum(terms[1:], terms[0]) if terms else None

    def weighted_sums(
        self,
        x: Rows,
        projected: Tensor | None,
        block: Block,
        query: Tensor | None = None,
        offset: Tensor | None = None,
        slope: float = 1.0,
    ) -> Attended:
        """Call the kernel with what every operator adds: the biases and dropout."""
        rows = x[:, None] if projected is None and isinstance(x, Tensor) else projected
        assert rows is not None, "sparse rows are always projected"
        keep = keep_factors(block.table, self.heads, self.dropout * self.training)
        return attend(rows, block.table, query, offset, self.score_bias(block), keep, slope)
