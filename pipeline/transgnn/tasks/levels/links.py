"""Edges as examples: which each worker takes at each step, and how they are scored.

Edges are drawn with replacement, a step at a time, so no list of them all is ever shuffled. The
draws are hashed from the step's key on the device that holds the graph, and are the same on any.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from transgnn.execution.group import Group
from transgnn.graph.split import Split
from transgnn.kernels.csr import places_after
from transgnn.kernels.exclude import pair_keys
from transgnn.kernels.hashing import GOLDEN, mix
from transgnn.kernels.known import are_known
from transgnn.kernels.rows import unit_rows
from transgnn.loader.loader import Loader
from transgnn.loader.seeds import Seeds
from transgnn.tasks.edges import EdgeTask
from transgnn.tasks.levels.level import Level, Predictor, Scores


class Unit(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return functional.normalize(x.float())


class Links(Level):
    unit, to_validate = "edge", "Raise task.val_share."

    def head(self, task: EdgeTask) -> nn.Module:
        return Unit()

    def epoch(self, loader: Loader, number: int, group: Group) -> "EdgeEpoch":
        return EdgeEpoch(loader, number, group)

    def validate(
        self, task: EdgeTask, model: Predictor, group: Group, mixes: tuple[float, ...]
    ) -> Scores:
        states = model.embeddings()  # an epoch reads every edge many times, and a sweep once
        return group.agree(task.rank(self.graph, Split.VAL, states, True) if group.leads else {})

    def evaluate(self, task: EdgeTask, model: Predictor, part: Split) -> tuple[Scores, Scores]:
        return task.rank(self.graph, part, model.embeddings()), task.rank(self.graph, part, None)

    def exported(self, embeddings: np.ndarray, first: int, item_length: float) -> np.ndarray:
        """Their inner products are the scores: all have length 1, but for an item's power."""
        users, items = np.split(embeddings, [max(self.graph.ends[1].start - first, 0)])
        lengths = np.linalg.norm(items, axis=1, keepdims=True) ** np.float32(item_length)
        return np.concatenate([unit_rows(users), unit_rows(items) * lengths])


class EdgeEpoch:
    def __init__(self, loader: Loader, number: int, group: Group) -> None:
        spec, graph = loader.spec, loader.graph
        self.loader, self.group, (users, self.items) = loader, group, graph.ends
        count = graph.count(Split.TRAIN, spec.seed)
        self.size = min(spec.loader.batch_size, count)
        self.negatives = min(spec.task.negatives, len(self.items))
        self.stored = int(graph.outgoing.ptr[users.stop])  # the places that an edge is drawn from
        self.edges = loader.tensors.outgoing
        self.hard = int(spec.task.hard_negatives * self.negatives)
        self.is_typed = spec.task.score != "cosine"
        steps = -(-count // spec.loader.batch_size)
        keys = np.random.default_rng([spec.seed, number]).integers(2**32, size=(steps, 3))
        self.keys = torch.from_numpy(keys[:, :2].copy()).to(loader.tensors.device)
        self.dropout_seeds: list[int] = mix(keys[:, 2] + group.rank * GOLDEN).tolist()

    def __len__(self) -> int:
        return len(self.keys)

    def inputs(self, step: int) -> tuple[Tensor, ...]:
        return (self.keys[step],)

    def seeds(self, *inputs: Tensor) -> Seeds:
        (loader_key, key), edges, device = inputs[0], self.edges, self.loader.device
        numbers = _numbers(key, self.size + self.negatives + 1)
        places = (numbers[: self.size] % self.stored).sort().values
        # The types lie beside the incoming edges, whose rows are the targets'.
        lists = self.loader.tensors.neighbours if self.is_typed else edges
        ends = places_after(lists.ptr, places).int() - 1, lists.indices[places]
        sources, targets = ends[::-1] if self.is_typed else ends
        pool = self._pool(numbers[self.size :])
        pool = self._with_hard(pool, targets, mix(key)) if self.hard else pool
        # Every worker excludes the whole batch, both ways, so that their number changes no message.
        exclude = (
            torch.cat([pair_keys(sources, targets), pair_keys(targets, sources)]).sort().values
        )
        own = slice(self.group.rank, None, self.group.size)
        sources, targets = sources[own], targets[own]
        types = (
            self.loader.tensors.one_type(places, numbers[: self.size] >> 32)
            if self.is_typed
            else None
        )
        nodes = torch.cat([sources, targets, pool])
        if self.loader.is_resident:  # repeats stay, and so does the shape
            index = torch.arange(len(nodes), device=device)
        else:
            nodes, index = nodes.unique(return_inverse=True)
        return Seeds(
            nodes=nodes,
            key=loader_key,
            labels=are_known(edges, sources, pool).to(device),
            weights=torch.full((len(sources),), 1 / self.size, device=device),
            index=index.to(device),
            exclude=exclude,
            types=None if types is None else types[own].to(device),
        )

    def _with_hard(self, pool: Tensor, targets: Tensor, key: Tensor) -> Tensor:
        """Replace some by neighbours of the step's targets; among items, by theirs in turn."""
        numbers, places = (
            _numbers(key, 3 * self.hard).view(3, -1),
            torch.arange(self.hard, device=pool.device),
        )
        nodes = targets[numbers[0] % len(targets)]
        for chances in numbers[1 : 2 + self.loader.graph.facts.bipartite]:
            starts, stops = self.edges.bounds(nodes)
            at = (starts + chances % (stops - starts).clamp(min=1)).clamp(
                max=len(self.edges.indices) - 1
            )
            nodes = torch.where(stops > starts, self.edges.indices[at], nodes)
        return pool.index_copy(0, places * len(pool) // self.hard, nodes).sort().values

    def _pool(self, numbers: Tensor) -> Tensor:
        """Return sorted negatives: one from each equal slice of the items, so that none repeats.

        The slices are turned by the last number, which makes every item equally likely.
        """
        count = len(self.items)
        bounds = torch.arange(self.negatives + 1, device=numbers.device) * count // self.negatives
        drawn = (bounds[:-1] + numbers[:-1] % bounds.diff() + numbers[-1] % count) % count
        return (self.items.start + drawn).int().sort().values


def _numbers(key: Tensor, count: int) -> Tensor:
    """Return random numbers of 63 bits."""
    halves = mix(mix(torch.arange(2 * count, device=key.device) * GOLDEN + key) ^ key)
    return (halves[:count] >> 1 << 32) + halves[count:]
