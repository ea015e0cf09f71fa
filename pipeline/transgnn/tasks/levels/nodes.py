"""Labelled nodes as examples: which each worker takes at each step, and how they are scored."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from transgnn.config.spec import RunSpec
from transgnn.execution.group import Group
from transgnn.graph.examples import Examples
from transgnn.graph.split import Split
from transgnn.loader.loader import Loader
from transgnn.loader.seeds import Seeds
from transgnn.tasks.levels.level import Epoch, Level, Predictor, Scores
from transgnn.tasks.task import NodeTask

MIN_VALIDATED = 5000  # if there are as many; beyond it, no more than there are to train
# The calibrated loss is the lowest with the outputs times one of these. Accuracy jumps by chance,
# and the plain loss punishes a model that is right but too sure.
FACTORS = (1.0, 0.7, 0.5, 0.35, 0.25)


class Nodes(Level):
    unit = "labelled node"
    to_validate = "Mark labelled nodes as val, or remove data.nodes.split."

    def examples(self, part: Split) -> Examples:
        return self.graph.examples(part, self.spec.seed)

    @cached_property
    def _trained(self) -> Examples:
        return self.examples(Split.TRAIN)

    @cached_property
    def _validated(self) -> Examples:
        return self.validated(self.examples(Split.VAL))

    def validated(self, held_out: Examples) -> Examples:
        """Return those that score each epoch."""
        order = np.random.default_rng(self.spec.seed).permutation(len(held_out))
        return held_out[order[: max(self.count(Split.TRAIN), MIN_VALIDATED)]]

    def fit(self, task: NodeTask) -> None:
        task.fit(self._trained.labels, self.spec.task.class_weights == "balanced")

    def head(self, task: NodeTask) -> nn.Module:
        return nn.Linear(self.spec.model.hidden, task.outputs)

    def epoch(self, loader: Loader, number: int, group: Group) -> Epoch:
        nodes, labels = self._trained.items, self.graph.labels
        return plan_epoch(self.spec, number, nodes, labels, group, loader.device)

    def validate(
        self, task: NodeTask, model: Predictor, group: Group, mixes: tuple[float, ...]
    ) -> Scores:
        """The mix is the one with the lowest loss, calibrated if that is measured."""
        outputs, tried = model.outputs(self._validated.items), mixes or (0.0,)
        labels = torch.from_numpy(self._validated.labels).to(outputs.device)
        factors = FACTORS if task.monitor == "accuracy" else FACTORS[:1]

        def mixed(mix: float) -> Tensor:
            """The head is linear, so mixing its outputs is mixing the embeddings."""
            return outputs[0].lerp(outputs[-1], mix)

        means = [task.loss(by * mixed(mix), labels).mean() for mix in tried for by in factors]
        losses = dict(zip(tried, torch.stack(means).view(len(tried), -1).tolist(), strict=True))
        mix = min(losses, key=lambda mix: min(losses[mix]))
        found = {"loss": losses[mix][0]} | task.metrics(mixed(mix).cpu(), self._validated.labels)
        if len(factors) > 1:
            found["calibrated_loss"] = min(losses[mix])
        return found | ({"mix": mix} if mixes else {})

    def evaluate(self, task: NodeTask, model: Predictor, part: Split) -> tuple[Scores, Scores]:
        if not (scored := self.examples(part)):
            return {}, {}
        guess = task.guess((self._trained or scored).labels)
        guesses = torch.tensor(guess, dtype=torch.float32).expand(len(scored), -1)
        outputs = model.outputs(scored.items)[0]
        return task.metrics(outputs, scored.labels), task.metrics(guesses, scored.labels)


@dataclass
class NodeEpoch:
    """Rows are steps. All have one length: short ones are padded with nodes of weight 0."""

    nodes: Tensor  # int32 [steps, labelled + unlabelled]
    weights: Tensor  # like `nodes`; over all workers, each part of a step adds up to 1
    keys: Tensor  # int64 [steps], for the loader
    labels: Tensor  # [steps, labelled, ...]
    dropout_seeds: list[int]
    hidden: Tensor | None = None  # int32 [steps, batch]: all workers' labelled nodes, sorted

    def __len__(self) -> int:
        return len(self.keys)

    def inputs(self, step: int) -> tuple[Tensor, ...]:
        parts = (self.nodes, self.keys, self.labels, self.weights, self.hidden)
        return tuple(part[step] for part in parts if part is not None)

    def seeds(self, *inputs: Tensor) -> Seeds:
        nodes, key, labels, weights, *hidden = inputs
        return Seeds(nodes, key, labels, weights, hidden=hidden[0] if hidden else None)


def plan_epoch(
    spec: RunSpec,
    epoch: int,
    train: np.ndarray,
    labels: np.ndarray,
    group: Group,
    device: torch.device,
) -> NodeEpoch:
    num_nodes = len(labels)
    random, size = np.random.default_rng([spec.seed, epoch]), spec.loader.batch_size
    steps = -(-len(train) // size)
    parts, hidden = [_deal(order := random.permutation(train), steps, group)], None
    if spec.reads_labels:
        batches, weights = _deal(order, steps, Group())
        batches = np.sort(np.where(weights > 0, batches, batches[:, :1]))
        hidden = torch.from_numpy(batches).to(device)
    keys = random.integers(2**32, size=steps)
    if spec.train.consistency:
        count = min(size, num_nodes)
        others = [random.choice(num_nodes, count, replace=False) for _ in range(steps)]
        parts.append(_deal(np.concatenate(others), steps, group))
    seeds, weights = (np.concatenate(part, axis=1) for part in zip(*parts, strict=True))
    arrays = (seeds, weights, keys, labels[parts[0][0]])
    seeds_on, weights_on, keys_on, labels_on = (torch.from_numpy(x).to(device) for x in arrays)
    dropout_seeds = np.random.default_rng([spec.seed, epoch, 1 + group.rank]).integers(
        2**32, size=steps
    )
    return NodeEpoch(seeds_on, weights_on, keys_on, labels_on, dropout_seeds.tolist(), hidden)


def _deal(nodes: np.ndarray, steps: int, group: Group) -> tuple[np.ndarray, np.ndarray]:
    """Cut `nodes` into batches that differ by one at most, and take this worker's part of each."""
    width = -(-len(nodes) // (steps * group.size))
    seeds = np.full((steps, width), nodes[0], np.int32)
    weights = np.zeros((steps, width), np.float32)
    for step, batch in enumerate(np.array_split(nodes, steps)):
        mine = batch[group.rank :: group.size]
        seeds[step, : len(mine)], weights[step, : len(mine)] = mine, 1 / len(batch)
    return seeds, weights
