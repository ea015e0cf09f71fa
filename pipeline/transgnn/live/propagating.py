"""Compute again, a layer at a time, the states that a change moves by more than a tolerance.

How far a state has moved is its change over its length. A node expects its own, and the mean of
those that it reads. What is too little to compute is owed, and adds up from update to update.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from transgnn.config.spec import LayerSpec, RunSpec
from transgnn.errors import InputError
from transgnn.execution.shards import ranges
from transgnn.graph.features import Features, SparseFeatures
from transgnn.kernels.keyed import UNIT
from transgnn.kernels.table import Table
from transgnn.live.patches import Lists
from transgnn.live.sampling import key_rows
from transgnn.live.world import World
from transgnn.loader.batch import Block, Rows
from transgnn.loader.devices import CPU, deliver, mixed_precision
from transgnn.loader.sampler import LIGHTEST
from transgnn.loader.tensors import rows_on
from transgnn.models.encoder import Encoder
from transgnn.preprocess.keys import Keys

Amounts = tuple[ndarray, ndarray]  # some nodes, and how far each has moved
CHUNK_VALUES = 2**23
SCANNED = 2**18  # nodes, for those that have some as samples
MAX_ENTRIES = 2**22  # that one layer reads for a request


class TooLarge(InputError):
    """A request would cost more than its limit."""


@dataclass(frozen=True)
class Causes:
    new: ndarray
    changed: ndarray  # whose features are others, the new ones too
    rewired: Amounts
    resampled: ndarray


class Propagator:
    def __init__(self, spec: RunSpec, encoder: Encoder, device: torch.device) -> None:
        self.spec, self.encoder, self.device = spec, encoder, device

    def run(self, world: World, causes: Causes, tolerance: float, asked: ndarray | None) -> ndarray:
        """Return the nodes whose embeddings were computed. With `asked`, only those matter."""
        layers, old = self.spec.layers, world.names.count - len(causes.new)
        always = causes.new if asked is None else np.union1d(asked, causes.new)
        moved, nodes = (own := causes.changed[causes.changed < old], np.ones(len(own))), always
        for depth, layer in enumerate(layers):
            parts = [moved, *self._expected(world, depth, moved, causes, asked is None)]
            due, at = np.unique(np.concatenate([x for x, _ in parts]), return_inverse=True)
            amounts = np.bincount(at, np.concatenate([x for _, x in parts]), len(due))
            amounts = amounts.astype(float)  # of nothing, the count is whole
            due, amounts = due[due < old], amounts[due < old]
            if asked is None:
                amounts += world[f"owed_{depth}"][due]
                owed = np.append(amounts * (amounts <= tolerance), np.zeros(len(causes.new)))
                world.put(f"owed_{depth}", np.append(due, causes.new), owed.astype(np.float32))
            nodes = due[amounts > tolerance]
            if asked is not None and depth >= len(layers) - 2:
                is_last = depth + 1 == len(layers)
                read = always if is_last else self._read(world, depth + 1, always)["others"]
                nodes = np.intersect1d(nodes, read)
            nodes = np.union1d(nodes, always)
            made = self._states(world, depth, layer, nodes, is_limited=asked is not None)
            before = world[f"states_{depth}"][kept := nodes[nodes < old]]
            change = np.linalg.norm(made[: len(kept)] - before, axis=1)
            moved = kept, (change / np.linalg.norm(before, axis=1).clip(1e-9)).clip(max=1)
            world.put(f"states_{depth}", nodes, made)
        return nodes

    def _expected(
        self, world: World, depth: int, moved: Amounts, causes: Causes, is_whole: bool
    ) -> list[Amounts]:
        reads = self.spec.layers[depth].reads
        found = [causes.rewired] * (reads == "neighbours" or not depth)
        if reads == "neighbours" and (is_whole or depth + 1 < len(self.spec.layers)):
            readers = world["outgoing"].take(moved[0], None if is_whole else SCANNED)
            shares = moved[1][readers.owners()] / (world["incoming"].lengths(readers["others"]) + 1)
            found.append((readers["others"], shares))
        if reads == "samples":
            found.append((causes.resampled, np.ones(len(causes.resampled))))
            found += (
                self._through_samples(world, depth, moved) if is_whole and len(moved[0]) else []
            )
        return found

    def _through_samples(self, world: World, depth: int, moved: Amounts) -> list[Amounts]:
        amounts, found = np.zeros(world.names.count + 1, np.float32), []  # the last is for -1
        amounts[moved[0]] = moved[1] / (self.spec.samples.k + 1)
        for some in ranges(range(world.names.count), SCANNED):
            nodes = np.arange(some.start, some.stop)
            sums = amounts[self._table(world, depth, "samples")[nodes]].sum(1)
            found.append((nodes[sums > 0], sums[sums > 0]))
        return found

    def _table(self, world: World, depth: int, name: str) -> Any:
        """Return the samples or hops of the last update of them, up to that layer."""
        names = (f"{name}_{at}" for at in range(depth, -1, -1))
        return world[next((x for x in names if x in world.arrays), name)]

    def _read(self, world: World, depth: int, nodes: ndarray) -> Lists:
        layer = self.spec.layers[depth]
        if layer.reads == "neighbours":
            return world["incoming"].take(nodes)
        if layer.reads == "nothing":
            return Lists(np.zeros(len(nodes) + 1, int), {"others": np.empty(0, np.int32)})
        names = {"others": "samples"} | ({"hops": "hops"} if "hops" in world.arrays else {})
        columns = {x: self._table(world, depth, y)[nodes].reshape(-1) for x, y in names.items()}
        return Lists(np.arange(len(nodes) + 1) * self.spec.samples.k, columns)

    def _states(
        self, world: World, depth: int, layer: LayerSpec, nodes: ndarray, is_limited: bool
    ) -> ndarray:
        sizes = np.full(len(nodes), 1 + self.spec.samples.k * (layer.reads == "samples"))
        sizes += world["incoming"].lengths(nodes) if layer.reads == "neighbours" else 0
        if is_limited and sizes.sum() > MAX_ENTRIES:
            raise TooLarge(f"these rows move over {MAX_ENTRIES:,} edges.\nUse `transgnn update`.")
        width = max(self.spec.model.hidden, 0 if world.facts.sparse else world.facts.num_features)
        cuts = np.flatnonzero(np.diff(sizes.cumsum() * width // CHUNK_VALUES)) + 1
        if not len(nodes):
            return world[f"states_{depth}"][nodes]
        return np.concatenate([self._chunk(world, depth, layer, x) for x in np.split(nodes, cuts)])

    @torch.no_grad()
    def _chunk(self, world: World, depth: int, layer: LayerSpec, nodes: ndarray) -> ndarray:
        """Each entry gets a row of its own, with the targets' first."""
        lists, encoder = self._read(world, depth, nodes), self.encoder
        others, count = lists["others"], len(nodes)
        sources = np.concatenate([nodes, others.clip(0)])

        def with_centres(values: ndarray, own: Any) -> Tensor:
            return torch.from_numpy(np.insert(values, lists.ptr[:-1], own)).to(self.device)

        index = with_centres(
            np.where(others < 0, -1, count + np.arange(len(others))).astype("i4"), np.arange(count)
        )
        ptr = torch.from_numpy(lists.ptr + np.arange(count + 1)).to(self.device)
        width = 0 if layer.reads == "neighbours" else 1 + len(others) // count
        values, correction = {}, None
        if "weights" in lists.names:
            correction = with_centres(np.log(lists["weights"].clip(LIGHTEST)), 0)[:, None]
            values["weight"] = correction
        if "relations" in lists.names:
            values["relations"] = with_centres(lists["relations"].astype(np.int32), -1)
        if "hops" in lists.names:
            values["hops"] = with_centres(lists["hops"].astype(np.int64), 0)
        if "degree" in layer.needs.values:
            degrees = _degrees(world, sources)
            values["degree"] = with_centres(degrees[count:], degrees[:count])
        if "similarity" in layer.needs.values and "similarity" in self.spec.needs:
            keys = Keys(key_rows(world, sources), UNIT, range(len(sources)))
            own = keys.sums(np.arange(count + 1), np.arange(count))
            cosines = keys.products(own, lists.ptr, count + np.arange(len(others)))
            values["similarity"] = with_centres(cosines, 1)[:, None]
        stand_ins = torch.from_numpy(world.names.stand_ins(nodes)).to(self.device)
        block = Block(stand_ins, Table(index, ptr, width, True), True, correction, values)
        x = self._rows(world[f"states_{depth - 1}"][sources] if depth else world.inputs(sources))
        with mixed_precision(self.device):
            h = encoder.layers[depth](x, block)
            if not depth:
                ids, known = (self._of(world, name, nodes) for name in ("ids", "known"))
                h = encoder.join(
                    h, self._encodings(world, nodes), ids if ids is None else ids[:, :-1], known
                )
            if encoder.bypass is not None and depth + 1 == len(encoder.layers):
                assert self.spec.branch
                if self.spec.branch.needs.reads == "samples":
                    own = encoder.bypass(self._rows(world.inputs(sources)), block)
                else:
                    own = encoder.bypass(
                        self._rows(world.inputs(nodes)), self._encodings(world, nodes)
                    )
                h = encoder.bypass.blend(h, own)
        return h.float().cpu().numpy()

    def _rows(self, x: Features) -> Rows:
        rows = rows_on(CPU, x) if isinstance(x, SparseFeatures) else torch.from_numpy(x)
        return deliver(rows, self.device)

    def _of(self, world: World, name: str, nodes: ndarray) -> Tensor | None:
        return (
            torch.from_numpy(world[name][nodes]).to(self.device) if name in world.arrays else None
        )

    def _encodings(self, world: World, nodes: ndarray) -> Tensor | None:
        parts = [world[kind][nodes] for kind in self.spec.encodings]
        return torch.from_numpy(np.concatenate(parts, 1)).to(self.device) if parts else None


def _degrees(world: World, nodes: ndarray) -> ndarray:
    if "weights" not in world["incoming"].names:
        return world["incoming"].lengths(nodes)
    distinct, which = np.unique(nodes, return_inverse=True)
    lists = world["incoming"].take(distinct)
    return np.bincount(lists.owners(), lists["weights"], len(distinct)).astype(np.float32)[which]
