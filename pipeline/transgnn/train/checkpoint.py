"""Everything that training needs to go on exactly, in one file that is replaced atomically.

Random numbers follow from the position, and the sample tables and stored states from the weights
of the last refresh. So the file's size depends on neither the graph nor the workers. Id embeddings
lie beside it, in the snapshots that it names.
"""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from transgnn.storage.artifact import FORMATS, check_format
from transgnn.storage.checksums import checksum
from transgnn.storage.files import Damaged
from transgnn.storage.folder import Folder

NAME = "checkpoint.safetensors"

Weights = dict[str, Tensor]


@dataclass
class TrainState:
    epoch: int = 0  # finished epochs
    step: int = 0  # finished steps of the next one
    loss: float = 0.0  # the sum over those steps
    seconds: float = 0.0  # and their time
    costs: dict[str, float] = field(default_factory=dict)  # and their `BatchStats`
    snapshots: dict[str, str] = field(default_factory=dict)  # by the group of weights
    best_epoch: int = 0
    best_score: list[float] = field(default_factory=list)
    history: list[dict[str, Any]] = field(default_factory=list)


@dataclass
class Checkpoint:
    state: TrainState = field(default_factory=TrainState)
    weights: Weights = field(default_factory=dict)
    best: Weights = field(default_factory=dict)
    refreshed: Weights = field(default_factory=dict)  # as they were at the last refresh
    optimizer: Weights = field(default_factory=dict)


GROUPS = ("weights", "best", "refreshed", "optimizer")


def write_weights(
    folder: Folder, name: str, tensors: Weights, metadata: dict[str, str] | None = None
) -> None:
    folder.write_bytes(name, save({k: t.contiguous().cpu() for k, t in tensors.items()}, metadata))


def write_checkpoint(folder: Folder, checkpoint: Checkpoint) -> None:
    tensors = {
        f"{group}/{name}": tensor.detach().cpu()
        for group in GROUPS
        for name, tensor in getattr(checkpoint, group).items()
    }
    state = json.dumps(asdict(checkpoint.state))
    metadata = {"format": str(FORMATS["checkpoint"]), "position": state}
    write_weights(folder, NAME, tensors, metadata | {"checksum": _checksum(tensors, state)})


def read_checkpoint(folder: Folder) -> Checkpoint | None:
    if not folder.exists(NAME):
        return None
    try:
        with safe_open(folder.local(NAME), "pt") as file:
            metadata = file.metadata()
            check_format("checkpoint", int(metadata["format"]), folder / NAME)
            tensors = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
        checkpoint = Checkpoint(TrainState(**json.loads(metadata["position"])))
        if metadata.get("checksum") not in (None, _checksum(tensors, metadata["position"])):
            raise ValueError
    except (SafetensorError, ValueError, KeyError, TypeError):
        raise Damaged(f"{folder / NAME} is damaged.\nRemove it to train afresh.") from None
    for key, tensor in tensors.items():
        group, name = key.split("/", 1)
        getattr(checkpoint, group)[name] = tensor
    return checkpoint


def _checksum(tensors: Weights, state: str) -> str:
    values = (
        tensors[key].flatten().contiguous().view(torch.uint8).numpy() for key in sorted(tensors)
    )
    return checksum([state.encode(), *(key.encode() for key in sorted(tensors)), *values])
