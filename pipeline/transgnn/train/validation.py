"""Score the model during training."""

import torch
from numpy import ndarray
from torch import Tensor

from transgnn.execution.group import Group
from transgnn.graph.split import Split
from transgnn.loader.devices import mixed_precision
from transgnn.loader.loader import Loader
from transgnn.models.model import Model
from transgnn.tasks.kinds import level_of
from transgnn.tasks.levels.level import Scores
from transgnn.train.refresh import all_states

EXACT_EDGES = 300_000  # up to here, every neighbour is read, as in the final evaluation


def selection_key(scores: Scores, monitor: str, epoch: int) -> list[float]:
    """Return what the best epoch has most of. Without validation, the last one is the best."""
    first = -scores["calibrated_loss"] if "calibrated_loss" in scores else scores.get(monitor, 0.0)
    return [first, -scores.get("loss", -epoch)]


class Validation:
    """A `Predictor` that makes the same draws each time, so that epochs compare fairly."""

    def __init__(self, model: Model, loader: Loader, group: Group) -> None:
        self.model, self.loader, self.group = model, loader, group
        self.level = level_of(loader.spec, loader.graph)
        self.is_empty = not self.level.count(Split.VAL)

    @torch.no_grad()
    def __call__(self) -> Scores:
        """Return the scores, and give the bypass the mix that they were reached with."""
        if self.is_empty:
            return {}
        bypass = self.model.encoder.bypass
        mixes = bypass.mixes(bool(self.loader.spec.train.consistency)) if bypass else ()
        scores = self.level.validate(self.model.task, self, self.group, mixes)
        if bypass:
            bypass.mix.fill_(scores["mix"])
        return scores

    def embeddings(self) -> Tensor:
        return all_states(self.model.encoder, self.loader, self.group)

    def outputs(self, nodes: ndarray) -> Tensor:
        model, loader, group = self.model.eval(), self.loader, self.group
        ways = [model.forward, model.bypassed][: 1 + bool(model.encoder.bypass)]
        exact = loader.graph.facts.num_edges + loader.graph.num_nodes <= EXACT_EDGES
        exact &= not loader.spec.reads_events
        # Without gradients, three batches take about the memory of one, but for their features.
        batches = 1 if loader.plan.pieces > 1 or loader.plan.host_rows else 3
        size = -(-batches * loader.spec.loader.batch_size // (group.size * loader.plan.pieces))
        size = len(nodes) if exact else size
        asked = torch.from_numpy(nodes).int().to(loader.device)
        outputs = None
        for first in range(0, len(nodes), group.size * size):
            part = slice(first + group.rank * size, first + (group.rank + 1) * size)
            # A worker with no nodes left still asks for one: the others may need its rows.
            own = asked[part]
            batch = loader.batch(self.level.seeds(own if len(own) else asked[:1]), exact)
            batch = loader.ids.attach(batch) if loader.ids else batch
            with mixed_precision(loader.device):
                made = torch.stack([way(batch)[: len(own)] for way in ways])
            del batch  # before the next is gathered
            if outputs is None:
                outputs = made.new_zeros(len(ways), len(nodes), made.shape[2])
            outputs[:, part] = made
        assert outputs is not None
        return group.sum(outputs)
