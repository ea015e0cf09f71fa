"""The final outputs for labels on a static graph: the head's, and the simple methods'."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy import ndarray
from scipy import sparse

from transgnn.baselines.labels.blended import NETWORK, Blended
from transgnn.baselines.labels.choosing import Chosen
from transgnn.baselines.labels.excerpt import FANOUT, Excerpt, most_nodes
from transgnn.baselines.labels.method import Setting
from transgnn.baselines.labels.panel import METHODS, read_fitted
from transgnn.baselines.labels.pool import Pool
from transgnn.baselines.labels.propagation import STEPS, correct_and_smooth
from transgnn.execution.shards import ranges
from transgnn.graph.features import SparseFeatures
from transgnn.live.opened import Opened
from transgnn.live.world import World
from transgnn.models.model import Model

# Where the run's methods held the whole graph: the neighbours of a node, and the edges beyond which
# no third hop is taken.
WIDE, ENOUGH = 1024, 2**15
AT_ONCE = 2**14  # nodes, and fewer where they have over 32 dense features


@dataclass(frozen=True)
class StoredOutputs:
    blended: Blended
    model: Model

    def __getitem__(self, nodes: ndarray) -> ndarray:
        return self.blended.outputs(self.model, nodes).numpy()


class LabelBlend:
    def __init__(self, run: Opened, model: Model) -> None:
        """`model` is on the CPU."""
        self.model, self.pool, facts = model, Pool({NETWORK: 1.0}), run.blend and run.blend.facts
        if run.blend and facts:
            self.pool, chosen = Pool(**facts["applied"]["pool"]), Chosen.of(facts["chosen"])
            model.node_task.offsets = torch.tensor(facts["applied"]["offsets"])
            used = [name for name in chosen.methods if name in self.pool.weights]
            self.targets, self.fitted = chosen.targets, read_fitted(used, run.blend.folder)
            self.is_whole = (
                most_nodes(run.graph, chosen.targets.width, run.saved.spec.memory) is None
            )

    def __call__(self, world: World, nodes: ndarray) -> ndarray:
        """`nodes` are distinct and in order."""
        if len(self.pool.weights) == 1 or not len(nodes):
            return self.pool(dict.fromkeys(self.pool.weights, self._network(world, nodes)))
        width = 128 if world.facts.sparse else max(world.facts.num_features, 32)
        most = max(AT_ONCE * 32 // width, 256)
        parts = (nodes[x.start : x.stop] for x in ranges(range(len(nodes)), most))
        return np.concatenate([self._blended(world, x) for x in parts])

    def _network(self, world: World, nodes: ndarray) -> ndarray:
        return self.model.outputs(world[world.last][nodes]).numpy()

    def _blended(self, world: World, nodes: ndarray) -> ndarray:
        part = self._excerpt(world, nodes)
        setting = Setting(part, world["known"][part.nodes], self.targets, world.facts)
        places = part.places(nodes)
        found = {x: METHODS[x](setting).outputs(own, places) for x, own in self.fitted.items()}
        if len(self.pool.weights) > 1 + len(found):
            found |= correct_and_smooth(setting, self._network(world, part.nodes), places)
        return self.pool(found | {NETWORK: self._network(world, nodes)})

    def _excerpt(self, world: World, nodes: ndarray) -> Excerpt:
        rim, seen, rows, columns, weights = nodes, nodes, list[ndarray](), [], []
        for hop, most in enumerate([WIDE] * STEPS if self.is_whole else FANOUT):
            if (
                hop > 1
                and sum(map(len, rows)) + world["incoming"].lengths(rim).sum()
                > ENOUGH * len(nodes) ** 0.5
            ):
                break
            lists = world["incoming"].take(rim, most)
            rows.append(rim[lists.owners()])
            columns.append(lists["others"])
            is_weighted = self.is_whole and "weights" in lists.names
            weights.append(lists["weights"] if is_weighted else np.ones(lists.size, np.float32))
            rim = np.setdiff1d(lists["others"], seen)
            seen = np.union1d(seen, rim)
        starts, stops = (np.searchsorted(seen, np.concatenate(x)) for x in (rows, columns))
        shares = np.concatenate(weights)
        shares /= np.bincount(starts, shares, len(seen)).clip(1e-30)[starts]
        mean = sparse.csr_array((shares, (starts, stops)), (len(seen),) * 2)
        sides = ("incoming", "outgoing")[: 1 + world.facts.directed]
        degrees = np.column_stack([world[side].lengths(seen) for side in sides])
        x = world.features(seen)
        matrix = (
            sparse.csr_array((x.values, x.indices, x.ptr), x.shape)
            if isinstance(x, SparseFeatures)
            else x
        )
        return Excerpt(seen, mean, matrix, degrees.astype(np.float32))
