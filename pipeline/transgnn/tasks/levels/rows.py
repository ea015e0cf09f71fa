"""Rows as examples: a node or a pair of nodes at a time, with a head that reads its history."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from transgnn.config.registry import load
from transgnn.execution.group import Group
from transgnn.graph.examples import Examples
from transgnn.graph.split import Split
from transgnn.loader.events import seeds_at
from transgnn.loader.loader import Loader
from transgnn.loader.seeds import Seeds
from transgnn.tasks.levels.nodes import NodeEpoch, Nodes, plan_epoch

MAX_EPOCH = 2**22  # examples; of more, each epoch draws so many
MAX_VALIDATED = 2**15


class Rows(Nodes):
    unit = "example"
    to_validate = "Mark some rows as val, or remove the split column."
    loader = ".loader.events:EventLoader"

    @property
    def epoch_size(self) -> int:
        return min(self.count(Split.TRAIN), MAX_EPOCH)

    def validated(self, held_out: Examples) -> Examples:
        return held_out[
            np.sort(np.random.default_rng(0).permutation(len(held_out))[:MAX_VALIDATED])
        ]

    def head(self, task: Any) -> nn.Module:
        return load(".models.events:ExampleHead")(
            self.spec.model, self.graph.events.facts, task.outputs
        )

    def seeds(self, items: Tensor) -> Seeds:
        rows, events = items.cpu().numpy(), self.graph.events
        return seeds_at(events.of_examples("ends")[rows], events.of_examples("times")[rows], rows)

    def epoch(self, loader: Loader, number: int, group: Group) -> "RowEpoch":
        some = self._trained[self.drawn(number, len(self._trained))]
        ends, times = (self.graph.events.of_examples(x)[some.items] for x in ("ends", "times"))
        dealt = plan_epoch(
            self.spec, number, np.arange(len(some)), some.labels, group, loader.device
        )
        return RowEpoch.of(dealt, [list(range(ends.shape[1]))], ends, times, some.items)

    def drawn(self, number: int, count: int) -> np.ndarray:
        if count <= MAX_EPOCH:
            return np.arange(count)
        return np.random.default_rng([self.spec.seed, number, 0]).choice(count, MAX_EPOCH, False)


@dataclass
class RowEpoch:
    """Each of a step's rows has some nodes, and gives one example or several."""

    dealt: NodeEpoch  # its nodes are places in the arrays that the next are taken from
    taken: list[Tensor]  # [steps, rows, ...]: their nodes, times and numbers
    ends: Tensor

    @staticmethod
    def of(dealt: NodeEpoch, examples: list[list[int]], *arrays: np.ndarray) -> "RowEpoch":
        """`examples` says which of a row's nodes make each."""
        at, device = dealt.nodes.cpu().numpy(), dealt.nodes.device
        starts = torch.arange(at.shape[1])[:, None, None] * arrays[0].shape[1]
        ends = (starts + torch.tensor(examples)).flatten(0, 1).to(device)
        return RowEpoch(dealt, [torch.from_numpy(x[at]).to(device) for x in arrays], ends)

    def __post_init__(self) -> None:
        self.dropout_seeds = self.dealt.dropout_seeds

    def __len__(self) -> int:
        return len(self.dealt)

    def inputs(self, step: int) -> tuple[Tensor, ...]:
        return (*(x[step] for x in self.taken), self.ends, *self.dealt.inputs(step))

    def seeds(self, *inputs: Tensor) -> Seeds:
        nodes, times, rows, ends, *dealt = inputs
        times = times[:, None].expand_as(nodes).reshape(-1)
        seeds = self.dealt.seeds(*dealt)
        return replace(seeds, nodes=nodes.reshape(-1), time=times, ends=ends, rows=rows)
