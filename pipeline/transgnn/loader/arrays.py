"""A prepared graph as tensors: maps of the store on the CPU, copies on a GPU."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from transgnn.config.plan import needs
from transgnn.config.schema import Config
from transgnn.errors import InputError
from transgnn.graph.features import Features, SparseFeatures, dense
from transgnn.graph.prepared import NODE_ENCODINGS, Prepared
from transgnn.kernels.sparse_linear import SparseRows
from transgnn.kernels.table import as_tensor
from transgnn.loader.batch import Rows
from transgnn.preprocess.space import chunks


def choose_device(setting: str) -> torch.device:
    if setting == "cpu" or (setting == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise InputError("train.device is cuda, but torch finds no GPU.\nSet train.device=auto.")
    return torch.device("cuda", torch.cuda.current_device())


def state_type(device: torch.device) -> torch.dtype:
    fast = device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.bfloat16 if fast else torch.float32


def mixed_precision(device: torch.device) -> torch.autocast:
    enabled = state_type(device) == torch.bfloat16
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled, cache_enabled=False)


def rows_on(device: torch.device, x: Features) -> Rows:
    """Return features or states as a model on `device` reads them."""
    if device.type == "cpu":
        if isinstance(x, SparseFeatures):
            return SparseRows(x.ptr, x.indices, as_tensor(x.values), x.width)
        return as_tensor(x)
    rows = torch.empty(x.shape, dtype=state_type(device), device=device)
    for nodes in chunks(range(x.shape[0]), x.shape[1]):
        part = slice(nodes[0], nodes[-1] + 1)
        rows[part] = as_tensor(x[part] if isinstance(x, np.ndarray) else dense(x[nodes])).to(device)
    return rows


@dataclass(frozen=True)
class Lists:
    """Node i may read indices[ptr[i]:ptr[i + 1]]: its neighbours, or its samples."""

    ptr: Tensor
    indices: Tensor
    values: Tensor | None  # beside the indices: similarities, or hops

    @staticmethod
    def of_samples(samples: Tensor, hops: Tensor | None) -> "Lists":
        ptr = torch.arange(len(samples) + 1, device=samples.device) * samples.shape[1]
        return Lists(ptr, samples.reshape(-1), None if hops is None else hops.reshape(-1))


class Arrays:
    def __init__(self, prepared: Prepared, config: Config, device: torch.device) -> None:
        self.prepared, self.device = prepared, device
        self.num_nodes, edges = prepared.graph.num_nodes, prepared.graph.incoming
        wanted = needs(config, self.num_nodes)

        def put(array: np.ndarray) -> Tensor:
            return as_tensor(array).to(device)

        def optional(kind: str) -> Tensor | None:
            return put(prepared.array(kind)) if kind in wanted else None

        self.features = rows_on(device, prepared.features)
        self.neighbours = Lists(put(edges.ptr), put(edges.indices), optional("similarity"))
        self.samples, self.hops = optional("samples"), optional("hops")
        self.encodings = {
            kind: put(prepared.array(kind, "values")) for kind in NODE_ENCODINGS if kind in wanted
        }

    def encodings_of(self, nodes: Tensor) -> Tensor | None:
        parts = [values[nodes] for values in self.encodings.values()]
        return torch.cat(parts, 1) if parts else None
