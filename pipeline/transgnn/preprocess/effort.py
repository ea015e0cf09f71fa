"""Raise an approximate search's effort until its recall is met, or the effort is capped."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy import ndarray

from transgnn.preprocess import index
from transgnn.preprocess.cells import Cells
from transgnn.preprocess.keys import values_per_row
from transgnn.preprocess.projection import first_candidates
from transgnn.preprocess.recall import Truth, measured_nodes, recall_by_row, surely
from transgnn.preprocess.search import Search
from transgnn.preprocess.space import Space

MAX_CANDIDATES_PER_SAMPLE = 32
KNOBS = ("probes", "candidates", "nearby")

Meter = Callable[[Search], ndarray]  # a search's recall on each of some random nodes


def recall_meter(space: Space, exact: Search) -> Meter:
    nodes = measured_nodes(space)
    queries = space.queries(nodes)
    truth = exact(space, nodes, queries)[1]
    return lambda search: recall_by_row(search(space, nodes, queries)[1], truth)


def _steps(search: Search, k: int, max_probes: int) -> Iterator[Search]:
    most = MAX_CANDIDATES_PER_SAMPLE * k + 32
    steps = (
        replace(search, probes=min(math.ceil(1.5 * search.probes), max_probes)),
        replace(search, candidates=min(math.ceil(1.5 * search.candidates), most)),
        replace(search, nearby=min(max(2 * search.nearby, 2 * k), most)),
    )
    return (step for step in steps if step != search)


def tune_index(space: Space, exact: Search) -> Search:
    """Take the step that helps most. What a step costs in any FAISS index is not known."""
    k, max_probes = space.settings.count, index.Index(space.folder).max_probes
    measure = recall_meter(space, exact)
    search = replace(exact, method="index", candidates=2 * k + 1, probes=min(2, max_probes))
    recall = measure(search)
    while surely(recall) < space.settings.recall:
        if not (tried := [(step, measure(step)) for step in _steps(search, k, max_probes)]):
            break
        search, recall = max(tried, key=lambda pair: pair[1].mean())
    return replace(search, recall=float(recall.mean()))


def tune_cells(space: Space) -> Search:
    """Take the step that helps most for its cost. Then give back what is not needed."""
    k, target, layout = space.settings.count, space.settings.recall, Cells(space.folder).layout
    measure, most = _cell_meter(space), min(index.MAX_SCANNED, 2 * len(space.span))
    max_probes = max(most // layout.cell_keys, 1)
    # About the nanoseconds of each. Timing them would make the samples differ from run to run.
    rescoring = 40 + values_per_row(space.keys) / 2
    costs = {
        "probes": 100 + layout.cell_keys * (layout.codes / 20 or (4 + layout.width) / 40),
        "candidates": rescoring + 200,
        "nearby": rescoring + 20,
    }

    def gain(step: Search) -> float:
        cost = sum(costs[knob] * (getattr(step, knob) - getattr(search, knob)) for knob in KNOBS)
        return (measure(step).mean() - measure(search).mean()) / cost

    first = 2 * k + 1 if layout.codes else first_candidates(k)
    search = Search("cells", first, min(2, max_probes))
    while surely(measure(search)) < target and (steps := [*_steps(search, k, max_probes)]):
        search = max(steps, key=gain)
    for knob in sorted(KNOBS, key=lambda knob: -costs[knob] * getattr(search, knob)):
        for share in (0.8, 0.9, 0.95):
            less = replace(search, **{knob: math.ceil(share * getattr(search, knob))})
            if surely(measure(less)) >= target:
                search = less
    return replace(search, recall=float(measure(search).mean()))


def _cell_meter(space: Space) -> Meter:
    """A step changes one source of candidates, so the best of each source are remembered."""
    truth = Truth.read(space)
    nodes, queries = truth.nodes, truth.queries

    @lru_cache
    def indexed(probes: int, candidates: int) -> ndarray:
        return Search("cells", candidates, probes)(space, nodes, queries)[0]

    @lru_cache
    def near(count: int) -> ndarray:
        return space.best(nodes, queries, space.nearby(nodes, count))[0]

    @lru_cache
    def recall(probes: int, candidates: int, nearby: int) -> ndarray:
        found = np.hstack([indexed(probes, candidates), near(nearby)])
        return recall_by_row(space.best(nodes, queries, found)[1], truth.scores)

    return lambda search: recall(search.probes, search.candidates, search.nearby)
