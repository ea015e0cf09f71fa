"""Choose what each target reads. Tables here hold node numbers, not yet rows of a batch."""

from dataclasses import dataclass

import torch
from torch import Tensor

from transgnn.config.spec import LayerSpec
from transgnn.kernels.csr import Csr
from transgnn.kernels.draw import draw, draw_weighted
from transgnn.kernels.table import Table
from transgnn.loader.backends import DrawFunction
from transgnn.loader.batch import Block
from transgnn.loader.sources import ask_for

LIGHTEST = 1e-9  # of the mean weight; rounding in the sums may leave less
READ_AHEAD = 2**14  # entries of one list; a draw from a hub touches few of its pages


@dataclass(frozen=True)
class Sampler:
    draw_neighbours: DrawFunction = draw

    def sample(
        self, layer: LayerSpec, depth: int, lists: Csr, nodes: Tensor, key: Tensor
    ) -> tuple[Block, Tensor]:
        """Return the block in which each of `nodes` reads itself and `layer.fanout` of its list.

        Beside it comes each entry's place in `lists`, or -1. Each `depth` has its own draws.
        """
        first, last = lists.bounds(nodes)
        length = last - first
        fanout, k = layer.fanout, len(lists.indices) // (len(lists.ptr) - 1)
        takes_all, sums = fanout < 0, lists.weight_sums
        if layer.reads == "samples" and (takes_all or fanout >= k):
            fanout, takes_all = k, True

        if nodes.is_cpu:
            ask_for(lists.indices, first, first + length.clamp(max=READ_AHEAD))
        if fanout < 0:
            table, places = _whole_rows(lists, nodes, first, length)
        elif takes_all:
            places = first[:, None] + torch.arange(-1, k, device=nodes.device)
            places[:, 0] = -1
            ids = values_at(lists.indices, places, -1)
            ids[:, 0] = nodes
            table, places = Table.of(ids), places.view(-1)
        elif sums is not None:
            ids, places = draw_weighted(lists.ptr, lists.indices, sums, nodes, fanout, key, depth)
            table, places = Table.of(ids), places.view(-1)
        else:
            choose = self.draw_neighbours if layer.reads == "neighbours" else draw
            ids, places = choose(lists.ptr, lists.indices, nodes, fanout, key, depth)
            table, places = Table.of(ids), places.view(-1)

        correction = None if sums is None else log_weights(sums, places)
        if not takes_all and sums is not None and correction is not None:
            # Each draw stands for an equal slice of the row's weight.
            is_drawn = (length > fanout)[table.owners()] & (places >= 0)
            slices = _log(((sums[first + length] - sums[first]) / fanout)[table.owners()], is_drawn)
            correction = torch.where(is_drawn[:, None], slices, correction)
        elif not takes_all:
            correction = (length / fanout).clamp(min=1).log()[:, None].repeat(1, 1 + fanout)
            correction[:, 0] = 0
            correction = correction.view(-1, 1)
        return Block(nodes, table, log_correction=correction), places


def log_weights(sums: Tensor, places: Tensor) -> Tensor:
    return _log(sums[places + 1] - sums[places], places >= 0)


def _log(weights: Tensor, kept: Tensor) -> Tensor:
    return torch.where(kept, weights.clamp(min=LIGHTEST).log(), 0).float()[:, None]


def values_at(values: Tensor, places: Tensor, otherwise: int) -> Tensor:
    if not len(values):
        return values.new_full(places.shape, otherwise)
    return torch.where(places >= 0, values[places], otherwise)


def _whole_rows(lists: Csr, nodes: Tensor, first: Tensor, length: Tensor) -> tuple[Table, Tensor]:
    ptr = torch.cat([first.new_zeros(1), (length + 1).cumsum(0)])
    places = (first - 1 - ptr[:-1]).repeat_interleave(length + 1)
    places += torch.arange(len(places), device=places.device)
    places[ptr[:-1]] = -1
    if lists.is_whole:
        ids = values_at(lists.indices, places, -1)
    else:  # asked for by rows, and not by entries
        ids = nodes.new_empty(len(places)).masked_scatter_(places >= 0, lists.entries(nodes)[1])
    ids[ptr[:-1]] = nodes
    return Table(ids, ptr), places
