"""Look up a run's nearest nodes by the user's ids. The search is exact, and needs no torch."""

import os
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from functools import reduce
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transgnn.config.registry import load
from transgnn.errors import InputError, suggestion
from transgnn.graph.store import REVERSED
from transgnn.infer.index_files import IndexFiles
from transgnn.kernels.turning import turn
from transgnn.monitor.progress import say, warn
from transgnn.storage.folder import Folder, located

if TYPE_CHECKING:
    from transgnn.infer.blend_files import Blender

MAX_K = 10_000
AT_ONCE = 256  # ids
SHOWN = 10  # unknown ids
LIVE = ".workflow.asking:matches"
Unknown = Literal["error", "skip"]
Ids = Iterable[str | int] | str | int
Matches = list[dict[str, Any]]
Best = dict[int, tuple[np.ndarray, np.ndarray]]  # by node: the neighbours, and their scores


def similar(
    run: str | os.PathLike[str],
    ids: Ids,
    *,
    k: int = 10,
    type: str | None = None,
    unknown: Unknown = "error",
) -> Matches:
    """Return `{"id", "neighbor", "score"}` for each id's k nearest nodes of its type, by cosine.

    `type` is the ids' node type, where several have them. With `unknown="skip"`, ids that the run
    does not have get a warning and no results.
    """
    if is_updated(run):
        return _asked(run, "similar", ids, unknown, k=k, type=type)
    index = Index(run, k, unknown)
    return index.search(index.nodes(ids, type, usual=-1), is_new=False)


def recommend(
    run: str | os.PathLike[str],
    ids: Ids,
    *,
    k: int = 10,
    type: str | None = None,
    unknown: Unknown = "error",
    relation: str | None = None,
    allowed: Iterable[str | int] | None = None,
    excluded: Iterable[str | int] = (),
) -> Matches:
    """Return `{"id", "neighbor", "score"}` for each id's k best targets that it has no edge to.

    `relation` is the edges' type; by default each target's best. A forecast offers earlier targets
    too. Only `allowed` ids are offered, if those are given, and no `excluded` one. The other
    options are those of `similar`.
    """
    if (excluded := list(excluded)) or allowed is not None or is_updated(run):
        lists = {"allowed": None if allowed is None else list(allowed), "excluded": excluded}
        return _asked(run, "recommend", ids, unknown, k=k, type=type, relation=relation, **lists)
    index = Index(run, k, unknown, relation)
    if not (index.files.forecasts or index.knows_edges):
        raise InputError(
            f"{run} did not learn from edges, so it cannot recommend any.\n"
            "Use similar, or train with task.kind=recommendation or task.kind=link."
        )
    source = index.types[0]["name"] if index.is_bipartite else None
    if source and type not in (None, source):
        raise InputError(f'recommendations are for nodes of type "{source}".\nRemove --type.')
    if index.files.forecasts:
        return _asked(run, "recommend", ids, unknown, k=k, type=type)
    return index.search(index.nodes(ids, source or type, usual=0), is_new=True)


def is_updated(run: str | os.PathLike[str]) -> bool:
    """Such a run has no index of its own."""
    top = Folder(located(run))
    return not top.exists("index") and any(
        x.startswith("patch-") for x in (top / "artifacts").names()
    )


def _asked(
    run: str | os.PathLike[str], route: str, ids: Ids, unknown: Unknown, **others: Any
) -> Matches:
    check_k(others["k"], unknown)
    asked = [ids] if isinstance(ids, str | int) else list(ids)
    return load(LIVE)(run, unknown == "skip", route=route, ids=asked, **others)


def check_k(k: int, unknown: Unknown = "error") -> None:
    if not 1 <= k <= MAX_K:
        raise InputError(f"k cannot be {k:,}.\nChoose 1 to {MAX_K:,}.")
    check_unknown(unknown)


def check_unknown(unknown: Unknown) -> None:
    if unknown not in get_args(Unknown):
        raise InputError(f'unknown cannot be "{unknown}".\nChoose error or skip.')


def mention_unknown(unknown: list[str], asked: int, kind: str, skips: bool) -> None:
    shown = ", ".join(f'"{x}"' for x in unknown[:SHOWN]) + ", ..." * (len(unknown) > SHOWN)
    problem = f"no {kind} has the id{'s' * (len(unknown) > 1)} {shown}"
    problem += f" ({len(unknown):,} of {asked:,} ids)" * (asked > 1)
    if not skips:
        raise InputError(
            f"{problem}.\nWrite ids as in the input. To get the known ids' results, pass "
            '--unknown skip, or in Python unknown="skip".'
        )
    warn(f"{problem}, so there are no results for {'those' if unknown[1:] else 'it'}.")


class Index:
    def __init__(
        self, run: str | os.PathLike[str], k: int, unknown: Unknown, relation: str | None = None
    ) -> None:
        check_k(k, unknown)
        self.k, self.skips, self.files = k, unknown == "skip", IndexFiles(os.fspath(run))
        self.types, self.is_bipartite = self.files.types, self.files.is_bipartite
        self.ids = self.files.ids()
        self.relation = None if relation is None else self.relation_number(relation)
        self.knows_edges = self.files.has("ptr.npy") or self.files.has("indices.npy")

    def relation_number(self, name: str) -> int:
        names = self.files.relations
        for same in (str, str.casefold):
            if same(name) in (known := list(map(same, names))):
                return known.index(same(name))
        cure = suggestion(name, names) if names else "Its scores have none, so leave that out."
        raise InputError(f'the run has no relation "{name}".\n{cure}')

    def nodes(self, ids: Ids, name: str | None, usual: int) -> list[int]:
        """In recommendation, an id that a user and an item both have is of the `usual` type."""
        names = [kind["name"] for kind in self.types]
        if name is not None and name not in names:
            raise InputError(f'there is no node type "{name}".\n{suggestion(name, names)}')
        asked = [str(x) for x in ([ids] if isinstance(ids, str | int) else ids)]
        text, owners = self.ids.cast(pa.large_string()), {x: dict[str, int]() for x in asked}
        for kind in (kind for kind in self.types if name in (None, kind["name"])):
            own = text[kind["start"] : kind["stop"]]
            for at in np.flatnonzero(pc.is_in(own, pa.array(asked, pa.large_string()))).tolist():
                owners[own[at].as_py()][kind["name"]] = kind["start"] + at
        if unknown := [wanted for wanted, found in owners.items() if not found]:
            mention_unknown(unknown, len(owners), name or "node", self.skips)
        for wanted, found in owners.items():
            if len(found) > 1 and not self.is_bipartite:
                raise InputError(
                    f'"{wanted}" is an id in several types: {", ".join(found)}.\nPass --type.'
                )
            if len(found) > 1:
                say(f'"{wanted}" is taken as a node of type {names[usual]}; --type changes that')
        return [list(owners[wanted].values())[usual] for wanted in asked if owners[wanted]]

    def search(self, nodes: list[int], is_new: bool) -> Matches:
        """If `is_new`, search the possible targets, without those that a node has already."""
        matches: Matches = []
        for first in range(0, len(nodes), AT_ONCE):
            some, found = nodes[first : first + AT_ONCE], dict[int, Any]()
            for kind in self.types:
                if own := sorted({node for node in some if kind["start"] <= node < kind["stop"]}):
                    targets = self.types[self.is_bipartite :] if is_new else [kind]
                    found |= self._best(own, targets, is_new)
            matches += self.matches(some, found)
        self.files.require_unchanged()
        return matches

    def matches(self, nodes: list[int], found: Best) -> Matches:
        return [
            {"id": self.ids[node].as_py(), "neighbor": x, "score": score}
            for node in nodes
            for x, score in zip(
                self.ids.take(found[node][0]).to_pylist(), found[node][1].tolist(), strict=True
            )
        ]

    def vectors(self, nodes: np.ndarray, as_targets: bool = False) -> np.ndarray:
        every = np.array([start for kind in self.types for start in kind["parts"]])
        starts = every[np.searchsorted(every, nodes, "right") - 1]
        order = starts.argsort(kind="stable")
        parts = [
            self._part(x, as_targets).reconstruct_batch(nodes[starts == x] - x)
            for x in np.unique(starts).tolist()
        ]
        return np.concatenate(parts)[order.argsort()]

    def queries(self, nodes: np.ndarray, relation: np.ndarray | int | None) -> list[np.ndarray]:
        """Return what meets the targets' vectors: without a `relation`, for each forward one."""
        x = self.vectors(nodes)
        if not self.files.has("turns.npy"):
            return [x]
        turns, names = self.files.array("turns"), self.files.relations or [""]
        forward = [at for at, name in enumerate(names) if not name.endswith(REVERSED)]
        return [turn(x, turns[at]) for at in (forward if relation is None else [relation])]

    def blender(self) -> "Blender | None":
        from transgnn.infer.blend_files import FILE, Blender

        if not self.files.weights:
            return None
        span = range(self.types[self.is_bipartite]["start"], self.types[-1]["stop"])
        return Blender(self.files.weights, self.files.arrays(FILE), span, self._known)

    def _best(self, nodes: list[int], targets: list[Any], is_new: bool) -> Best:
        if is_new and (self.files.weights or self.files.has("turns.npy")):
            return self._blended(nodes, targets)
        queries = self.vectors(np.array(nodes))
        known = [np.append(self._known(node) if is_new else [], node) for node in nodes]
        best = [(np.empty(0, np.int64), np.empty(0, np.float32)) for _ in nodes]
        for start in (start for target in targets for start in target["parts"]):
            part = self._part(start, is_new)
            scores, rows = part.search(queries, min(self.k + max(map(len, known)), part.ntotal))
            for at, (found, top) in enumerate(best):
                kept = (rows[at] >= 0) & ~np.isin(start + rows[at], known[at])
                found, top = (
                    np.append(found, start + rows[at, kept]),
                    np.append(top, scores[at, kept]),
                )
                order = np.lexsort((found, -top))[: self.k]
                best[at] = found[order], top[order]
        return dict(zip(nodes, best, strict=True))

    def _part(self, start: int, is_new: bool) -> Any:
        has_lengths = is_new and self.files.has(f"items-{start}.faiss")
        return self.files.part("items" if has_lengths else "part", start)

    def _blended(self, nodes: list[int], targets: list[Any]) -> Best:
        from transgnn.baselines.edges.scorers import SCORES_AT_ONCE

        span, found, blender = range(targets[0]["start"], targets[-1]["stop"]), {}, self.blender()
        parts = [self._part(start, True) for target in targets for start in target["parts"]]
        for first in range(0, len(nodes), size := max(4 * SCORES_AT_ONCE // len(span), 1)):
            queries = self.queries(np.array(some := nodes[first : first + size]), self.relation)
            blocks = (x.reconstruct_n(0, x.ntotal).T for x in parts)
            network = np.hstack([reduce(np.maximum, (q @ x for q in queries)) for x in blocks])
            for node, scores in zip(
                some, blender.scores(some, network) if blender else network, strict=True
            ):
                known = np.append(self._known(node), [node] * (node in span)).astype(int)
                scores[known - span.start] = -np.inf
                least = np.partition(scores, at := max(len(span) - self.k, 0))[at]
                top = np.flatnonzero((scores >= least) & (scores > -np.inf))
                top = top[np.argsort(-scores[top], kind="stable")[: self.k]]
                found[node] = span.start + top, scores[top]
        return found

    def _known(self, node: int) -> np.ndarray:
        ptr, indices, tested = map(self.files.array, ("ptr", "indices", "test_edges"))
        first, last = bisect_left(tested[:, 0], node), bisect_right(tested[:, 0], node)
        return np.setdiff1d(indices[ptr[node] : ptr[node + 1]], tested[first:last, 1])
