"""A run's final outputs: the head's, as validation calibrated them, or those of the blend."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from transgnn.baselines.labels.pool import Pool
from transgnn.execution.shards import ranges
from transgnn.models.model import Model
from transgnn.storage.artifact import Artifact, Facts
from transgnn.storage.folder import Folder
from transgnn.storage.spread import spread

NETWORK = "network"
CHUNK = 2**16


@dataclass(frozen=True)
class Blended:
    embeddings: Folder
    folder: Folder | None = None  # of the blend, which has the array `outputs` if it needs one
    applied: Facts | None = None  # its `offsets`, and its `pool` unless that array has all

    @staticmethod
    def of(embeddings: Folder, blend: Artifact | None) -> "Blended":
        return Blended(embeddings, *((blend.folder, blend.facts["applied"]) if blend else ()))

    def network(self, model: Model, nodes: ndarray) -> ndarray:
        if model.task.facts.events:  # whose head reads more than the embeddings
            return spread(self.embeddings, "outputs")[nodes]
        x, chunks = spread(self.embeddings, "x"), ranges(range(len(nodes)), CHUNK) or [range(0)]
        return np.concatenate([model.outputs(x[nodes[at]]).numpy() for at in chunks])

    def outputs(self, model: Model, nodes: ndarray) -> Tensor:
        """This also gives the model's task its threshold."""
        model.node_task.offsets = torch.tensor(self.applied["offsets"]) if self.applied else 0.0
        if not (self.applied and self.folder):
            return torch.from_numpy(self.network(model, nodes))
        if "pool" not in self.applied or len((pool := Pool(**self.applied["pool"])).weights) > 1:
            return torch.from_numpy(spread(self.folder, "outputs")[nodes])
        return torch.from_numpy(pool({NETWORK: self.network(model, nodes)}))
