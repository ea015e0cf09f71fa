"""The histories of nodes and of pairs at any times, on the device that samples."""

import numpy as np
import torch
from torch import Tensor

from transgnn.graph.channels import Channels
from transgnn.graph.events import EventFacts
from transgnn.graph.prepared import Prepared
from transgnn.kernels import summaries
from transgnn.kernels.past import Log
from transgnn.kernels.summaries import Clock, Pairs, Sums, shared_width, summary_width
from transgnn.kernels.table import putter

ALL = 2**40
NODE_WINDOWS, PAIR_WINDOWS = (1, 2, 4, 16, 64, 256, ALL), (1, 2, 4, 16, ALL)
SHARED_WINDOWS = (4, 16, 48)  # of an end's last partners, who may have met the other end too


def node_width(facts: EventFacts) -> int:
    channels, windows = Channels.of(facts), len(NODE_WINDOWS)
    own = windows * channels.of_nodes + bool(channels.of_nodes)
    return summary_width(channels.plain, 2 * channels.of_edges, windows) * (not facts.windows) + own


def pair_width(facts: EventFacts) -> int:
    channels = Channels.of(facts)
    own = summary_width(channels.plain, 2 * channels.of_edges, len(PAIR_WINDOWS))
    return own + 2 * shared_width(2 * channels.of_edges, len(SHARED_WINDOWS))


class Histories:
    def __init__(self, prepared: Prepared, device: torch.device) -> None:
        events, folder, put = (
            prepared.graph.events,
            prepared.parts["histories"].folder,
            putter(device),
        )
        self.channels = Channels.of(events.facts)
        self.clock = Clock.over(events.facts.past.span, events.facts.delay)
        self.log = Log(*(put(events.log(name)) for name in Log._fields))

        def sums(name: str, times: Tensor, windows: tuple[int, ...]) -> Sums:
            names = (f"{name}_{x}" for x in ("lasts", "sums", "labels"))
            lasts, plain, labels = (
                put(folder.array(x) if folder.has_array(x) else np.empty((1, 0))) for x in names
            )
            return Sums(times, lasts, plain, labels, put(np.array(windows)))

        self._own = self.nodes = None
        if not events.facts.windows:
            self.nodes = sums("node", self.log.times, NODE_WINDOWS)
            by_pair = sums("pair", put(folder.array("pair_times")), PAIR_WINDOWS)
            self.pairs = Pairs(self.log, put(folder.array("pair_others")), by_pair, SHARED_WINDOWS)
        if self.channels.of_nodes:
            own = sums("own", put(folder.array("own_times")), NODE_WINDOWS)
            self._own = put(folder.array("own_ptr")), own

    def of_nodes(self, nodes: Tensor, times: Tensor) -> Tensor:
        ptr, found = self.log.ptr, times.new_empty((len(nodes), 0), dtype=torch.float32)
        if self.nodes:
            found = summaries.summary(self.nodes, self.clock, ptr[nodes], ptr[nodes + 1], times)
        if self._own is None:
            return found
        ptr, log = self._own
        own = summaries.label_summary(log, self.clock, ptr[nodes], ptr[nodes + 1], times, sides=1)
        return torch.cat([found, own], 1)

    def of_pairs(self, sources: Tensor, targets: Tensor, times: Tensor) -> Tensor:
        pairs, clock = self.pairs, self.clock
        parts = [summaries.summary(pairs.sums, clock, *pairs.between(sources, targets), times)]
        for nodes, others in ((sources, targets), (targets, sources)):
            parts.append(summaries.shared(pairs, clock, nodes, others, times))
        return torch.cat(parts, 1)
