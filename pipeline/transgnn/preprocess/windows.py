"""The aggregates of a database's rows at any times, on the device that samples."""

import numpy as np
import torch
from torch import Tensor

from transgnn.graph.schema import LATEST
from transgnn.graph.store import Graph
from transgnn.kernels.summaries import Clock, Windowing, aggregates
from transgnn.kernels.table import putter
from transgnn.preprocess.aggregates import looked_through
from transgnn.storage.folder import Folder

AtRows = dict[int, tuple[Tensor, Tensor]]  # by table: the places of its rows, and their values


class Aggregates:
    def __init__(self, graph: Graph, folder: Folder, device: torch.device) -> None:
        facts, put = graph.events.facts, putter(device)
        assert facts.windows
        self.windows = windows = facts.windows
        self.spans, self.clock = graph.facts.spans, Clock.over(facts.past.span)
        sizes = put(np.array(windows.spans)), put(np.array(LATEST))
        self._links: dict[int, list[Windowing]] = {}
        for at, link in enumerate(windows.links):
            ptr, times, sums = (put(folder.array(f"{x}_{at}")) for x in ("ptr", "times", "sums"))
            own = Windowing(ptr, times, sums, *sizes, link.means)
            self._links.setdefault(link.parent, []).append(own)
        self._parents = {
            x: put(folder.array(f"parents_{facts.types.index(x)}")) for x in looked_through(windows)
        }
        self._dates = [put(folder.array(f"dates_{at}")) for at in range(len(windows.asked))]
        self._born = put(graph.folder.array("node_times")) if windows.links else None

    def of_table(self, table: int, nodes: Tensor, times: Tensor) -> Tensor:
        rows = nodes.long() - self.spans[table].start
        parts = [aggregates(x, self.clock, rows, times) for x in self._links.get(table, ())]
        return torch.cat([times.new_empty((len(nodes), 0), dtype=torch.float32), *parts], 1)

    def _among(self, table: int, nodes: Tensor) -> Tensor:
        return ((nodes >= self.spans[table].start) & (nodes < self.spans[table].stop)).nonzero()[
            :, 0
        ]

    def of_nodes(self, nodes: Tensor, times: Tensor) -> AtRows:
        places = {table: self._among(table, nodes) for table in self._links}
        return {x: (at, self.of_table(x, nodes[at], times[at])) for x, at in places.items()}

    def of_examples(self, nodes: Tensor, times: Tensor, asked_at: Tensor) -> Tensor:
        """Return what `Windows.example_sources` lists. Dates are as old as at `asked_at`."""
        found = []
        for asked, dates in zip(self.windows.asked, self._dates, strict=True):
            at = self._among(asked.table, nodes)
            rows, when = nodes[at].long() - self.spans[asked.table].start, times[at]
            ages = (asked_at[at, None] - dates[rows]) / self.windows.spans[0]
            parts = [
                ages.asinh().nan_to_num().float() / 3,
                self.of_table(asked.table, nodes[at], when),
            ]
            for link, table in asked.parents.items():
                parents = self._parents[link][rows]
                assert self._born is not None
                is_known = (parents >= 0) & (self._born[parents] <= when)
                own = self.of_table(table, parents.clamp(min=self.spans[table].start), when)
                parts.append(own * is_known[:, None])
            values = torch.cat(parts, 1)
            found.append(values.new_zeros(len(nodes), values.shape[1]).index_copy_(0, at, values))
        return torch.cat(found, 1)
