"""Score exact embeddings on what was held out, beside a baseline that needs no training."""

from dataclasses import dataclass
from typing import Any

import torch
from numpy import ndarray
from torch import Tensor

from transgnn.execution.shards import ranges
from transgnn.graph.split import Split
from transgnn.loader.remote import tensor_of
from transgnn.models.model import Model, SavedModel
from transgnn.storage.folder import Folder
from transgnn.storage.spread import spread
from transgnn.tasks.kinds import level_of

CHUNK = 2**16


@dataclass(frozen=True)
class Stored:
    """A `Predictor` whose embeddings are computed already."""

    model: Model
    x: ndarray
    on_gpu: Tensor | None  # the same again, if a GPU still holds them and can rank there
    made: ndarray | None = None  # the examples' outputs, where embeddings do not give them

    def embeddings(self) -> Tensor:
        return tensor_of(self.x) if self.on_gpu is None else self.on_gpu

    def outputs(self, nodes: ndarray) -> Tensor:
        if self.made is not None:
            return torch.from_numpy(self.made[nodes])[None]
        chunks = ranges(range(len(nodes)), CHUNK)
        return torch.cat([self.model.outputs(self.x[nodes[at]]) for at in chunks])[None]


def scores(saved: SavedModel, outputs: Folder, on_gpu: Tensor | None = None) -> dict[str, Any]:
    made = spread(outputs, "outputs") if saved.spec.reads_events else None
    stored = Stored(saved.load(), spread(outputs, "x"), on_gpu, made)
    level, task = level_of(saved.spec, saved.prepared.graph), stored.model.task
    chosen = task.settle(level.graph, stored.embeddings())
    val, test = (level.evaluate(task, stored, part) for part in (Split.VAL, Split.TEST))
    baselines = {task.baseline: {"val": val[1], "test": test[1]}}
    return {"val": val[0], "test": test[0], "baselines": baselines} | chosen
