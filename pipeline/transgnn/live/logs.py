"""Answer for a run on events: from its store, or with a delta from an excerpt of that."""

import copy
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from numpy import ndarray

from transgnn.baselines.events.methods import Asked, Tabler
from transgnn.baselines.events.stage import Blend
from transgnn.execution.group import Group
from transgnn.graph.features import Features
from transgnn.kernels.candidates import own_candidates, popular_targets
from transgnn.live.delta import Delta, Pairs
from transgnn.live.excerpts import Excerpts
from transgnn.live.names import Names
from transgnn.live.opened import Opened
from transgnn.live.patches import feature_rows, feature_source
from transgnn.loader.events import EventLoader
from transgnn.models.layers.tables import TypedInput
from transgnn.models.running import Runner

CANDIDATES, WITH_A_DELTA = 1000, 100  # for each source, or twice the results


class Logs:
    def __init__(self, run: Opened) -> None:
        self.run, self.runner, self.names = run, Runner(run.saved), Names(run.graph)
        self.task, self.blend = run.saved.load().node_task, None
        if run.blend:
            self.blend = Blend(self.runner, run.blend.facts["chosen"], run.blend.folder)
            self.task.offsets = torch.tensor(run.blend.facts["applied"]["offsets"])
        self.x, self.stored = run.outputs.folder.array("x"), LogView(self, None)

    @cached_property
    def popular(self) -> ndarray:
        facts = self.run.graph.events.facts
        return popular_targets(self.run.graph.folder, facts.past.span, facts.now, 4 * CANDIDATES)

    def features(self, nodes: ndarray) -> Features:
        graph = self.run.graph
        return feature_rows(feature_source(graph.features), nodes, graph.facts.num_features)

    def view(self, delta: Delta, asked: ndarray) -> "LogView":
        return LogView(self, delta, asked)

    def surroundings(self, node: int, most: int) -> tuple[ndarray, ndarray]:
        ptr, others = (self.run.graph.events.log(x) for x in ("ptr", "others"))
        latest = others[ptr[node] : ptr[node + 1]][::-1][: 16 * most]
        found = np.array(list(dict.fromkeys(latest.tolist()))[:most], int)
        if "samples" not in self.run.saved.spec.needs:
            return found, found[:0]
        samples = self.run.saved.prepared.array("samples")[node]
        return found, samples[samples >= 0].astype(int)


class LogView:
    def __init__(self, logs: Logs, delta: Delta | None, asked: ndarray | None = None) -> None:
        self.logs, self.names = logs, delta.names if delta else logs.names
        self.excerpts = Excerpts(logs.run, delta or Delta(logs.names))
        self.is_stored, self.now = delta is None, self.excerpts.now
        new = np.arange(self.names.first_new, self.names.count)
        self.moved = new if asked is None else np.union1d(asked, new)

    @cached_property
    def _states(self) -> ndarray:
        runner, _, local = self._on(self.moved[:, None], np.full(len(self.moved), self.now))
        return runner.embeddings(local[:, 0], self.now)

    def states(self, nodes: ndarray) -> ndarray:
        found = self.logs.x[nodes.clip(max=len(self.logs.x) - 1)]
        if (is_moved := np.isin(nodes, self.moved)).any():
            found[is_moved] = self._states[np.searchsorted(self.moved, nodes[is_moved])]
        return found

    def outputs(self, nodes: ndarray) -> ndarray:
        return self._outputs(nodes[:, None], np.full(len(nodes), self.now))

    def of_pairs(self, pairs: Pairs, rows: ndarray) -> ndarray:
        """Return the final outputs of those `rows`."""
        facts, events = self.excerpts.facts, self.logs.run.graph.events
        usual = events.of_edges("types")[facts.first] if facts.are_edges else 0
        times = np.where(np.isnan(pairs.times), self.now, pairs.times)[rows]
        features = None if pairs.features is None else pairs.features[rows]
        return self._outputs(
            pairs.ends[rows], times, features, np.where(pairs.types < 0, usual, pairs.types)[rows]
        )

    def candidates(self, source: int, k: int) -> ndarray:
        count = max(CANDIDATES if self.is_stored else WITH_A_DELTA, 2 * k)
        lists, span = self.excerpts.lists.take(np.array([source])), self.excerpts.facts.past.span
        own = lists["others"], lists["times"], lists["rows"]
        return own_candidates(
            *own, span, self.now, self.logs.popular[self.logs.popular != source], count
        )

    def _outputs(
        self,
        ends: ndarray,
        times: ndarray,
        features: Features | None = None,
        types: ndarray | None = None,
    ) -> ndarray:
        if not len(ends):
            return np.empty((0, self.logs.task.outputs), np.float32)
        runner, blend, ends = self._on(ends, times)
        if types is not None and self.excerpts.facts.are_edges:
            runner.loader.ask_about(features, types)
        found = runner.outputs(ends, times, rows := np.arange(len(ends)))
        return blend(found, Asked(ends, times, rows, features)) if blend else found

    def _on(self, ends: ndarray, times: ndarray) -> tuple[Runner, Blend | None, ndarray]:
        """Return what computes these examples, and their nodes' numbers there."""
        runner, blend = copy.copy(self.logs.runner), copy.copy(self.logs.blend)
        runner.size = min(runner.size, len(ends))
        if self.is_stored:
            return runner, blend, ends.astype(np.int32)
        whole = self.excerpts.read(ends.ravel(), times.repeat(ends.shape[1]))
        prepared, nodes, numbers = self.excerpts.prepared(whole)
        plan = replace(runner.loader.plan, tables_on_gpu=False, gpu_rows=0, host_rows=0)
        runner.loader = EventLoader(prepared, runner.saved.spec, runner.device, plan, Group())
        if isinstance(runner.model.encoder.stack[0], TypedInput):
            runner.model = copy.deepcopy(runner.model)
            runner.model.encoder.stack[0].spans = prepared.graph.facts.spans  # type: ignore[assignment]
        if blend:
            blend.tabler = Tabler(runner.loader)
        return runner, blend, numbers[np.searchsorted(nodes, ends)]
