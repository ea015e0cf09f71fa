"""Set a recommender beside the simple methods, and blend them, apart for new users."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from scipy import sparse

from transgnn.baselines.edges.history import History, as_matrix
from transgnn.baselines.edges.item_methods import BASELINES, Settings, choose_settings, fit_chains
from transgnn.baselines.edges.scorers import (
    NEARLY_NEW,
    NETWORK,
    NEW,
    OLD,
    POPULARITY,
    SCORES_AT_ONCE,
    Chain,
    Weights,
    group_of,
    item_scores,
    weighted,
)
from transgnn.baselines.edges.weighing import Candidates
from transgnn.baselines.job import Job, best_baseline, comparison, noise
from transgnn.execution.executor import Executor
from transgnn.execution.shards import ranges
from transgnn.graph.columns import TYPE
from transgnn.graph.split import Split
from transgnn.graph.store import Adjacency
from transgnn.kernels.rescore import keep_best
from transgnn.loader.devices import choose_device
from transgnn.storage.artifact import Facts
from transgnn.storage.folder import Folder
from transgnn.storage.spread import spread
from transgnn.tasks.edges import at_most
from transgnn.tasks.kinds import level_of
from transgnn.tasks.recommendation import ranking_gains

# Pairs of a user and an item: of the test, of validation, and for each method's settings.
TESTED_PAIRS, WEIGHED_PAIRS, TRIED_PAIRS = 2**31, 2**28, 2**26
MIN_USERS, MAX_WEIGHED = 512, 4096
CANDIDATES = 100  # of each method for each user
DEPTH = 3  # times k: the settings follow a longer list than is scored, which chance moves less
TIES = {POPULARITY: 1e-4}


@dataclass(frozen=True)
class Ranker:
    history: History
    held_out: ndarray  # sorted edges
    x: ndarray  # as stored
    items: torch.Tensor  # as exported, on the device that multiplies them

    def users(self, pairs: int) -> ndarray:
        return at_most(max(pairs // len(self.items), MIN_USERS), np.unique(self.held_out[:, 0]))

    def groups(self, users: ndarray) -> ndarray:
        starts, stops = self.history.graph.incoming.bounds(users)
        return group_of(stops - starts, self.history.rows(users))

    def chunks(
        self, users: ndarray, chains: Mapping[str, Chain], network: bool = True
    ) -> Iterator[tuple[ndarray, dict[str, ndarray], sparse.csr_array, sparse.csr_array]]:
        """Yield some users with each method's scores, their known items and their held-out ones."""
        for at in ranges(range(len(users)), max(SCORES_AT_ONCE // len(self.items), 1)):
            seen, scores = self.history.rows(some := users[at]), {}
            if network:
                rows = torch.nn.functional.normalize(torch.tensor(self.x[some]))
                scores[NETWORK] = (rows.to(self.items.device) @ self.items.T).cpu().numpy()
            scores |= {name: item_scores(chain, seen) for name, chain in chains.items()}
            wanted = as_matrix(Adjacency.of_pairs(self.held_out, some), self.history.graph.ends[1])
            yield some, scores, seen, wanted


def blend(job: Job, executor: Executor, folder: Folder) -> Facts:
    return executor.call("export", partial(_blend, job))


def _blend(job: Job) -> Facts:
    spec, graph = job.saved.spec, job.saved.prepared.graph.by_rows
    chosen: Any = job.earlier.facts["chosen"] if job.earlier else None
    if graph.facts.reads_held_out:
        return {"chosen": chosen}
    x, span = spread(job.outputs.folder, "x"), graph.ends[1]
    rows = level_of(spec, graph).exported(
        x[span.start : span.stop], span.start, job.outputs.facts["item_length"]
    )
    items = torch.from_numpy(rows).to(
        choose_device("cpu" if spec.train.device == "cpu" else "auto")
    )
    val, test = (np.asfortranarray(graph.held_out(part)) for part in (Split.VAL, Split.TEST))
    rankers = {
        "val": Ranker(History(graph, val[:0]), val, x, items),
        "test": Ranker(History(graph, val), test, x, items),
    }
    k, first = spec.task.k, rankers["val"]
    settings = chosen["settings"] if chosen else _settings(first, k)
    chains = fit_chains(first.history, settings)
    chosen = chosen or Facts(settings=settings) | _weights(job, first, chains)
    gains = {"val": _gains(first, chains, chosen["weights"], k, WEIGHED_PAIRS)}
    if len(val) and len(test):
        chains = fit_chains(rankers["test"].history, settings)
    gains["test"] = _gains(rankers["test"], chains, chosen["weights"], k, TESTED_PAIRS)

    def means(name: str) -> dict[str, dict[str, float]]:
        return {
            part: {key: float(x.mean()) for key, x in gains[part][name].items()} for part in gains
        }

    found: Facts = {"chosen": chosen, **means("blend"), NETWORK: means(NETWORK)}
    found["baselines"] = {name: means(name) for name in BASELINES}
    if best := best_baseline(found["baselines"], score := f"recall@{k}"):
        ours, theirs = (gains[best[1]][name][score] for name in ("blend", best[0]))
        found |= comparison(best, score, float(ours.mean()), float(theirs.mean()), ours - theirs)
    return found | ({"blend": chosen["shares"]} if chosen["shares"] else {})


def _top(scores: ndarray, seen: sparse.csr_array, k: int) -> ndarray:
    """Return each user's best new items; ties go by id, and -1 pads."""
    numbers = np.tile(np.arange(scores.shape[1], dtype=np.int32), (len(scores), 1))
    numbers[seen.nonzero()] = -1
    return keep_best(np.full(len(scores), -1), numbers, scores, k)[0]


def _hits(top: ndarray, wanted: sparse.csr_array) -> ndarray:
    rows = np.arange(len(top)).repeat(top.shape[1])
    return (wanted[rows, top.clip(0).ravel()].reshape(top.shape) > 0) & (top >= 0)


def _settings(val: Ranker, k: int) -> dict[str, Settings]:
    def score(chain: Chain) -> float:
        total = 0.0
        for _, scores, seen, wanted in val.chunks(users, {"": chain}, network=False):
            hits = _hits(_top(scores[""], seen, DEPTH * k), wanted)
            total += ranking_gains(hits, np.diff(wanted.indptr))[1].sum()
        return total

    users = val.users(TRIED_PAIRS)
    return choose_settings(val.history, score)


def _candidates(val: Ranker, users: ndarray, chains: Mapping[str, Chain]) -> Candidates:
    """Return each method's best items. A user with many held-out ones counts only a little more."""
    names, parts = [NETWORK, *chains], []
    for _, scores, seen, wanted in val.chunks(users, chains):
        top = np.sort(np.hstack([_top(scores[x], seen, CANDIDATES) for x in (NETWORK, *BASELINES)]))
        top[:, 1:][top[:, 1:] == top[:, :-1]] = -1
        values = np.stack([np.take_along_axis(scores[name], top, 1) for name in names])
        hits = _hits(top, wanted) / np.sqrt(np.diff(wanted.indptr), dtype=np.float32)[:, None]
        parts.append((values, top >= 0, hits))
    values, present, hits = zip(*parts, strict=True)
    return Candidates(names, np.hstack(values), np.vstack(present), np.vstack(hits))


def _weights(job: Job, val: Ranker, chains: Mapping[str, Chain]) -> Facts:
    """Return those of each group of users, which differ from the rest as far as its edges show."""
    facts, users = val.history.graph.facts, at_most(MAX_WEIGHED, val.users(WEIGHED_PAIRS))
    user_type, alone = next(iter(facts.node_types)), {NETWORK: 1.0}
    are_described = any(x.node_type == user_type and x.kind != TYPE for x in facts.columns)
    plain = [alone if are_described else {POPULARITY: 1.0}] * 2 + [alone] * 2
    if not (job.blend and len(users)):
        return {"weights": plain, "shares": {}}
    found, groups = _candidates(val, users, chains), val.groups(users)
    common = found[groups > NEW].weigh(found.names)
    # The model has no trained vector of a user whose edges it has not read, but for its features.
    unread = [*chains, *[NETWORK] * are_described]
    general = [name for name in unread if name == NETWORK or chains[name][0].ndim == 1]
    weights = [
        found[groups == NEW].weigh(general, found.weigh([x for x in general if x != NETWORK])),
        found[groups == NEARLY_NEW].weigh(unread, found[groups > NEW].weigh(chains)),
        found[groups == NEARLY_NEW].weigh(found.names, common),
        found[groups == OLD].weigh(found.names, common),
    ]
    # Unless the simple methods add to it beyond chance, the model ranks alone where it can.
    old, depth = found[groups >= NEARLY_NEW], DEPTH * job.saved.spec.task.k
    leads = old.gains(common, depth) - old.gains(alone, depth)
    if not (error := noise(leads)) or leads.mean() <= error / 2:
        weights[NEARLY_NEW], weights[OLD], common = {}, {}, {}
    weights = [TIES | own if own else usual for own, usual in zip(weights, plain, strict=True)]
    return {"weights": weights, "shares": found.shares(common)}


def _gains(
    ranker: Ranker, chains: Mapping[str, Chain], weights: list[Weights], k: int, pairs: int
) -> dict[str, dict[str, ndarray]]:
    """Return each method's scores for each user. Where one knows nothing, popularity decides."""
    found: dict[str, list[tuple[ndarray, ndarray]]] = {
        x: [] for x in (NETWORK, *BASELINES, "blend")
    }
    for users, scores, seen, wanted in ranker.chunks(ranker.users(pairs), chains):
        scores["blend"] = weighted(scores, [weights[group] for group in ranker.groups(users)])
        for name in found:
            values = scores[name]
            if name in chains:
                values = values + np.float32(TIES[POPULARITY]) * chains[POPULARITY][0]
            hits = _hits(_top(values, seen, k), wanted)
            found[name].append(ranking_gains(hits, np.diff(wanted.indptr)))
    keys = f"recall@{k}", f"ndcg@{k}"
    return {
        name: dict(zip(keys, map(np.concatenate, zip(*parts, strict=True)), strict=False))
        for name, parts in found.items()
    }
