"""A learned vector for each node. Each worker owns a range of them, and updates only those."""

from dataclasses import replace

import torch
from torch import Tensor

from transgnn.execution.exchange import Channel
from transgnn.execution.group import Group
from transgnn.loader.batch import Batch
from transgnn.loader.devices import CPU, on_disk
from transgnn.loader.planner import Place
from transgnn.loader.sources import ask_for

TINY = 1e-10


class IdEmbeddings:
    """A row holds the vector and then its sum of squared gradients, which is 0 until it learns.

    Vectors start at zero, so a node that training never reaches is left to its features and edges.
    With several workers, all must call `attach` and `update` together.
    """

    def __init__(self, rows: Tensor, nodes: range, channel: Channel | None = None) -> None:
        self.rows, self.nodes, self._channel = rows, nodes, channel

    @staticmethod
    def zeros(
        num_nodes: int, width: int, place: Place, device: torch.device, group: Group
    ) -> "IdEmbeddings":
        nodes = group.part(num_nodes)
        shape = (len(nodes), width + 1)
        if place == "disk":
            rows = on_disk(shape, torch.float32)
        else:
            rows = torch.zeros(shape, device=device if place == "gpu" else CPU)
        return IdEmbeddings(rows, nodes, Channel(group, num_nodes) if group.size > 1 else None)

    def own(self, nodes: Tensor) -> Tensor:
        """Return the vectors of nodes that this worker owns."""
        at = nodes.to(self.rows.device) - self.nodes.start
        ask_for(self.rows, at)
        return self.rows[at][:, :-1].contiguous().to(nodes.device)

    def attach(self, batch: Batch) -> Batch:
        """Add the vectors as they are now. A batch that is made ahead would hold stale ones."""
        nodes = batch.blocks[0].nodes
        if self._channel is None:
            vectors = self.own(nodes)
        else:
            route = self._channel.route(nodes)
            vectors = route.back(self.own(route.asked)).to(nodes.device)
        return replace(batch, ids=vectors.requires_grad_())

    def update(self, nodes: Tensor, gradients: Tensor, rate: float) -> None:
        """Take a step of Adagrad with one rate for each row, on the rows of `nodes` alone."""
        if self._channel is not None:
            route = self._channel.route(nodes)
            nodes, gradients = route.asked, route.out(gradients)
        # All entries of a node share the place of its first, and later write the same row.
        place = torch.searchsorted(nodes.sort().values, nodes)
        total = torch.zeros_like(gradients).index_add_(0, place, gradients)[place]
        at, total = nodes.to(self.rows.device) - self.nodes.start, total.to(self.rows.device)
        rows = self.rows[at]
        rows[:, -1] += total.square().mean(1)
        rows[:, :-1] -= rate * total / (rows[:, -1:].sqrt() + TINY)
        self.rows[at] = rows
