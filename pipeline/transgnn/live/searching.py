"""Each node's best targets in a view, as `infer/search.py` finds them in an exported index."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy import ndarray
from safetensors.numpy import load_file

from transgnn.baselines.edges.scorers import NETWORK, POPULARITY, SCORES_AT_ONCE
from transgnn.execution.shards import ranges
from transgnn.graph.split import Split
from transgnn.graph.store import REVERSED, Adjacency
from transgnn.infer.blend_files import FILE, Blender
from transgnn.kernels.rows import unit_rows
from transgnn.kernels.turning import turn
from transgnn.live import approximate
from transgnn.live.approximate import Approximate, make_approximate
from transgnn.live.opened import Opened
from transgnn.live.view import View
from transgnn.storage.artifact import Artifact, Facts
from transgnn.storage.folder import Folder
from transgnn.tasks.relations import RelatedLink

Best = list[tuple[ndarray, ndarray]]  # for each node: its targets, and their scores
NONE = np.empty(0, int)
NEAR = 0.95  # the cosine to its stored embedding, up to which the index still finds a node
FACTS = "index.json"


class Searcher:
    def __init__(self, run: Opened, stored: View, task: Any) -> None:
        self.run, self.stored, self.facts = run, stored, run.graph.facts
        self.x, self.is_on_edges = run.outputs.folder.array("x"), self.facts.held_out is not None
        self.turns = task.factors().detach().numpy() if isinstance(task, RelatedLink) else None
        self.indices: dict[tuple[int, bool], Approximate] = {}  # by type, and whether it recommends
        self._weights, self._methods = None, {}
        if run.methods and run.methods.exists(FILE):
            self._weights = run.methods.read_json(FACTS).get("weights")
            self._methods = load_file(run.methods.local(FILE))

    @property
    def targets(self) -> list[int]:
        return [1] if self.facts.bipartite else list(range(len(self.facts.spans)))

    def exported(self, view: View, nodes: ndarray) -> ndarray:
        x = view.states(nodes)
        if not self.is_on_edges:
            return x
        is_item = self.facts.bipartite & (view.names.types_of(nodes) == 1)
        return _scaled(x, self.run.item_length * is_item[:, None])

    def add_indices(
        self, build: Callable[[Facts, Callable[[Folder], Facts]], Artifact], recommends: bool
    ) -> None:
        """Search the large types approximately from now on. A blend needs every target's score."""
        kinds = list(range(len(self.facts.spans)))
        if recommends:
            kinds = (
                self.targets
                if self.is_on_edges and not self._weights and self.turns is None
                else []
            )
        for kind in (x for x in kinds if len(self.facts.spans[x]) >= approximate.MIN_NODES):
            span, is_apart = self.facts.spans[kind], recommends and self.facts.bipartite
            power, asking = (
                self.run.item_length * is_apart,
                self.facts.spans[0] if is_apart else span,
            )
            reads = {
                "outputs": self.run.outputs.fingerprint,
                "type": kind,
                "for_users": is_apart and power,
            }
            vectors = partial(self._stored_vectors, power, span)
            self.indices[kind, recommends] = Approximate(
                build(reads, partial(make_approximate, vectors, span, asking)), span
            )

    def _stored_vectors(self, power: float, span: range, nodes: ndarray) -> ndarray:
        return _scaled(self.x[nodes], power * (len(nodes) > 0 and nodes[0] in span))

    def similar(
        self, view: View, nodes: ndarray, k: int, allowed: ndarray | None, excluded: ndarray
    ) -> Best:
        kinds, found = view.names.types_of(nodes), dict[int, Any]()
        for kind in np.unique(kinds).tolist():
            own = np.flatnonzero(kinds == kind)
            banned = [np.append(excluded, x) for x in nodes[own]]
            found |= zip(
                own, self._best(view, nodes[own], [kind], False, k, banned, allowed), strict=True
            )
        return [found[at] for at in range(len(nodes))]

    def recommend(
        self,
        view: Any,
        nodes: ndarray,
        k: int,
        allowed: ndarray | None,
        excluded: ndarray,
        relation: int | None,
    ) -> Best:
        banned = [np.concatenate([excluded, self._known(view, x), [x]]) for x in nodes.tolist()]
        return self._best(view, nodes, self.targets, True, k, banned, allowed, relation)

    def of_pairs(self, view: Any, ends: ndarray, types: ndarray) -> ndarray:
        """Return what `recommend` ranks by. A type of -1 takes the best."""
        sources, targets = unit_rows(view.states(ends[:, 0])), self.exported(view, ends[:, 1])
        found = np.max([np.einsum("ij,ij->i", x, targets) for x in self._turned(sources, None)], 0)
        if self.turns is not None:
            own = np.einsum("ij,ij->i", turn(sources, self.turns[types.clip(0)]), targets)
            found = np.where(types < 0, found, own)
        if not (blender := self._blender(view)) or not len(ends):
            return found
        is_new, span = ends[:, 1] >= view.names.first_new, blender.targets
        blended = blender.of_pairs(ends[:, 0], ends[:, 1].clip(span.start, span.stop - 1), found)
        return np.where(is_new, self._of_new(blender, view, ends[:, 0], ends[:, 1], found), blended)

    def _turned(self, x: ndarray, relation: int | None) -> list[ndarray]:
        if self.turns is None:
            return [x]
        names = self.facts.edge_types or [""]
        forward = [at for at, name in enumerate(names) if not name.endswith(REVERSED)]
        return [turn(x, self.turns[at]) for at in (forward if relation is None else [relation])]

    def _best(
        self,
        view: View,
        nodes: ndarray,
        kinds: Sequence[int],
        recommends: bool,
        k: int,
        banned: list[ndarray],
        allowed: ndarray | None,
        relation: int | None = None,
    ) -> Best:
        queries, power = unit_rows(view.states(nodes)), self.run.item_length * recommends
        blender = self._blender(view) if recommends else None
        if allowed is not None:
            allowed = allowed[np.isin(view.names.types_of(allowed), kinds)]
        if not blender and (
            allowed is not None or all((x, recommends) in self.indices for x in kinds)
        ):
            turned, found = self._turned(queries, relation) if recommends else [queries], []
            lists = (
                [allowed] * len(nodes)
                if allowed is not None
                else self._candidates(view, queries, kinds, recommends, k, banned)
            )
            for at, own in enumerate(lists):
                x = _scaled(view.states(own), power)
                found.append(_top(own, np.max([x @ y[at] for y in turned], 0), banned[at], k))
            return found
        span = range(self.facts.spans[kinds[0]].start, self.facts.spans[kinds[-1]].stop)
        new, found = view.names.new_of(kinds), []
        targets = (
            np.append(np.arange(span.start, span.stop), new)
            if len(new) or allowed is not None
            else span
        )
        for some in ranges(range(len(nodes)), max(4 * SCORES_AT_ONCE // max(len(targets), 1), 1)):
            own, asking = queries[some.start : some.stop], nodes[some.start : some.stop]
            turned = self._turned(own, relation) if recommends else [own]
            scores = (
                np.max([self._all_scores(view, x, span, new, power) for x in turned], 0)
                if turned[1:]
                else self._all_scores(view, turned[0], span, new, power)
            )
            if blender:
                scores[:, len(span) :] = self._of_new(
                    blender, view, asking[:, None], new, scores[:, len(span) :]
                )
                scores[:, : len(span)] = blender.scores(asking.tolist(), scores[:, : len(span)])
            if allowed is not None:
                scores[:, ~np.isin(targets, allowed)] = -np.inf
            found += [
                _top(targets, x, y, k)
                for x, y in zip(scores, banned[some.start : some.stop], strict=True)
            ]
        return found

    def _candidates(
        self,
        view: View,
        queries: ndarray,
        kinds: Sequence[int],
        recommends: bool,
        k: int,
        banned: list[ndarray],
    ) -> list[ndarray]:
        """The index lacks new nodes, and misplaces those that an update has moved far."""
        more = k + min(max(map(len, banned)), 16 * k + 256)
        found = np.hstack([self.indices[x, recommends].candidates(queries, more) for x in kinds])
        strays, vectors = self._strays
        if len(own := np.flatnonzero(np.isin(self.stored.names.types_of(strays), kinds))) > more:
            scores = queries @ (vectors if len(own) == len(strays) else vectors[own]).T
            own = own[np.argpartition(-scores, more)[:, :more]]
        new = view.names.new_of(kinds)
        others = np.broadcast_to(strays[own], (len(queries), own.shape[-1]))
        return [
            np.unique(np.concatenate([x[x >= 0], y, new[new >= self.stored.names.count]]))
            for x, y in zip(found, others, strict=True)
        ]

    @cached_property
    def _strays(self) -> tuple[ndarray, ndarray]:
        moved = self.stored.moved
        x, is_old = unit_rows(self.stored.states(moved)), moved < len(self.x)
        is_old[is_old] = np.einsum("ij,ij->i", x[is_old], unit_rows(self.x[moved[is_old]])) >= NEAR
        return moved[~is_old], x[~is_old]

    @cached_property
    def _lengths(self) -> ndarray:
        parts = (self.x[x.start : x.stop] for x in ranges(range(len(self.x)), 2**16))
        return np.sqrt(np.concatenate([np.einsum("ij,ij->i", x, x) for x in parts])).clip(1e-30)

    def _all_scores(
        self, view: View, queries: ndarray, span: range, new: ndarray, power: float
    ) -> ndarray:
        own = slice(span.start, span.stop)
        scores = queries @ self.x[own].T
        scores *= self._lengths[own] ** np.float32(power - 1) if power else 1 / self._lengths[own]
        moved = view.moved[(view.moved >= span.start) & (view.moved < span.stop)]
        scores[:, moved - span.start] = queries @ _scaled(view.states(moved), power).T
        return (
            np.hstack([scores, queries @ _scaled(view.states(new), power).T])
            if len(new)
            else scores
        )

    def _known(self, view: Any, node: int) -> ndarray:
        """Held-out edges count too, unless the user gave them for the test."""
        found, graph = view.known(node), self.run.graph
        if graph.facts.reads_held_out or node >= graph.num_nodes:
            return found
        nodes = np.array([node])
        held = np.setdiff1d(self._all_edges.rows(nodes).indices, graph.outgoing.rows(nodes).indices)
        if self._tested is not None:
            held = np.setdiff1d(held, Adjacency.of_pairs(self._tested, nodes).indices)
        return np.union1d(found, held)

    @cached_property
    def _all_edges(self) -> Adjacency:
        return self.run.graph.with_all_edges().outgoing

    @cached_property
    def _tested(self) -> ndarray | None:
        if not any(x.test or x.split for x in self.run.config.data.edges):
            return None
        tested = self.run.graph.held_out(Split.TEST)
        if self.facts.directed or self.facts.bipartite:
            return tested
        return np.unique(np.concatenate([tested, tested[:, ::-1]]), axis=0)

    @cached_property
    def _stored_blender(self) -> Blender:
        spans = [self.facts.spans[x] for x in self.targets]
        return Blender(
            self._weights, self._methods, range(spans[0].start, spans[-1].stop), np.asarray
        )

    def _blender(self, view: Any) -> Blender | None:
        """The simple methods know only the store's targets."""
        if not self._weights:
            return None

        def known(node: int) -> ndarray:
            return (own := self._known(view, node))[own < view.names.first_new]

        return self._stored_blender.reading(known, view.world["incoming"].lengths)

    @staticmethod
    def _of_new(
        blender: Blender, view: Any, sources: ndarray, targets: ndarray, network: ndarray
    ) -> ndarray:
        weights = blender.weights_of(sources.ravel().tolist())

        def factors(name: str) -> ndarray:
            return np.array([x.get(name, 0) for x in weights], np.float32).reshape(sources.shape)

        degrees = np.log1p(view.world["incoming"].lengths(targets), dtype=np.float32)
        return factors(NETWORK) * network + factors(POPULARITY) * degrees * (
            not view.world.facts.bipartite
        )


def _scaled(x: ndarray, power: Any) -> ndarray:
    """Return them with that power of their lengths."""
    return (
        unit_rows(x) * np.linalg.norm(x, axis=1, keepdims=True) ** np.float32(power)
        if np.any(power)
        else unit_rows(x)
    )


def _top(
    targets: ndarray | range, scores: ndarray, banned: ndarray, k: int
) -> tuple[ndarray, ndarray]:
    """Equal scores go to the lower number. `targets` are in order."""
    at = np.flatnonzero(scores > -np.inf) if len(scores) <= (most := k + len(banned)) else None
    if at is None:
        at = np.flatnonzero((scores >= np.partition(scores, -most)[-most]) & (scores > -np.inf))
    found = targets.start + at if isinstance(targets, range) else targets[at]
    order = np.argsort(-scores[at], kind="stable")
    order = order[~np.isin(found[order], banned)][:k]
    return found[order], scores[at[order]]
