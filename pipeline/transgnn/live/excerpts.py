"""The part of a log that some examples read, with a delta, as a small store in memory.

The usual code then makes its histories and batches.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from numpy.typing import DTypeLike

from transgnn.execution.executor import Executor
from transgnn.graph.channels import Channels
from transgnn.graph.events import EDGE_ROWS, label_codes, snapshot_times
from transgnn.graph.features import Features, SparseFeatures
from transgnn.graph.prepared import Prepared
from transgnn.graph.split import blanked
from transgnn.graph.store import Graph
from transgnn.kernels.past import Log, draw_past
from transgnn.kernels.table import putter
from transgnn.live.delta import Delta
from transgnn.live.encoding import blanked_features
from transgnn.live.opened import Opened
from transgnn.live.patches import Lists, feature_rows, feature_source, patched
from transgnn.live.propagating import TooLarge
from transgnn.loader.devices import CPU
from transgnn.preprocess.aggregates import make_aggregates
from transgnn.preprocess.histories import histories_of
from transgnn.storage.folder import Folder

MAX_EVENTS = 2**21  # at the nodes that are read
LISTED = ("others", "times", "rows")


@dataclass(frozen=True)
class Memory(Folder):
    """A folder of arrays that are never stored."""

    arrays: dict[str, ndarray] = field(default_factory=dict, compare=False)

    def __truediv__(self, name: str) -> "Memory":
        return replace(self, url=self._at(name))

    def array(self, name: str) -> ndarray:
        return self.arrays[self._at(name)]

    def has_array(self, name: str) -> bool:
        return self._at(name) in self.arrays

    def save(self, name: str, array: ndarray) -> None:
        self.arrays[self._at(name)] = array

    @contextmanager
    def creating(self, name: str, shape: tuple[int, ...], dtype: DTypeLike) -> Iterator[ndarray]:
        self.save(name, array := np.zeros(shape, dtype))
        yield array


class Excerpts:
    def __init__(self, run: Opened, delta: Delta) -> None:
        self.run, self.delta, self.names = run, delta, delta.names
        self.graph, self.events, self.facts = run.graph, run.graph.events, run.graph.events.facts
        edges, self._new = delta.edges, np.arange(self.names.first_new, self.names.count)
        self._kept = np.flatnonzero((edges.ends >= 0).all(1)) if edges else self._new[:0]
        self._count = len(self.events.of_edges("types"))
        usual = self.facts.now if self.facts.are_timed or run.config.data.has_times else -np.inf
        times = edges.times[self._kept] if edges else np.empty(0)
        self._times = np.where(np.isnan(times), usual, times)
        self.now = max(
            self.facts.now, float(np.nextafter(self._times.max(initial=-np.inf), np.inf))
        )

    @cached_property
    def lists(self) -> Any:
        """Each node's events. Those of the delta have the rows after the store's."""
        stored = Lists(self.events.log("ptr"), {x: self.events.log(x) for x in LISTED})
        ends = self.delta.edges.ends[self._kept] if self.delta.edges else self.delta.removed[:0]
        gone, rows = self.delta.removed, self._count + self._kept
        nodes = np.unique(np.concatenate([ends.ravel(), gone.ravel(), self._new]))
        old = self._taken(stored, nodes[: len(nodes) - len(self._new)])
        added = {
            "others": ends.T[::-1].ravel(),
            "times": np.tile(self._times, 2),
            "rows": np.append(rows, ~rows),
        }
        owners = np.append(nodes[old.owners()], ends.T.ravel())
        values = {x: np.append(old[x], added[x]).astype(old[x].dtype) for x in LISTED}
        lost = np.concatenate([gone, gone[:, ::-1]])
        order = np.lexsort((values["rows"], values["others"], values["times"], owners))
        order = order[
            ~np.isin(owners << 32 | values["others"], lost[:, 0] << 32 | lost[:, 1])[order]
        ]
        own = Lists.of(
            np.searchsorted(nodes, owners[order]),
            len(nodes),
            {x: y[order] for x, y in values.items()},
        )
        return patched(stored, nodes, own)

    @staticmethod
    def _taken(lists: Any, nodes: ndarray) -> Lists:
        if lists.lengths(nodes).sum() > MAX_EVENTS:
            raise TooLarge(
                f"these nodes read over {MAX_EVENTS:,} events.\nAsk for fewer at a time."
            )
        return lists.take(nodes)

    def _stacked(self, kind: str, name: str, nodes: ndarray) -> ndarray:
        """Return [snapshots + 1, nodes, ...]. A new node is in no snapshot."""
        every, count = self.run.saved.prepared.array(kind, name), self.graph.num_nodes
        every = every.reshape(-1, count, *every.shape[1:])
        found = every[:, nodes.clip(max=count - 1)]
        found[:, nodes >= count] = every[-1, 0]
        if kind == "samples" and self.delta.hidden_sample >= 0:
            found[found == self.delta.hidden_sample] = -1
        return found

    def read(self, nodes: ndarray, times: ndarray) -> ndarray:
        """Return the nodes whose histories a batch of these would have."""
        spec, put = self.run.saved.spec, putter(CPU)
        times = times if self.facts.frozen is None else times.clip(max=self.facts.frozen)
        for depth, layer in reversed(list(enumerate(spec.layers))):
            if layer.reads == "nothing":
                continue
            distinct, which = np.unique(nodes, return_inverse=True)
            if layer.reads == "samples":
                snapshots = (np.array(snapshot_times(self.facts)) > times[:, None]).sum(1)
                found = self._stacked("samples", "samples", distinct)[snapshots, which]
            else:
                lists, key = self._taken(self.lists, distinct), torch.tensor(0)
                log, recent = (
                    Log(*map(put, (lists.ptr, lists["others"], lists["times"]))),
                    spec.loader.past == "recent",
                )
                drawn = draw_past(log, put(which), put(times), layer.fanout, recent, key, depth)
                found = drawn.ids[:, 1:].numpy()
            nodes = np.append(nodes, found[found >= 0])
            times = np.append(times, times[(found >= 0).nonzero()[0]])
        return np.unique(nodes)

    def prepared(self, whole: ndarray) -> tuple[Prepared, ndarray, ndarray]:
        """Return a store in which `whole` have all their events; its nodes, and their numbers."""
        if self.facts.windows:  # which also read the parents, and the children's other parents
            whole = np.union1d(whole, self._parents(whole))
        lists = self._taken(self.lists, whole)
        nodes = np.union1d(whole, lists["others"])
        parents = self.lists.take(nodes[:0])
        if self.facts.windows:
            parents = self._outgoing(np.setdiff1d(nodes, whole))
            nodes = np.union1d(nodes, parents["others"])
        kinds = self.names.types_of(nodes)
        numbers = (order := kinds.argsort(kind="stable")).argsort().astype(np.int32)

        def local(some: ndarray) -> ndarray:
            at = np.searchsorted(nodes, some).clip(max=len(nodes) - 1)
            return np.where(nodes[at] == some, numbers[at], -1).astype(np.int32)

        store, rows = Memory("excerpt"), np.maximum(lists["rows"], ~lists["rows"])
        rows, which = np.unique(np.append(rows, parents["rows"]), return_inverse=True)
        owners, which = local(whole)[lists.owners()], which[: lists.size].astype(np.int32)
        by_node = owners.argsort(kind="stable")
        store.save("event_ptr", np.searchsorted(owners[by_node], np.arange(len(nodes) + 1)))
        store.save("event_others", local(lists["others"])[by_node])
        store.save("event_times", lists["times"][by_node])
        store.save("event_rows", np.where(lists["rows"] < 0, ~which, which)[by_node])
        self._save_edges(store / EDGE_ROWS, rows, local)
        self._save_nodes(store, nodes[order])
        counts = np.bincount(kinds, minlength=len(self.names.spans)).tolist()
        sizes = {
            "num_nodes": len(nodes),
            "node_types": dict(zip(self.names.types, counts, strict=False)),
        }
        graph = Graph(store, self.graph.facts.model_copy(update=sizes))
        return self._with_parts(graph, nodes[order], local), nodes, numbers

    def _outgoing(self, nodes: ndarray) -> Lists:
        lists = self._taken(self.lists, nodes)
        sent = lists["rows"] >= 0
        return Lists.of(lists.owners()[sent], len(nodes), {x: lists[x][sent] for x in LISTED})

    def _parents(self, nodes: ndarray) -> ndarray:
        asked = [x.table for x in self.facts.windows.asked] if self.facts.windows else []
        return self._outgoing(nodes[np.isin(self.names.types_of(nodes), asked)])["others"]

    def _save_edges(self, folder: Memory, rows: ndarray, local: Any) -> None:
        edges, own = self.delta.edges, self._count + np.arange(len(self.delta.edges or ()))
        folder.save(
            "types",
            patched(self.events.of_edges("types"), own, edges.types.astype("i2") if edges else own)[
                rows
            ],
        )
        if self.facts.windows:
            folder.save("ends", local(self.events.of_edges("ends")[rows]))
        if Channels.of(self.facts).of_edges:
            stored = self.events.of_edges("labels")
            folder.save(
                "labels",
                patched(stored, own, _as_stored(edges.labels, stored) if edges else own)[rows],
            )
        if self.facts.columns:
            added = feature_source(edges.features) if edges and edges.features is not None else own
            source = patched(feature_source(self.events.features), own, added)
            _save_features(
                folder, feature_rows(source, rows, self.facts.num_features), self.delta.blank[1]
            )

    def _save_nodes(self, store: Memory, nodes: ndarray) -> None:
        source, delta = feature_source(self.graph.features), self.delta
        if delta.features is not None:
            source = patched(source, delta.nodes, feature_source(delta.features))
        _save_features(
            store, feature_rows(source, nodes, self.graph.facts.num_features), delta.blank[0]
        )
        if self.facts.windows and self.graph.folder.has_array("node_times"):
            store.save("node_times", self.graph.folder.array("node_times")[nodes])

    def _with_parts(self, graph: Graph, nodes: ndarray, local: Any) -> Prepared:
        stored, spec, channels = (
            self.run.saved.prepared,
            self.run.saved.spec,
            Channels.of(self.facts),
        )
        parts = {kind: replace(x, folder=Memory(kind)) for kind, x in stored.parts.items()}
        made = {} if self.facts.windows else histories_of(graph.events, range(len(nodes)))
        if channels.of_edges:
            made["codes"] = label_codes(graph.events.of_edges("labels"), self.facts.past.codes)
        if channels.of_nodes:
            own = {x: stored.array("histories", f"own_{x}") for x in ("ptr", "times", "labels")}
            lists = Lists(own.pop("ptr"), own)
            lists = patched(
                lists,
                self._new,
                Lists(np.zeros(len(self._new) + 1, int), lists.take(nodes[:0]).columns),
            ).take(nodes)
            made |= {f"own_{x}": y for x, y in {"ptr": lists.ptr, **lists.columns}.items()}
        for name, values in made.items():
            parts["histories"].folder.save(name, values)
        if self.facts.windows:
            make_aggregates(graph, Executor(), parts["aggregates"].folder)
        stacked = {x: x for x in ("samples", "hops") if x in spec.needs} | dict.fromkeys(
            spec.encodings, "values"
        )
        for kind, name in stacked.items():
            values = self._stacked(kind, name, nodes)
            values = values.reshape(-1, *values.shape[2:])
            parts[kind].folder.save(name, local(values) if kind == "samples" else values)
        return Prepared(graph, parts)


def _as_stored(labels: ndarray | None, like: ndarray) -> ndarray:
    assert labels is not None
    if like.dtype.kind == "f":
        return labels.reshape(len(labels), *like.shape[1:])
    if like.ndim == 2:  # flags, which a request does not give
        return blanked(like[np.zeros(len(labels), int)], np.ones(len(labels), bool))
    return np.nan_to_num(labels[:, 0], nan=-1).astype(like.dtype)


def _save_features(folder: Memory, x: Features, blank: ndarray | None) -> None:
    x = x if blank is None else blanked_features(x, blank)
    if not isinstance(x, SparseFeatures):
        folder.save("features", x)
        return
    for name in ("ptr", "indices", "values"):
        folder.save(f"feature_{name}", getattr(x, name))
