"""Apply a delta to a run on a static graph."""

from functools import cached_property

import numpy as np
from numpy import ndarray

from transgnn.baselines.labels.blended import Blended
from transgnn.errors import InputError
from transgnn.graph.features import Features
from transgnn.live.blending import LabelBlend, StoredOutputs
from transgnn.live.delta import Delta
from transgnn.live.describing import describe
from transgnn.live.encoding import blanked_features
from transgnn.live.opened import Opened
from transgnn.live.patches import changed_nodes, feature_source
from transgnn.live.propagating import Causes, Propagator
from transgnn.live.rewiring import rewire
from transgnn.live.sampling import SampleFinder
from transgnn.live.world import World
from transgnn.loader.devices import CPU, choose_device

TOLERANCE = 0.003  # for a request
RESAMPLED = 0.15  # the share of a node's edges that must be others for its samples to be found anew
BLANKED = 64  # neighbours that lose a column with the node


class StaticView:
    def __init__(self, engine: "Static", world: World, fresh: ndarray) -> None:
        """`fresh` are the nodes whose final outputs are yet to be computed."""
        self.engine, self.world, self.names, self.fresh = engine, world, world.names, fresh

    @cached_property
    def moved(self) -> ndarray:
        return changed_nodes(self.world[self.world.last])

    def states(self, nodes: ndarray) -> ndarray:
        return self.world[self.world.last][nodes]

    def outputs(self, nodes: ndarray) -> ndarray:
        if len(due := np.intersect1d(nodes, self.fresh)):
            self.world.put("outputs", due, self.engine.blend(self.world, due))
            self.fresh = np.setdiff1d(self.fresh, due)
        return self.world["outputs"][nodes]

    def known(self, node: int) -> ndarray:
        """Return the targets that it has an edge to."""
        return self.world["outgoing"].take(np.array([node]))["others"]


class Static:
    def __init__(self, run: Opened) -> None:
        self.run, self.spec, self.model = run, run.saved.spec, run.saved.load()
        self.task, outputs = self.model.task, Blended.of(run.outputs.folder, None)
        if self.spec.task.entry.labels:
            self.blend, outputs = (
                LabelBlend(run, self.model),
                Blended.of(run.outputs.folder, run.blend),
            )
        self.world = World(run, StoredOutputs(outputs, self.model))
        self.stored = StaticView(self, self.world, np.empty(0, int))

    @cached_property
    def _propagator(self) -> Propagator:
        if any(layer.reads == "everything" for layer in self.spec.layers):
            raise InputError(
                "with model.attention=global, every node reads every other, so no row can be added."
                "\nUse `transgnn predict`."
            )
        device = choose_device("cpu" if self.spec.train.device == "cpu" else "auto")
        model = self.model if device == CPU else self.run.saved.load().to(device)
        return Propagator(self.spec, model.encoder, device)

    @cached_property
    def _finder(self) -> SampleFinder:
        return SampleFinder(self.run)

    def features(self, nodes: ndarray) -> Features:
        return self.world.features(nodes)

    def surroundings(self, node: int, most: int) -> tuple[ndarray, ndarray]:
        nodes, world = np.array([node]), self.world
        samples = world["samples"][nodes][0] if "samples" in world.arrays else nodes[:0]
        return world["incoming"].take(nodes, most)["others"].astype(int), samples[
            samples >= 0
        ].astype(int)

    def view(self, delta: Delta, asked: ndarray | None, tolerance: float = TOLERANCE) -> StaticView:
        """Without `asked`, it is right for all nodes."""
        propagator, world = self._propagator, self.world.fork(delta.names)
        new, changed, features = (
            np.arange(self.world.names.count, delta.names.count),
            delta.nodes,
            delta.features,
        )
        if asked is not None and delta.blank[0] is not None:
            changed = np.unique(np.concatenate([asked, *self.surroundings(asked[0], BLANKED)]))
            features = blanked_features(world.features(changed), delta.blank[0])
        if features is not None:
            world.put("features", changed, feature_source(features))
        rewired = rewire(world, delta, new, self.run.config.data.reverse)
        describe(world, self.spec, new, changed, rewired[0])
        resampled = new[:0]
        if "samples" in world.arrays and not delta.explains:
            resampled = np.union1d(changed, rewired[0][rewired[1] >= RESAMPLED])
            self._finder.fill(world, resampled)
        if asked is not None and delta.hidden_sample >= 0:
            for name in [x for x in world.arrays if x.startswith("samples")]:
                world.put(
                    name,
                    asked,
                    np.where((own := world[name][asked]) == delta.hidden_sample, -1, own),
                )
        computed = propagator.run(world, Causes(new, changed, rewired, resampled), tolerance, asked)
        return StaticView(
            self, world, computed if asked is not None else np.union1d(computed, rewired[0])
        )
