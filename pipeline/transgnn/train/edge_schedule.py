"""Which edges each worker takes at each step.

Edges are drawn with replacement, a step at a time, so no list of them all is ever shuffled.
"""

from dataclasses import dataclass

import numpy as np
import torch

from transgnn.config.schema import Config
from transgnn.execution.group import Group
from transgnn.graph.split import Split
from transgnn.graph.store import Graph
from transgnn.kernels.hide import pair_keys
from transgnn.kernels.strangers import are_known
from transgnn.train.lesson import Lesson


@dataclass(frozen=True)
class EdgeEpoch:
    config: Config
    number: int
    graph: Graph
    group: Group
    device: torch.device

    def __len__(self) -> int:
        return -(-self._edges // int(self.config.loader.batch_size))

    @property
    def _edges(self) -> int:
        return self.graph.count(Split.TRAIN, self.config.seed)

    def __getitem__(self, step: int) -> Lesson:
        config, edges, group = self.config, self.graph.outgoing, self.group
        random = np.random.default_rng([config.seed, self.number, step])
        size, (users, items) = min(int(config.loader.batch_size), self._edges), self.graph.ends
        places = np.sort(random.integers(edges.ptr[users.stop], size=size))
        sources, targets = np.searchsorted(edges.ptr, places, "right") - 1, edges.indices[places]
        drawn = random.choice(len(items), min(config.task.negatives, len(items)), replace=False)
        pool = items.start + np.sort(drawn)
        key, *dropout_seeds = random.integers(2**32, size=1 + group.size).tolist()
        # Every worker hides the whole batch, both ways, so that their number changes no message.
        one, other = torch.from_numpy(sources), torch.from_numpy(targets)
        hidden = torch.cat([pair_keys(one, other), pair_keys(other, one)]).unique()
        sources, targets = sources[group.rank :: group.size], targets[group.rank :: group.size]
        seeds, rows = np.unique(np.concatenate([sources, targets, pool]), return_inverse=True)

        def put(array: np.ndarray) -> torch.Tensor:
            return torch.from_numpy(array).to(self.device)

        return Lesson(
            seeds=put(seeds.astype(np.int32)),
            key=put(np.array(key)),
            answers=put(are_known(edges, sources, pool)),
            weights=put(np.full(len(sources), 1 / size, np.float32)),
            dropout_seed=dropout_seeds[group.rank],
            rows=put(rows),
            hidden=hidden,
        )
