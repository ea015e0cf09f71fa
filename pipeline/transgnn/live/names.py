"""From the user's ids to nodes and back. New nodes are numbered after the last, whatever type."""

import copy
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy import ndarray

from transgnn.errors import InputError, suggestion
from transgnn.graph.store import Graph
from transgnn.ingest.nodes.spelling import plainly
from transgnn.ingest.read.cells import quoted
from transgnn.ingest.read.layout import fold
from transgnn.kernels.strings import hashes

ABSENT, AMBIGUOUS = -1, -2
WHOLE = re.compile(r"0|-?[1-9]\d{0,17}")


class Names:
    def __init__(self, graph: Graph) -> None:
        facts, self._ids = graph.facts, graph.ids().combine_chunks()
        self.types, self.spans = list(facts.node_types), facts.spans
        self.first_new = self.count = facts.num_nodes
        self._stops, self._hashes = np.array([x.stop for x in self.spans]), graph.array("hashes")
        self._order = self._hashes.argsort().astype(np.int32)
        self._sorted = self._hashes[self._order]
        # A hash is that of the id, and of the name that its type had at ingest.
        self._salts = [
            self._hashes[x.start] ^ hashes(self._ids[x.start : x.start + 1].cast(pa.string()))[0]
            if x
            else hashes(pa.array([name]))[0]
            for name, x in zip(self.types or [""], self.spans, strict=True)
        ]
        self._added: tuple[tuple[int, list[str], ndarray, dict[tuple[int, str], int]], ...] = ()

    def added(self, kinds: ndarray, texts: list[str]) -> "Names":
        """Return these names and some more."""
        if not texts:
            return self
        more, nodes = copy.copy(self), range(self.count, self.count + len(texts))
        index = dict(zip(zip(kinds.tolist(), texts, strict=True), nodes, strict=True))
        more._added, more.count = (*self._added, (self.count, texts, kinds, index)), nodes.stop
        return more

    def new(self) -> tuple[ndarray, list[str]]:
        """Return the type and the id of each node that the store lacks."""
        kinds = np.concatenate([np.empty(0, int), *(x[2] for x in self._added)])
        return kinds, [text for x in self._added for text in x[1]]

    def new_of(self, kinds: Sequence[int]) -> ndarray:
        found = (x[0] + np.flatnonzero(np.isin(x[2], kinds)) for x in self._added)
        return np.concatenate([np.empty(0, int), *found])

    def kind(self, name: str) -> int:
        known = list(map(fold, self.types))
        if known and fold(name) not in known:
            raise InputError(
                f"there is no node type {quoted(name)}.\n{suggestion(name, self.types)}"
            )
        return known.index(fold(name)) if known else 0

    def find(self, ids: pa.Array, kind: int | None) -> ndarray:
        """Return each id's node, or `ABSENT`; without a type, also `AMBIGUOUS`."""
        found = np.full(len(ids), ABSENT)
        for each in range(len(self.spans)) if kind is None else [kind]:
            own = self._of_kind(ids, each)
            if (own < 0).any() and not (plain := plainly(ids)).equals(ids):
                own = np.where(own < 0, self._of_kind(plain, each), own)
            found = np.where(own < 0, found, np.where(found == ABSENT, own, AMBIGUOUS))
        return found

    def _of_kind(self, ids: pa.Array, kind: int) -> ndarray:
        wanted = hashes(ids) ^ self._salts[kind]
        at = np.searchsorted(self._sorted, wanted).clip(max=len(self._sorted) - 1)
        found = np.where(self._sorted[at] == wanted, self._order[at], ABSENT).astype(int)
        if self._added and len(missing := np.flatnonzero(found < 0)):
            for place, text in zip(missing, ids.take(missing).to_pylist(), strict=True):
                found[place] = max(x[3].get((kind, text), ABSENT) for x in self._added)
        return found

    def types_of(self, nodes: ndarray) -> ndarray:
        found = np.searchsorted(self._stops, nodes, "right")
        for first, texts, kinds, _ in self._added:
            own = (nodes >= first) & (nodes < first + len(texts))
            found[own] = kinds[nodes[own] - first]
        return found

    def stand_ins(self, nodes: ndarray) -> ndarray:
        """Return for each a number in its type's range."""
        return np.array([x.start for x in self.spans], np.int32)[self.types_of(nodes)]

    def _text(self, node: int) -> str:
        return next(x[1][node - x[0]] for x in reversed(self._added) if node >= x[0])

    def ids_of(self, nodes: ndarray) -> list[Any]:
        """Where the store's ids are numbers, so is a new one that can be."""
        found = self._ids.take(nodes.clip(max=self.first_new - 1)).to_pylist()
        for place in np.flatnonzero(nodes >= self.first_new):
            text = self._text(nodes[place])
            is_number = pa.types.is_integer(self._ids.type) and WHOLE.fullmatch(text)
            found[place] = int(text) if is_number else text
        return found

    def column(self) -> pa.Array:
        """Return all ids, as text if any new one needs that."""
        texts = pa.array(self.new()[1], pa.string())
        if pa.types.is_integer(self._ids.type) and all(map(WHOLE.fullmatch, texts.to_pylist())):
            for kind in (self._ids.type, pa.int64()):
                try:
                    return pa.concat_arrays([self._ids.cast(kind), texts.cast(kind)])
                except pa.ArrowInvalid:
                    continue
        kind = self._ids.type if pa.types.is_large_string(self._ids.type) else pa.string()
        return pa.concat_arrays([self._ids.cast(kind), texts.cast(kind)])

    def hashes_of(self, nodes: ndarray) -> ndarray:
        found = self._hashes[nodes.clip(max=self.first_new - 1)]
        if len(new := np.flatnonzero(nodes >= self.first_new)):
            salts = np.array(self._salts, np.uint64)[self.types_of(nodes[new])]
            found[new] = hashes(pa.array(list(map(self._text, nodes[new])), pa.string())) ^ salts
        return found
