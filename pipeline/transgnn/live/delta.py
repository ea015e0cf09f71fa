"""What some given rows add to a graph, by the nodes' numbers."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy import ndarray

from transgnn.graph.columns import TYPE, starts_of
from transgnn.graph.features import Features
from transgnn.graph.store import REVERSED
from transgnn.ingest.columns.numbers import Notation, read_numbers
from transgnn.ingest.columns.stats import ColumnStats
from transgnn.ingest.edges.files import ENDS
from transgnn.ingest.edges.values import Values
from transgnn.ingest.edges.weights import relative
from transgnn.ingest.events.times import require_unit
from transgnn.ingest.nodes.ids import check_count, read_ids
from transgnn.ingest.read.cells import Cells, Faults, as_text, listed, mask
from transgnn.ingest.read.layout import fold
from transgnn.live.encoding import Entries
from transgnn.live.given import Forms, Given
from transgnn.live.names import ABSENT, AMBIGUOUS, Names

NO_PAIRS = np.empty((0, 2), int)
UNKNOWN = "which is not the id of a node", "Add that node, or correct the id."


@dataclass(frozen=True)
class Pairs:
    """Edges, or pairs that are asked about."""

    ends: ndarray  # [rows, 2]; `ABSENT` for an unknown id
    types: ndarray  # -1 where none is given
    weights: ndarray  # as stored
    times: ndarray  # NaN where there is none
    features: Features | None = None
    labels: ndarray | None = None  # float64 [rows, columns]: a class's number or a value, or NaN

    def __len__(self) -> int:
        return len(self.ends)


@dataclass(frozen=True)
class Delta:
    names: Names  # with the new nodes
    nodes: ndarray = field(default_factory=lambda: np.empty(0, int))  # new or changed, in order
    features: Features | None = None  # of those
    born: ndarray | None = None  # likewise; NaN where no time is given
    edges: Pairs | None = None
    removed: ndarray = field(default_factory=NO_PAIRS.copy)
    # An explanation takes things away, and keeps the samples that there are.
    explains: bool = False
    hidden_sample: int = -1
    blank: tuple[ndarray | None, ndarray | None] = (None, None)  # features of nodes, of edges


class DeltaReader:
    """It reads the nodes first, then the edges, and is used for one delta."""

    def __init__(self, forms: Forms, names: Names, features: Callable[[ndarray], Features]) -> None:
        """`features` returns those that some nodes have now."""
        self.forms, self.facts, self._features = forms, forms.facts, features
        self.names, self._first_new = names, names.count
        self._rows: list[tuple[Given, ndarray]] = []

    def add_nodes(self, tables: Iterable[Given]) -> None:
        for given in tables:
            with _refusing(given) as faults:
                ids = read_ids(given.roles["id"], faults)[0].fill_null("")
                kinds = self._kinds(given, "type", self.forms.nodes[given.table].type, faults)
            nodes = self._found(ids, kinds)
            with _refusing(given) as faults:
                is_open = (nodes == AMBIGUOUS) | ((nodes == ABSENT) & (kinds < 0))
                faults.note(given.roles["id"], is_open, *self._needs_type("type"))
            self._rows.append((given, self._added(ids, kinds, nodes)))

    def pairs(self, tables: Iterable[Given], adds: bool) -> Pairs:
        """With `adds`, they are edges, which may bring nodes. The rows are in the given order."""
        every = [(x, self._ends(x, adds)) for x in tables]
        if not every:
            return Pairs(NO_PAIRS, np.empty(0, int), np.empty(0), np.empty(0))
        parts, events, count = [], self.facts.events, sum(len(x) for x, _ in every)
        order = np.concatenate([x.roles["source"].places for x, _ in every]).argsort(kind="stable")
        entries, rows = Entries(count, events.num_features if events else 0), order.argsort()
        for given, ends in every:
            own, rows = rows[: len(given)], rows[len(given) :]
            with _refusing(given) as faults:
                types = self._edge_types(given, faults, adds)
                parts.append(
                    (
                        ends,
                        types,
                        self._weights(given, types, faults),
                        self._times(given, faults),
                        self._labels(given),
                    )
                )
                for encoder in self.forms.edge_encoders(given.table):
                    encoder.encode(given.columns, own, entries, faults)
        ends, types, weights, times, labels = (
            np.concatenate(x)[order] for x in zip(*parts, strict=True)
        )
        features = entries.features(events.sparse) if events and events.columns else None
        return Pairs(ends, types, weights, times, features, labels)

    def delta(self, edges: Pairs | None = None, removed: Pairs | None = None) -> Delta:
        new = np.arange(self._first_new, self.names.count)
        nodes = np.unique(np.concatenate([new, *(own for _, own in self._rows)]))
        entries, born = Entries(len(nodes), self.facts.num_features), np.full(len(nodes), np.nan)
        if len(old := nodes[nodes < self._first_new]) and self.facts.num_features:
            entries.add(np.arange(len(old)), self._features(old))
        is_filled = nodes < self._first_new
        for given, own in self._rows:
            with _refusing(given) as faults:
                self._encode(given, np.searchsorted(nodes, own), nodes, is_filled, entries, faults)
                born[np.searchsorted(nodes, own)] = self._times(given, faults, "nodes")
        kinds = self.names.types_of(nodes)
        for kind in np.unique(kinds[~is_filled]):  # only an edge names them
            for encoder in self.forms.encoders(kind):
                encoder.encode({}, np.flatnonzero(~is_filled & (kinds == kind)), entries, Faults())
        for start in (at for at, x in starts_of(self.facts.columns).items() if x.kind == TYPE):
            entries.parts.append(
                (np.arange(len(old), len(nodes)), start + kinds[len(old) :], np.ones(len(new)))
            )
        gone = NO_PAIRS if removed is None else removed.ends[(removed.ends >= 0).all(1)]
        return Delta(self.names, nodes, entries.features(self.facts.sparse), born, edges, gone)

    def _encode(
        self,
        given: Given,
        rows: ndarray,
        nodes: ndarray,
        is_filled: ndarray,
        entries: Entries,
        faults: Faults,
    ) -> None:
        """A known node keeps the columns that are not given. The last row of an id counts."""
        kinds, is_last = self.names.types_of(nodes[rows]), np.zeros(len(rows), bool)
        is_last[len(rows) - 1 - np.unique(rows[::-1], return_index=True)[1]] = True
        for kind in np.unique(kinds):
            kept, own = is_last & (kinds == kind), Entries(entries.count, entries.width)
            columns = given.columns
            if not kept.all():
                columns = {
                    k: x.where(kept) if isinstance(x, Cells) else x[kept]
                    for k, x in columns.items()
                }
            for encoder in self.forms.encoders(kind):
                encoder.encode(columns, rows[kept], own, faults)
            if len(known := rows[kept][is_filled[rows[kept]]]):
                is_given = np.zeros(entries.width, bool)
                for encoder in self.forms.encoders(kind):
                    encoder.mark(columns, is_given)
                entries.clear(known, is_given)
                own.clear(known, ~is_given)
            entries.parts += own.parts
        is_filled[rows] = True

    def _needs_type(self, role: str) -> tuple[str, str]:
        return "whose node type is open", f'Give the row a "{role}": {listed(self.names.types)}.'

    def _kinds(self, given: Given, role: str, usual: str | None, faults: Faults) -> ndarray:
        """Return -1 where any type may be meant."""
        if not self.names.types:
            return np.zeros(len(given), int)
        found = np.full(len(given), self.names.kind(usual) if usual else -1)
        if role in given.roles:
            own = _numbers(given.roles[role], self.names.types, "node type", faults)
            found = np.where(own < 0, found, own)
        return found

    def _found(self, ids: pa.Array, kinds: ndarray) -> ndarray:
        nodes = np.empty(len(ids), int)
        for kind in np.unique(kinds).tolist():
            own = kinds == kind
            nodes[own] = self.names.find(
                ids if own.all() else ids.filter(own), None if kind < 0 else kind
            )
        return nodes

    def _added(
        self, ids: pa.Array, kinds: ndarray, nodes: ndarray, may: ndarray | bool = True
    ) -> ndarray:
        """Number those that are absent."""
        if not len(at := np.flatnonzero((nodes == ABSENT) & may)):
            return nodes
        keys = list(zip(kinds[at].tolist(), ids.take(at).to_pylist(), strict=True))
        new = {key: self.names.count + turn for turn, key in enumerate(dict.fromkeys(keys))}
        check_count(self.names.count + len(new))
        self.names = self.names.added(np.array([x for x, _ in new]), [x for _, x in new])
        nodes[at] = [new[key] for key in keys]
        return nodes

    def _ends(self, given: Given, adds: bool) -> ndarray:
        settings, found = self.forms.edges[given.table], []
        for at, end in enumerate(ENDS):
            usual = (
                self.names.types[at] if self.facts.bipartite else getattr(settings, f"{end}_type")
            )
            with _refusing(given) as faults:
                ids = read_ids(cells := given.roles[end], faults)[0].fill_null("")
                kinds = self._kinds(given, f"{end}_type", usual, faults)
            nodes = self._found(ids, kinds)
            if adds:
                is_open = [
                    settings.unknown == "add" or not self.forms.is_listed(x)
                    for x in range(len(self.names.spans))
                ]
                nodes = self._added(ids, kinds, nodes, np.array([*is_open, False])[kinds])
            with _refusing(given) as faults:
                faults.note(cells, nodes == AMBIGUOUS, *self._needs_type(f"{end}_type"))
                if adds and settings.unknown != "drop":
                    faults.note(cells, nodes == ABSENT, *UNKNOWN)
            found.append(nodes)
        return np.column_stack(found)

    def _edge_types(self, given: Given, faults: Faults, adds: bool) -> ndarray:
        names = [x for x in self.facts.edge_types if not (adds and x.endswith(REVERSED))]
        if len(names) < 2:
            return np.full(len(given), 0 if adds else -1)
        settings, known = self.forms.edges[given.table], list(map(fold, names))
        by_ends = " to ".join(filter(None, (settings.source_type, settings.target_type)))
        usual = fold(settings.type or by_ends or "edge")
        is_usual = usual in known and (adds or (len(self.forms.edges) > 1 and self.facts.events))
        found = np.full(len(given), known.index(usual) if is_usual else -1)
        if "type" in given.roles:
            own = _numbers(given.roles["type"], names, "edge type", faults)
            found = np.where(own < 0, found, own)
        cure = f'Give the row a "type": {listed(names)}.'
        faults.note(given.roles["source"], (found < 0) & adds, "but the edge's type is open", cure)
        return found

    def _clock(self, given: Given, role: str, key: str) -> Values:
        (stats := ColumnStats()).add(given.roles[role])
        tables = self.forms.nodes if key == "nodes" else self.forms.edges
        return Values(tables[given.table], {role: stats})

    def _weights(self, given: Given, types: ndarray, faults: Faults) -> ndarray:
        if "weight" not in given.roles or not self.facts.mean_weights:
            return np.ones(len(given))
        weights = self._clock(given, "weight", "edges").weights(given.roles["weight"], faults)
        means = np.array(list(self.facts.mean_weights.values()))
        stored = relative(weights, means[types.clip(0, len(means) - 1)], self.facts.num_edges)
        return stored * (weights != 0)

    def _times(self, given: Given, faults: Faults, key: str = "edges") -> ndarray:
        if "time" not in given.roles or not self.facts.events:
            return np.full(len(given), np.nan)
        times = (clock := self._clock(given, "time", key)).given_times(given.roles["time"], faults)
        if not faults.counts:
            require_unit({f"the time of {given.locate(0)}": clock}, self.facts.events.past.seconds)
        return times

    def _labels(self, given: Given) -> ndarray:
        """Only those of single classes and of numbers can be given."""
        columns = (
            self.facts.events.labels if self.facts.events and self.facts.events.are_edges else []
        )
        found = np.full((len(given), len(columns)), np.nan)
        for at, column in enumerate(columns):
            if not isinstance(cells := given.columns.get(fold(column.name)), Cells):
                continue
            with _refusing(given) as faults:
                if column.classes:
                    own = _numbers(cells, list(map(str, column.classes)), "class", faults)
                    found[:, at] = np.where(own < 0, np.nan, own)
                else:
                    found[:, at] = read_numbers(cells, Notation(False, True), faults, "Correct it.")
        return found


@contextmanager
def _refusing(given: Given) -> Iterator[Faults]:
    yield (faults := Faults(given.locate))
    faults.refuse()


def _numbers(cells: Cells, names: list[str], what: str, faults: Faults) -> ndarray:
    """Return the place of each cell among `names`, or -1 if it is empty."""
    met, known = (
        as_text(cells, f"a {what}").fill_null("").dictionary_encode(),
        {fold(x): at for at, x in enumerate(names)},
    )
    found = np.array([known.get(fold(x), -1) for x in met.dictionary.to_pylist()])[
        met.indices.to_numpy()
    ]
    is_wrong = (found < 0) & mask(cells.values.is_valid())
    faults.note(cells, is_wrong, f"which is no {what} of the run", f"Write one of {listed(names)}.")
    return found
