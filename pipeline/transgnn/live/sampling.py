"""Find the semantic samples of a few nodes among the store's, without an index of the features.

The stored samples are a graph of nearest neighbours themselves, so a beam search walks along them.
"""

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy import ndarray

from transgnn.graph.features import Features
from transgnn.kernels.rescore import keep_best
from transgnn.kernels.rows import chunks
from transgnn.live.opened import Opened
from transgnn.live.world import World
from transgnn.preprocess.hops import count_hops
from transgnn.preprocess.keys import Keys, values_per_row
from transgnn.preprocess.near import nearest
from transgnn.preprocess.space import Space

EXACT_VALUES = 2**21  # of a type's keys, up to which all are scored
BEAM, ENTRIES, MAX_ROUNDS = 32, 512, 12
SMOOTHED, COUNTED = 1024, 32  # neighbours of a query, and those through which hops are counted


class SampleFinder:
    def __init__(self, run: Opened) -> None:
        self.prepared, self.settings, self.spec = (
            run.saved.prepared,
            run.config.samples,
            run.saved.spec,
        )
        folder, part = (
            run.outputs.folder,
            "search" if "search" in self.prepared.parts else "samples",
        )
        self._spaces = [
            Space(self.prepared, self.settings, folder, x) for x in run.graph.facts.spans
        ]
        self._graph = self.prepared.array(part, "samples")

    def fill(self, world: World, nodes: ndarray) -> None:
        """Give them samples and hops, also where a layer has its own."""
        k, kinds = self.spec.samples.k, world.names.types_of(nodes)
        samples = np.full((len(nodes), k), -1, np.int32)
        for kind in np.unique(kinds).tolist() if k else ():
            own = np.flatnonzero(kinds == kind)
            for some in (own[x] for x in chunks(range(len(own)), self._cost(kind))):
                samples[some] = self._search(world, kind, nodes[some])
        made = {"samples": samples}
        if "hops" in world.arrays:
            made["hops"] = self._hops(world, nodes, samples)
        for name in list(world.arrays):
            if (kind := name.partition("_")[0]) in made:
                world.put(name, nodes, made[kind])

    def _is_exact(self, space: Space) -> bool:
        return len(space.span) * max(values_per_row(space.keys), 8) <= EXACT_VALUES

    def _cost(self, kind: int) -> int:
        space = self._spaces[kind]
        found = len(space.span) if self._is_exact(space) else BEAM * self.spec.samples.k
        return 4 * max(found, space.keys.shape[1], 1024)

    def _search(self, world: World, kind: int, nodes: ndarray) -> ndarray:
        space, k = self._spaces[kind], self.spec.samples.k
        if not space.span:
            return np.full((len(nodes), k), -1, np.int32)
        queries, span = self._queries(world, space.keys, nodes), space.span
        starts = np.arange(
            span.start, span.stop, 1 if self._is_exact(space) else -(-len(span) // ENTRIES)
        )
        found = np.broadcast_to(starts.astype(np.int32), (len(nodes), len(starts)))
        if not self._is_exact(space):
            best = np.hstack([found, self._neighbours(world, nodes)])
            best, last = space.best(nodes, queries, best, max(BEAM, k))[0], None
            for _ in range(MAX_ROUNDS):
                found = np.hstack([best, self._graph[best].reshape(len(nodes), -1)])
                best, last = space.best(nodes, queries, found, best.shape[1])[0], best
                if (best[:, :k] == last[:, :k]).all():
                    break
            found = best
        found = space.best(nodes, queries, found, k)[0]
        return self._with_near(world, nodes, found) if self.settings.near else found

    @staticmethod
    def _neighbours(world: World, nodes: ndarray) -> ndarray:
        lists, found = (
            world["incoming"].take(nodes, COUNTED),
            np.full((len(nodes), COUNTED), -1, np.int32),
        )
        owners = lists.owners()
        found[owners, np.arange(lists.size) - lists.ptr[owners]] = lists["others"]
        return found

    def _queries(self, world: World, keys: Keys, nodes: ndarray) -> ndarray:
        """Return what `Space.queries` does."""
        lists, degrees = world["incoming"].take(nodes, SMOOTHED), world["incoming"].lengths(nodes)
        keys = replace(keys, x=key_rows(world, np.append(nodes, lists["others"])))
        own = keys.sums(np.arange(len(nodes) + 1), np.arange(len(nodes)))
        others = keys.sums(lists.ptr, len(nodes) + np.arange(lists.size))
        total = own + others * (degrees / SMOOTHED).clip(1)[:, None]
        total /= (degrees + 1)[:, None] if self.settings.smoothing == "mean" else 1
        return (own + self.settings.alpha * total).astype(np.float32)

    def _with_near(self, world: World, nodes: ndarray, found: ndarray) -> ndarray:
        lists, names = world["incoming"], world.names
        graph: Any = SimpleNamespace(
            incoming=SimpleNamespace(bounds=lists.bounds, is_spread=True, indices=_Others(lists)),
            facts=SimpleNamespace(node_types=names.types, types_of=names.types_of),
        )
        near = nearest(graph, nodes, int(self.settings.near))
        both = np.hstack([near, np.where((found[:, :, None] == near[:, None]).any(2), -1, found)])
        ranks = np.tile(-np.arange(both.shape[1], dtype=np.float32), (len(nodes), 1))
        return keep_best(nodes, both, ranks, found.shape[1])[0]

    def _hops(self, world: World, nodes: ndarray, samples: ndarray) -> ndarray:
        """One more than the fewest to a neighbour, by the store's edges."""
        most, first_new = self.spec.max_hops, world.names.first_new
        lists, hops = (
            world["incoming"].take(nodes, COUNTED),
            np.full(samples.shape, most + 1, np.uint8),
        )
        owners, others = lists.owners(), lists["others"]
        asked, further = samples[owners], np.full((lists.size, samples.shape[1]), most, np.uint8)
        if most > 1 and (is_old := others < first_new).any():
            stored = np.where(asked < first_new, asked, -1)[is_old]
            further[is_old] = count_hops(self.prepared, others[is_old], stored, most - 1)[0]
        np.minimum.at(hops, owners, further + 1)
        every = world["incoming"].take(nodes)
        hops[
            np.isin(
                np.arange(len(nodes))[:, None] << 32 | samples,
                every.owners() << 32 | every["others"],
            )
        ] = 1
        return hops


class _Others:
    def __init__(self, lists: Any) -> None:
        self._lists = lists

    def __getitem__(self, places: ndarray) -> ndarray:
        return self._lists.entries("others", places)


def key_rows(world: World, nodes: ndarray) -> Features:
    return world.features(nodes) if world.facts.num_features else world.inputs(nodes)
