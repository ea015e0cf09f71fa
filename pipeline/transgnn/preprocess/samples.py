"""Attention sampling: each node's top k of S + alpha * (A + I) @ S."""

import math
from dataclasses import asdict, replace
from functools import partial

import numpy as np
from numpy import ndarray

from transgnn.config.learning import Samples
from transgnn.execution.executor import Executor
from transgnn.execution.shards import fill
from transgnn.graph.prepared import Prepared
from transgnn.preprocess.index import Effort, Index, exact_candidates, write_index
from transgnn.preprocess.space import CHUNK_VALUES, Space, chunks
from transgnn.storage.artifact import SCRATCH, Facts
from transgnn.storage.folder import Folder

ALWAYS_EXACT = 25_000  # nodes
EXACT_PRODUCTS = 2e11  # multiplications, some seconds' work
RECALL_ROWS = 2000
MAX_CANDIDATES_PER_SAMPLE = 32


def is_exact(settings: Samples, num_nodes: int, width: int) -> bool:
    small = num_nodes <= ALWAYS_EXACT or num_nodes**2 * max(width, 64) <= EXACT_PRODUCTS
    return settings.index == "exact" or (settings.index == "auto" and small) or not settings.k


def make_samples(
    prepared: Prepared, settings: Samples, executor: Executor, folder: Folder
) -> Facts:
    space = Space(prepared, settings, folder / SCRATCH)
    effort, recall = executor.call("preprocess", partial(_set_up, space))
    work = partial(_search, space, effort)
    fill(executor, "preprocess", "samples", work, prepared.graph.num_nodes, folder)
    return {"recall": recall, "exact": effort is None} | (asdict(effort) if effort else {})


def _set_up(space: Space) -> tuple[Effort | None, float]:
    space.write_keys()
    if is_exact(space.settings, *space.keys().shape):
        return None, 1.0
    if not space.folder.exists("effort.json"):
        write_index(space.keys(), space.settings.index, space.folder)
        effort, recall = _tune(space)
        space.folder.write_json("effort.json", [asdict(effort), recall])
    knobs, recall = space.folder.read_json("effort.json")
    return Effort(**knobs), recall


def _search(space: Space, effort: Effort | None, shard: range) -> dict[str, ndarray]:
    keys, found = space.keys(), []
    index = Index(space.folder) if effort else None
    count = effort.candidates if effort else space.settings.k + 1  # one may be the node itself
    for nodes in chunks(shard, max(keys.shape[1], 4 * count)):
        queries = space.queries(nodes)
        if index and effort:
            candidates = index.candidates(queries, effort)
        else:
            candidates = exact_candidates(keys, queries, count)
        found.append(space.best(nodes, queries, candidates))
    samples, scores = map(np.concatenate, zip(*found, strict=True))
    return {"samples": samples, "scores": scores}


def recall_by_row(scores: ndarray, true_scores: ndarray) -> ndarray:
    """Return the share of each true top k that was found. A tie with the k-th best counts."""
    present = np.isfinite(true_scores)
    last = np.where(present, true_scores, np.inf).min(1, keepdims=True)
    hits = (scores >= last - 1e-6 * np.abs(last)).sum(1)
    return np.where(present.any(1), hits / np.maximum(present.sum(1), 1), 1.0)


def _tune(space: Space) -> tuple[Effort, float]:
    """Raise whichever of probes and candidates helps more, until the recall is met or capped."""
    keys, k, index = space.keys(), space.settings.k, Index(space.folder)
    num_nodes, width = keys.shape
    rows = min(num_nodes, RECALL_ROWS, max(8 * CHUNK_VALUES // width, 100))
    nodes = np.sort(np.random.default_rng(1).choice(num_nodes, rows, replace=False))
    queries = space.queries(nodes)
    truth = space.best(nodes, queries, exact_candidates(keys, queries, k + 1))[1]

    def measure(effort: Effort) -> ndarray:
        return recall_by_row(
            space.best(nodes, queries, index.candidates(queries, effort))[1], truth
        )

    effort = Effort(min(2, index.max_probes), 2 * k + 1)
    recall = measure(effort)
    # Two standard errors to spare, so that the rows not measured meet the target too.
    while recall.mean() - 2 * recall.std() / math.sqrt(rows) < space.settings.recall:
        probes = min(math.ceil(1.5 * effort.probes), index.max_probes)
        candidates = min(math.ceil(1.5 * effort.candidates), MAX_CANDIDATES_PER_SAMPLE * k + 32)
        steps = (replace(effort, probes=probes), replace(effort, candidates=candidates))
        tried = [(step, measure(step)) for step in steps if step != effort]
        if not tried:
            break
        effort, recall = max(tried, key=lambda pair: pair[1].mean())
    return effort, float(recall.mean())
