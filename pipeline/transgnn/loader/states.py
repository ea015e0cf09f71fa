"""What the last refresh left for training to read."""

from typing import Any

from torch import Tensor

from transgnn.kernels.csr import Csr


class StateCache:
    """By layer: its updated samples, and all nodes' states before it."""

    def __init__(self, in_place: bool) -> None:
        """With `in_place`, new results go where the last were: a captured step reads them there."""
        self.in_place = in_place
        self.samples: dict[int, Csr] = {}
        self.states: dict[int, Tensor] = {}
        self.tables: dict[int, list[Tensor]] = {}  # that those were made from
        self.shelf: Any = None  # where sweeps put their tables, if not with each worker

    def keep_states(self, layer: int, states: Tensor) -> None:
        if self.in_place and layer in self.states:
            self.states[layer].copy_(states)
        else:
            self.states[layer] = states

    def keep_samples(self, layer: int, samples: Csr) -> None:
        if not (self.in_place and (old := self.samples.get(layer))):
            self.samples[layer] = samples
            return
        old.indices.copy_(samples.indices)
        if old.hops is not None and samples.hops is not None:
            old.hops.copy_(samples.hops)
