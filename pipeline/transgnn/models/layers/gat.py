"""Graph attention (Veličković et al. 2018)."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from transgnn.config.spec import ModelSpec
from transgnn.kernels.attend import Attended
from transgnn.kernels.dropout import dropout
from transgnn.kernels.gat_layer import GatWeights, gat_layer, suits
from transgnn.loader.batch import Block, Rows
from transgnn.loader.reach import FUSED_COST, GATHER_COST, MANY_ROWS, Reach
from transgnn.models.layers.centres import with_centres
from transgnn.models.layers.conv import Conv, glorot, summing_cost
from transgnn.models.layers.place import Place
from transgnn.models.linear import linear

SLOPE = 0.2


class Gat(Conv):
    """weight_ij = softmax over i and its neighbours j of LeakyReLU(a . [W x_i, W x_j])."""

    attends = True

    def __init__(
        self, width_in: int, width_out: int, heads: int, dropout: float = 0, average: bool = False
    ) -> None:
        """With `average`, each head has the whole width and the result is their mean."""
        super().__init__(width_in, width_out * heads if average else width_out, heads, dropout)
        self.average = average
        self.of_source = glorot(heads, len(self.weight) // heads)
        self.of_target = glorot(heads, len(self.weight) // heads)

    @classmethod
    def build(cls, place: Place) -> "Gat":
        model, later = place.model, place.spec.layers[place.depth + 1 :]
        average = model.last_heads == "mean" and all(x.kind == "transformer" for x in later)
        form = GlobalGat if place.layer.reads == "everything" else cls
        return form(place.width_in, model.hidden, model.heads, model.attention_dropout, average)

    @staticmethod
    def cost(model: ModelSpec, width_in: int, size: Reach) -> tuple[int, int]:
        return summing_cost(model, width_in, size, model.heads)

    def with_residual(self, x: Tensor, block: Block, layer: Any) -> Tensor | None:
        """Where it sums first, it reads its targets' rows once, or runs fused."""
        own, norm, share = layer.own, layer.norm, layer.dropout * self.training
        is_usual = not (self.average or self.edge_types or self.dropout * self.training)
        fuses = is_usual and suits(x, block.table, self.heads, len(own.weight))
        # Unless it narrows the rows, projecting first saves less than fusing does.
        keeps_width = fuses and x.shape[1] <= len(own.weight)
        cost = FUSED_COST if fuses and (block.stands_for or len(x)) > MANY_ROWS else GATHER_COST
        if type(self) is not Gat or (self.projecting_pays(x, block, cost) and not keeps_width):
            return None
        if not fuses:
            x, centres = with_centres(dropout(x, share), block)
            out = self.finish(self.attend_unprojected(x, centres, block), None, block)
            return norm.then_elu(linear(centres, own.weight, own.bias), out)
        maps = (self.weight, own.weight, self.bias + own.bias)
        weights = GatWeights(*self.unprojected_queries(), *maps, norm.weight, norm.bias)
        return gat_layer(x, block.table, self.score_bias(block), weights, SLOPE, share)

    def unprojected_queries(self) -> tuple[Tensor, Tensor]:
        """Return a W for the source and for the target, since a . (W x) = (a W) . x."""
        weight = self.weight.unflatten(0, (self.heads, -1))
        source, target = ((a[:, :, None] * weight).sum(1) for a in (self.of_source, self.of_target))
        return source, target

    def attend(self, x: Rows, projected: Tensor | None, block: Block) -> Attended:
        if projected is None:
            return self.attend_unprojected(x, block.centres(x), block)
        projected, centres = with_centres(projected, block)
        offset = (centres * self.of_target).sum(-1)
        return self.weighted_sums(x, projected, block, self.of_source[None], offset, SLOPE)

    def attend_unprojected(self, x: Rows, centres: Rows, block: Block) -> Attended:
        query, of_target = self.unprojected_queries()
        return self.weighted_sums(x, None, block, query[None], linear(centres, of_target), SLOPE)

    def finish(self, attended: Attended, projected: Tensor | None, block: Block) -> Tensor:
        out = super().finish(attended, projected, block)
        return out.unflatten(1, (self.heads, -1)).mean(1) if self.average else out


class GlobalGat(Gat):
    """The same scores over every node, exactly, in O(N log N) time and O(N) memory.

    A score is LeakyReLU(t_i + s_j). With the nodes sorted by s, those on either side of the bend
    are a prefix and a suffix, and within each the weight factors into a part of i and a part of j.
    So two running sums serve all targets. No weight is ever built, so none is dropped out.
    """

    def projects_first(self, x: Rows, block: Block) -> bool:
        return True

    def _halves(self, projected: Tensor, block: Block) -> tuple[Tensor, Tensor]:
        """Return s [heads, nodes] and t [heads, targets]."""
        source = (projected * self.of_source).sum(-1)
        return source.T, (block.centres(projected) * self.of_target).sum(-1).T

    def dense_scores(self, projected: Tensor, block: Block) -> Tensor:
        """Return [heads, targets, nodes], for a few targets."""
        source, target = self._halves(projected, block)
        return functional.leaky_relu(target[:, :, None] + source[:, None, :], SLOPE)

    def attend(self, x: Rows, projected: Tensor | None, block: Block) -> Attended:
        assert projected is not None
        heads = zip(projected.unbind(1), *self._halves(projected, block), strict=True)
        out = torch.stack([_over_all(*head) for head in heads], 1)
        return Attended(out.to(projected.dtype), out.new_empty(0, self.heads))


def _over_all(values: Tensor, source: Tensor, target: Tensor) -> Tensor:
    source, order = source.double().sort()
    values = functional.pad(values[order].double(), (0, 1), value=1.0)  # the 1 sums the weights
    bend = torch.searchsorted(source.detach(), -target.detach().double().contiguous())
    # Every exponent is at most 0: sources count from the highest, targets from their best score.
    highest = source[-1].detach()
    below = (torch.exp(SLOPE * (source - highest))[:, None] * values).cumsum(0)
    above = (torch.exp(source - highest)[:, None] * values).flip(0).cumsum(0).flip(0)
    below, above = functional.pad(below, (0, 0, 1, 0)), functional.pad(above, (0, 0, 0, 1))
    peak = (target + highest)[:, None]
    best = functional.leaky_relu(peak, SLOPE).detach()
    # With a high peak, the first factor is tiny; with a negative one, `above` is empty.
    total = torch.exp(SLOPE * peak - best) * below[bend] + torch.exp(peak - best) * above[bend]
    return total[:, :-1] / total[:, -1:]
