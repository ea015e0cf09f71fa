"""A prepared graph's tables as tensors: maps of the store, copies on a GPU, or `Remote`."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from transgnn.config.spec import RunSpec
from transgnn.graph.features import Features, SparseFeatures
from transgnn.graph.prepared import Prepared
from transgnn.kernels.csr import Csr
from transgnn.kernels.sparse_linear import SparseRows, padded_length
from transgnn.loader.batch import Rows
from transgnn.loader.devices import CPU, deliver
from transgnn.loader.remote import Steps, tensor_of
from transgnn.loader.sources import FILL_ROWS, joined

MOST_POINTERS = 2**20  # of the samples' lists that are kept on a host


def rows_on(device: torch.device, x: Features) -> Rows:
    """Return features or states as they are on the CPU, or copied to a GPU in its precision."""
    if isinstance(x, SparseFeatures):
        ptr, indices, values = map(tensor_of, (x.ptr, x.indices, x.values))
        padded = 0 if device == CPU else padded_length(x.ptr)
        return SparseRows(ptr, indices, values, x.width, padded).to(device)
    if device == CPU:
        return tensor_of(x)
    return joined((deliver(part, device) for part in tensor_of(x).split(FILL_ROWS)), len(x))


class GraphTensors:
    """What sampling reads, all on one device."""

    def __init__(self, prepared: Prepared, spec: RunSpec, device: torch.device) -> None:
        self.prepared, self.device = prepared, device
        edges, sums = prepared.graph.incoming, prepared.graph.edge_values("weight_sums")
        weights = None if sums is None else self.put(sums)
        self.neighbours = Csr(self.put(edges.ptr), self.put(edges.indices), weights)
        self.lists = {"neighbours": self.neighbours}  # by what a layer reads
        self.samples, self.hops = (
            self.put(prepared.array(kind)) if kind in spec.needs else None
            for kind in ("samples", "hops")
        )
        if self.samples is not None:
            self.lists["samples"] = self.lists_of(self.samples, self.hops)
        self.known = self.put(prepared.array("known", "labels")) if spec.reads_labels else None
        self.encodings = [self.put(prepared.array(kind, "values")) for kind in spec.encodings]

    def put(self, array: np.ndarray) -> Tensor:
        return tensor_of(array).to(self.device)

    @cached_property
    def outgoing(self) -> Csr:
        graph = self.prepared.graph
        if not graph.facts.directed:
            return self.neighbours
        return Csr(self.put(graph.outgoing.ptr), self.put(graph.outgoing.indices))

    @cached_property
    def landmarks(self) -> tuple[Tensor, Tensor]:
        to, away = (self.put(self.prepared.array("landmarks", name)) for name in ("to", "from"))
        return to, away

    def one_type(self, places: Tensor, chances: Tensor) -> Tensor:
        """Return one of the types of each of those incoming edges."""
        if not self.prepared.graph.facts.edge_types:
            return torch.zeros_like(places)
        relations, ptr, members = self._types
        sets = relations[places].long()
        return members[ptr[sets] + chances % (ptr[sets + 1] - ptr[sets])]

    @cached_property
    def _types(self) -> tuple[Tensor, ...]:
        graph = self.prepared.graph
        ptr = np.cumsum([0, *map(len, graph.facts.relations)])
        arrays: Any = graph.edge_values("relations"), ptr, np.concatenate(graph.facts.relations)
        return tuple(map(self.put, arrays))

    def lists_of(self, samples: Tensor, hops: Tensor | None) -> Csr:
        return Csr(
            self._sample_ptr, samples.flatten(), hops=None if hops is None else hops.flatten()
        )

    @cached_property
    def _sample_ptr(self) -> Any:
        assert self.samples is not None
        count, k = self.samples.shape
        if self.device == CPU and (count > MOST_POINTERS or not isinstance(self.samples, Tensor)):
            return Steps(count, k)
        return torch.arange(count + 1, device=self.device).mul_(k)
