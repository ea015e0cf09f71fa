"""The parts of a model that read events: an edge's share of a message, and the head."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from transgnn.config.spec import ModelSpec
from transgnn.graph.events import EventFacts
from transgnn.kernels.dropout import dropout
from transgnn.loader.batch import Batch, Block, EventRows
from transgnn.loader.events import event_width, example_width
from transgnn.models.linear import linear

BLOCKS = 2  # of the head


class EventInput(nn.Module):
    """One linear map of some rows' values and features."""

    def __init__(self, values: int, features: int, width: int) -> None:
        super().__init__()
        self.values = nn.Linear(values, width)
        # A rare category is seldom trained, so it starts by saying nothing.
        self.features = nn.Parameter(torch.zeros(width, features)) if features else None

    def forward(self, rows: EventRows) -> Tensor:
        out = self.values(rows.values)
        if self.features is None or rows.features is None:
            return out
        return out + linear(rows.features, self.features).to(out.dtype)


class EventMessages(nn.Module):
    """m_j = GELU(h_j + W e_j), for the event e_j by which j is read: its age, direction, type,
    features, and label if that is old enough. Any layer then scores and sums m_j in place of h_j.
    """

    def __init__(self, facts: EventFacts, hidden: int) -> None:
        super().__init__()
        self.input = EventInput(event_width(facts), facts.num_features, hidden)

    def forward(self, h: Tensor, block: Block) -> Tensor:
        assert block.events
        own, others = h.split([len(block.nodes), len(h) - len(block.nodes)])
        return torch.cat([own, functional.gelu(others + self.input(block.events).to(h.dtype))])


class ExampleHead(nn.Module):
    """A residual MLP on the ends' states, their product, and the example's history and features."""

    def __init__(self, model: ModelSpec, facts: EventFacts, outputs: int) -> None:
        super().__init__()
        width, self.dropout = 2 * model.hidden, model.dropout
        self.own = EventInput(example_width(facts), facts.num_features * facts.are_edges, width)
        self.states = nn.Linear((2 * facts.ends - 1) * model.hidden, width, bias=False)
        nn.init.zeros_(self.states.weight)  # the histories are the surer guide at first
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, width))
            for _ in range(BLOCKS)
        )
        self.last = nn.Linear(width, outputs)

    def forward(self, h: Tensor, batch: Batch) -> Tensor:
        assert batch.examples and batch.seeds.ends is not None
        ends = [h.index_select(0, at) for at in batch.seeds.ends.to(h.device).T]
        ends += [ends[0] * ends[1]] if len(ends) == 2 else []
        x = self.own(batch.examples) + self.states(torch.cat(ends, 1))
        for block in self.blocks:
            x = x + block(dropout(x, self.dropout * self.training))
        return self.last(x)
