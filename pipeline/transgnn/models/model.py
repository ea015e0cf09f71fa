"""A model together with its task: what is trained, and what is saved."""

from dataclasses import dataclass

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from transgnn.config.spec import RunSpec
from transgnn.graph.prepared import Prepared
from transgnn.kernels.dropout import dropout
from transgnn.loader.batch import Batch
from transgnn.models.encoder import Encoder
from transgnn.models.layers.place import InputDims
from transgnn.storage.folder import Folder
from transgnn.tasks.kinds import level_of, task_of
from transgnn.tasks.task import NodeTask

WEIGHTS = "model.safetensors"
IDS = "ids"  # float32 [nodes, hidden + 1], as `IdEmbeddings` holds them
# That encoding of the graph that trained, and whose each row is.
COMMUNITY, COMMUNITY_HASHES = "community", "community_hashes"


class Model(nn.Module):
    """An encoder, and the head that the task's level puts on it."""

    def __init__(self, spec: RunSpec, prepared: Prepared) -> None:
        super().__init__()
        self.task = task_of(spec, prepared.graph)
        self.encoder = Encoder(spec, InputDims.of(prepared, spec))
        self.head = level_of(spec, prepared.graph).head(self.task)
        self.dropout = spec.model.dropout

    def forward(self, batch: Batch) -> Tensor:
        """Return the outputs of the layers, without the bypass."""
        return self._through_head(batch, self.encoder.states(batch))

    def final(self, batch: Batch) -> Tensor:
        """Return them as inference does, with any bypass mixed in."""
        return self(batch) if batch.examples else self.head(self.encoder(batch)).float()

    def detached(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the outputs without the last layer, and with it. The second trains it alone."""
        below, block = self.encoder.states(batch, -1), batch.blocks[-1]
        without = self._through_head(batch, block.centres(below))
        top = self.encoder.layers[-1](below.detach(), block)
        return without, self._through_head(batch, top, fixed=True)

    def bypassed(self, batch: Batch) -> Tensor:
        """Return the outputs of the bypass, which train it alone."""
        assert self.encoder.bypass is not None
        return self._through_head(batch, self.encoder.bypass.of_batch(batch), fixed=True)

    def _through_head(self, batch: Batch, h: Tensor, fixed: bool = False) -> Tensor:
        h = dropout(batch.at_seeds(h), self.dropout * self.training)
        if fixed:
            return torch.func.functional_call(self.head, self.head.state_dict(), h).float()
        return (self.head(h, batch) if batch.examples else self.head(h)).float()

    @property
    def node_task(self) -> NodeTask:
        assert isinstance(self.task, NodeTask)
        return self.task

    @torch.no_grad()
    def outputs(self, embeddings: np.ndarray) -> Tensor:
        return self.head(torch.tensor(embeddings))


@dataclass(frozen=True)
class SavedModel:
    """A handle on trained weights, and on the graph to run them on."""

    spec: RunSpec
    prepared: Prepared
    folder: Folder

    def load(self) -> Model:
        with torch.random.fork_rng(devices=[]):
            model = Model(self.spec, self.prepared)
        model.load_state_dict(load_file(self.folder.local(WEIGHTS)))
        return model.eval()
