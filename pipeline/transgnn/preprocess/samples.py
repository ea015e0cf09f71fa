"""Attention sampling: each node's top k of S + alpha * (A + I) @ S."""

import sys
from dataclasses import asdict, replace
from functools import partial

import numpy as np
from numpy import ndarray

from transgnn.config.schema import Config
from transgnn.execution.executor import Executor, Stage
from transgnn.execution.gpu import has_nvidia_device
from transgnn.execution.shards import fill
from transgnn.graph.prepared import Prepared
from transgnn.kernels.rows import chunks
from transgnn.preprocess.cells import write_cells
from transgnn.preprocess.effort import recall_meter, tune_cells, tune_index
from transgnn.preprocess.faiss_gpu import has_gpus
from transgnn.preprocess.index import read_part, write_index
from transgnn.preprocess.recall import Truth
from transgnn.preprocess.search import Search
from transgnn.preprocess.search_size import GPU_SPEED, is_minor, is_small, may_suit_gpu
from transgnn.preprocess.space import Space
from transgnn.storage.artifact import SCRATCH, Facts
from transgnn.storage.folder import Folder

EXACT_RECALL = 0.999  # from here on, a search in float16 counts as exact
TUNED = "search.json"


def make_samples(prepared: Prepared, config: Config, executor: Executor, folder: Folder) -> Facts:
    """Search each node type apart. Return the largest one's search, with the recall over all."""
    graph, searches = prepared.graph, []
    try:
        for span in filter(None, graph.facts.spans):
            space = Space(prepared, config.samples, folder / SCRATCH / f"index-{span.start}", span)
            searches.append((space, _set_up(space, config, executor)))
        on_gpu = any(search.method == "gpu" or search.faiss_gpu for _, search in searches)
        stage: Stage = "search" if on_gpu else "preprocess"
        fill(executor, stage, "samples", partial(_shard, searches), graph.num_nodes, folder)
    finally:
        if gpu_search := sys.modules.get("transgnn.preprocess.gpu_search"):
            gpu_search.release_keys()
        read_part.cache_clear()
    recall = sum(len(space.span) * search.recall for space, search in searches) / graph.num_nodes
    largest = max(searches, key=lambda pair: len(pair[0].span))[1]
    by_faiss = {
        "device": "cuda" if largest.faiss_gpu else "cpu",
        "search": "cells" if largest.method == "cells" else f"FAISS {largest.method}",
    }
    return asdict(largest) | {"recall": recall, "path": largest.path or by_faiss}


def _set_up(space: Space, config: Config, executor: Executor) -> Search:
    if not space.folder.exists(TUNED):
        # Ask for a GPU only where it may pay.
        pays = may_suit_gpu(space.prepared.graph.facts, space.span, space.settings.count)
        stage: Stage = "search" if pays else "preprocess"
        search = executor.call(stage, partial(_in_one_task, space, config))
        if search and search.method != "index":
            return search
        if not search:
            Truth.find(space, executor)
            write_cells(space, executor)
            search = executor.call("preprocess", partial(tune_cells, space))
        space.folder.write_json(TUNED, asdict(search))
    return Search(**space.folder.read_json(TUNED))


def _in_one_task(space: Space, config: Config) -> Search | None:
    """Return the search that suits this task's hardware, or None if that is one by cells."""
    facts, settings, shape = space.prepared.graph.facts, space.settings, space.keys.shape
    allow_gpu = config.train.device != "cpu"
    exact = Search("exact", settings.count + 1, faiss_gpu=allow_gpu and has_gpus())
    if settings.index in ("auto", "exact") or not settings.count or is_minor(space.span, facts):
        if is_small(*shape) or not settings.count:
            return exact
        may_pay = allow_gpu and may_suit_gpu(facts, space.span, settings.count)
        if may_pay and (on_gpu := _on_gpu(space, config, exact)):
            return on_gpu
        if settings.index == "exact" or (exact.faiss_gpu and is_small(*shape, GPU_SPEED)):
            return exact
    if settings.index == "auto" and settings.partition != "nodes" and not exact.faiss_gpu:
        return None
    write_index(space.keys, settings.index, space.folder, exact.faiss_gpu)
    return tune_index(space, exact)


def _on_gpu(space: Space, config: Config, exact: Search) -> Search | None:
    """Return the search in float16, unless it does not fit, or rounding loses too much."""
    if not (has_nvidia_device() or "torch" in sys.modules):  # it takes seconds to import
        return None
    import torch

    from transgnn.kernels.paths import path_of, recording
    from transgnn.preprocess.gpu_search import SPARE, gpu, suits_gpu

    settings = space.settings
    search = replace(exact, method="gpu", candidates=exact.candidates + SPARE)
    with recording() as forms:
        if not suits_gpu(*space.keys.shape, config.memory, exact.faiss_gpu):
            return None
        recall = float(recall_meter(space, exact)(search).mean())
    if recall < (EXACT_RECALL if settings.index == "exact" else settings.recall):
        return None
    return replace(search, recall=recall, path=path_of(gpu(), torch.float16, forms))


def _shard(searches: list[tuple[Space, Search]], shard: range) -> dict[str, ndarray]:
    found = []
    for space, search in searches:
        width = max(space.keys.shape[1], 4 * (search.candidates + search.nearby))
        if search.method == "cells":  # the more queries visit a cell together, the quicker
            width = max(width, 8 * search.probes) // 2
        own = range(max(shard.start, space.span.start), min(shard.stop, space.span.stop))
        found += [search(space, nodes, space.queries(nodes)) for nodes in chunks(own, width)]
    samples, scores = map(np.concatenate, zip(*found, strict=True))
    return {"samples": samples, "scores": scores}
