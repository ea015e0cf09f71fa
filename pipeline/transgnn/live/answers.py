"""Questions to a run, and their answers in the user's own terms. One thread asks at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import torch
from numpy import ndarray

from transgnn.errors import InputError, suggestion
from transgnn.ingest.read.cells import listed, quoted
from transgnn.ingest.read.layout import fold
from transgnn.live.delta import Delta, DeltaReader, Pairs
from transgnn.live.given import Forms, Row
from transgnn.live.logs import Logs, LogView
from transgnn.live.names import ABSENT, AMBIGUOUS, Names
from transgnn.live.opened import Opened
from transgnn.live.searching import Best, Searcher
from transgnn.live.static import Static
from transgnn.live.view import Engine, View

Id = str | int
Route = Literal["embed", "predict", "similar", "recommend", "score"]
Results = list[dict[str, Any]]


@dataclass(frozen=True)
class Question:
    route: Route
    ids: Sequence[Id] = ()
    type: str | None = None
    k: int = 10
    allowed: Sequence[Id] | None = None
    excluded: Sequence[Id] = ()
    relation: str | None = None
    pairs: Sequence[Row] = ()
    nodes: Sequence[Row] = field(default=(), repr=False)
    edges: Sequence[Row] = field(default=(), repr=False)

    @property
    def company(self) -> object:
        """Questions for which this is equal can be answered as one."""
        is_alone = (
            self.pairs or self.nodes or self.edges or self.excluded or self.allowed is not None
        )
        return id(self) if is_alone else (self.route, self.type, self.k, self.relation)


class Live:
    def __init__(self, run: Opened) -> None:
        self.run, self.facts, self.entry = run, run.graph.facts, run.config.entry
        self.engine: Engine = Logs(run) if self.facts.events else Static(run)
        self.forms, self.names = Forms(run), self.engine.stored.names
        self.searcher = Searcher(run, self.engine.stored, self.engine.task)

    def answer(self, questions: Sequence[Question]) -> list[dict[str, Any]]:
        """They are of one company."""
        first, reader = questions[0], self.reader()
        if self.facts.database and (first.nodes or first.edges):
            raise InputError("a run on a database takes no rows.\nAdd them there, and use update.")
        reader.add_nodes(self.forms.of_rows("nodes", first.nodes))
        edges = reader.pairs(self.forms.of_rows("edges", first.edges), adds=True)
        delta = reader.delta(edges) if first.nodes or first.edges else None
        if first.route == "score":
            return [self._score(first, reader, delta)]
        joint = replace(first, ids=[x for own in questions for x in own.ids])
        nodes = self.find(reader.names, joint.ids, *self._asked_type(joint))
        distinct = np.unique(nodes[nodes >= 0])
        view = self.engine.view(delta, distinct) if delta else self.engine.stored
        found = dict(zip(distinct.tolist(), self._of_nodes(joint, view, distinct), strict=True))
        replies, places = (
            [],
            iter(zip(nodes.tolist(), reader.names.ids_of(nodes.clip(0)), strict=True)),
        )
        for own in questions:
            asked = [(x, *next(places)) for x in own.ids]
            results = [{"id": name} | x for _, node, name in asked for x in found.get(node, ())]
            replies.append({"results": results, "unknown": [x for x, node, _ in asked if node < 0]})
        return replies

    def reader(self) -> DeltaReader:
        return DeltaReader(self.forms, self.names, self.engine.features)

    def _asked_type(self, question: Question) -> tuple[str | None, int | None]:
        """Return it, and the one that is meant where several types have an id."""
        if question.route == "predict":
            kinds = self.labelled_kinds()
            return question.type, kinds[0] if len(kinds) == 1 else None
        if not self.facts.bipartite:
            return question.type, None
        if question.route != "recommend":
            return question.type, int(question.route == "similar")
        if question.type and self.names.kind(question.type):
            raise InputError(
                f'recommendations are for the type "{self.names.types[0]}".\nRemove the type.'
            )
        return self.names.types[0], None

    def labelled_kinds(self) -> list[int]:
        if self.facts.events and self.facts.events.windows:
            return [x.table for x in self.facts.events.windows.asked]
        own = [self.names.kind(x) for x in self.facts.labelled_types]
        named = self.run.config.data.labels.type
        return own or ([self.names.kind(named)] if named else list(range(len(self.names.spans))))

    @staticmethod
    def find(
        names: Names, ids: Sequence[Id], kind: str | None, usual: int | None = None
    ) -> ndarray:
        texts = pa.array(list(map(str, ids)), pa.string())
        nodes = names.find(texts, None if kind is None else names.kind(kind))
        if usual is not None and (is_open := nodes == AMBIGUOUS).any():
            own = names.find(texts.filter(is_open), usual)
            nodes[is_open] = np.where(own == ABSENT, AMBIGUOUS, own)
        for at in np.flatnonzero(nodes == AMBIGUOUS)[:1]:
            raise InputError(
                f"{quoted(ids[at])} is of several types.\nGive its type: {listed(names.types)}."
            )
        return nodes

    def _of_nodes(self, question: Question, view: View, nodes: ndarray) -> list[Results]:
        if question.route == "embed":
            return [
                [{"embedding": x}] for x in _finite(self.searcher.exported(view, nodes)).tolist()
            ]
        if question.route == "predict":
            return [[x] for x in self.predictions(view, nodes)]
        return [
            [
                {"neighbor": x, "score": y}
                for x, y in zip(view.names.ids_of(own), _finite(scores).tolist(), strict=True)
            ]
            for own, scores in self.best(question, view, nodes)
        ]

    def predictions(self, view: View, nodes: ndarray) -> Results:
        if not self.entry.labels or self.entry.level.ends > 1:
            raise InputError("this run predicts pairs, and no labels of nodes.\nUse /v1/score.")
        for node in nodes[~np.isin(view.names.types_of(nodes), self.labelled_kinds())][:1]:
            name = quoted(view.names.ids_of(np.array([node]))[0])
            raise InputError(f"{name} is of a type that has no labels.\nAsk about another node.")
        return pa.table(self._columns(view.outputs(nodes))).to_pylist()

    def _columns(self, outputs: ndarray) -> dict[str, Any]:
        return self.engine.task.predictions(torch.from_numpy(_finite(outputs)))

    def best(self, question: Question, view: View, nodes: ndarray) -> Best:
        recommends = question.route == "recommend"
        if recommends and self.entry.labels:
            raise InputError(
                "this run did not learn from edges, so it cannot recommend any.\nUse similar."
            )
        kinds = (
            self.searcher.targets if recommends else np.unique(view.names.types_of(nodes)).tolist()
        )
        allowed = None if question.allowed is None else _among(view.names, question.allowed, kinds)
        excluded = _among(view.names, question.excluded, kinds)
        if not recommends:
            return self.searcher.similar(view, nodes, question.k, allowed, excluded)
        relation = self._relation(question.relation)
        if not isinstance(view, LogView):
            return self.searcher.recommend(view, nodes, question.k, allowed, excluded, relation)
        found = []
        for node in nodes.tolist():
            targets = np.setdiff1d(
                view.candidates(node, question.k) if allowed is None else allowed, excluded
            )
            ends, none = (
                np.column_stack([np.full_like(targets, node), targets]),
                np.full(len(targets), np.nan),
            )
            outputs = view.of_pairs(
                Pairs(ends, np.full(len(ends), -1), none, none), np.arange(len(ends))
            )
            scores = self._columns(outputs)["score"]
            order = np.argsort(-scores, kind="stable")[: question.k]
            found.append((targets[order], scores[order]))
        return found

    def _relation(self, name: str | None) -> int | None:
        names = self.facts.edge_types if self.searcher.turns is not None else []
        if name is not None and fold(name) not in (known := list(map(fold, names))):
            cure = (
                suggestion(name[:100], names)
                if names
                else "Its scores have none, so leave that out."
            )
            raise InputError(f"the run has no relation {quoted(name)}.\n{cure}")
        return None if name is None else known.index(fold(name))

    def _score(
        self, question: Question, reader: DeltaReader, delta: Delta | None
    ) -> dict[str, Any]:
        given = list(self.forms.of_rows("edges", question.pairs, "pairs"))
        pairs, unknown = reader.pairs(given, adds=False), dict[Id | float, None]()
        rows, found = self.score(pairs, delta)
        for own in given:
            for end, nodes in zip(
                ("source", "target"), pairs.ends[own.roles["source"].places].T, strict=True
            ):
                cells = own.roles[end].where(nodes < 0)
                unknown |= {
                    question.pairs[at][cells.name]: None
                    for at in cells.places
                    if isinstance(question.pairs[at][cells.name], str | int | float)
                }
        ends = (reader.names.ids_of(x) for x in pairs.ends[rows].T)
        results = [
            {"source": a, "target": b} | x
            for a, b, x in zip(*ends, pa.table(found).to_pylist(), strict=True)
        ]
        return {"results": results, "unknown": list(unknown)}

    def score(self, pairs: Pairs, delta: Delta | None = None) -> tuple[ndarray, dict[str, Any]]:
        """Return the rows whose ends are known, and the columns of their results."""
        if self.entry.level.ends < 2:
            raise InputError("this run predicts nodes, and not pairs.\nUse /v1/predict.")
        rows = np.flatnonzero((pairs.ends >= 0).all(1))
        view = self.engine.view(delta, np.unique(pairs.ends[rows])) if delta else self.engine.stored
        if not isinstance(view, LogView):
            return rows, {
                "score": _finite(self.searcher.of_pairs(view, pairs.ends[rows], pairs.types[rows]))
            }
        found = self._columns(view.of_pairs(pairs, rows))
        if "probability" in found or (self.entry.labels == "number" and "prediction" in found):
            found["score"] = found.get("probability", found["prediction"])
        return rows, found


def _among(names: Names, ids: Sequence[Id], kinds: list[int]) -> ndarray:
    """Return the nodes of those types that have one of the ids."""
    if not ids:
        return np.empty(0, int)
    texts = pa.array(list(map(str, ids)), pa.string())
    nodes = np.concatenate([np.empty(0, int), *(names.find(texts, kind) for kind in kinds)])
    return np.unique(nodes[nodes >= 0])


def _finite(x: ndarray) -> ndarray:
    if not np.isfinite(x).all():
        raise InputError(
            "the result overflows.\nLook for a huge feature or weight, and correct it."
        )
    return x
