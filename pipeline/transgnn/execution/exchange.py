"""Send requests for rows to the workers that own them, and bring the answers back."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, distributed

from transgnn.execution.group import Group


class Channel:
    """A group of its own for one thread's exchanges, through host memory.

    All workers must make their channels in one order, and use each equally often.
    """

    def __init__(self, group: Group, num_nodes: int) -> None:
        self.group, self.stride = group, group.stride(num_nodes)
        self._peers = distributed.new_group(backend="gloo")

    def swap(self, values: Tensor, sent: list[int], received: list[int]) -> Tensor:
        """Send each worker its count of the rows of `values`; return those sent here."""
        values = values.cpu().contiguous()
        arrived = values.new_empty(sum(received), *values.shape[1:])
        size = math.prod(values.shape[1:]) * values.element_size()
        # As bytes, since Gloo lacks some types.
        into, source = (part.view(-1).view(torch.uint8) for part in (arrived, values))
        coming, going = ([count * size for count in part] for part in (received, sent))
        distributed.all_to_all_single(into, source, coming, going, group=self._peers)
        return arrived

    def route(self, nodes: Tensor) -> "Route":
        nodes, ones = nodes.cpu(), [1] * self.group.size
        owners = nodes // self.stride
        order, counts = owners.argsort(stable=True), owners.bincount(minlength=self.group.size)
        sent, received = counts.tolist(), self.swap(counts, ones, ones).tolist()
        return Route(self, order, sent, received, self.swap(nodes[order], sent, received))


@dataclass(frozen=True)
class Route:
    """The way of some nodes to their owners."""

    channel: Channel
    order: Tensor  # in which they travel
    sent: list[int]  # to each worker
    received: list[int]  # from each worker
    asked: Tensor  # the nodes that came here

    def out(self, rows: Tensor) -> Tensor:
        """Take a row for each of our nodes; return the rows that go with `asked`."""
        return self.channel.swap(rows.cpu()[self.order], self.sent, self.received)

    def back(self, rows: Tensor) -> Tensor:
        """Take a row for each of `asked`; return the rows for our nodes, in their order."""
        return self.channel.swap(rows, self.received, self.sent)[self.order.argsort()]

    def back_ragged(self, lengths: Tensor, *entries: Tensor) -> tuple[Tensor, ...]:
        """Like `back`, for rows that lie end to end, but return them in the travelling order."""
        ours = self.channel.swap(lengths, self.received, self.sent)
        sent = [int(part.sum()) for part in lengths.split(self.received)]
        received = [int(part.sum()) for part in ours.split(self.sent)]
        return ours, *(self.channel.swap(part, sent, received) for part in entries)
