"""Choose on validation how to blend and calibrate some methods' outputs, and compare the result."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy import ndarray

from transgnn.baselines.job import GROUPS, Job, best_baseline, comparison
from transgnn.baselines.labels import deciding
from transgnn.baselines.labels.blended import NETWORK, Blended
from transgnn.baselines.labels.pool import Pool, fit_pool
from transgnn.baselines.labels.targets import Targets
from transgnn.graph.split import Split
from transgnn.storage.artifact import Facts
from transgnn.storage.folder import Folder
from transgnn.tasks.edges import some_of
from transgnn.tasks.metrics import by_class
from transgnn.tasks.task import NodeTask

Outputs = dict[str, ndarray]  # by method
Way = tuple[Pool, ndarray]  # and the offsets
PARTS = {"val": Split.VAL, "test": Split.TEST}
POOLED_VALUES = 2**19  # of validation's outputs
# Where the blend takes a pass over a large graph: the share of the misfit that it must save.
WORTH_A_PASS, MAX_PASSED_OUTPUTS = 0.03, 128


@dataclass(frozen=True)
class Chosen:
    targets: Targets
    pools: dict[str, Pool]  # of each method alone, and "blend"
    offsets: dict[str, list[float]]  # likewise
    shares: dict[str, float]

    @staticmethod
    def of(facts: Facts) -> "Chosen":
        pools = {name: Pool(**pool) for name, pool in facts["pools"].items()}
        return Chosen(Targets(**facts["targets"]), pools, facts["offsets"], facts["shares"])

    @property
    def methods(self) -> list[str]:
        return [name for name in self.pools if name not in (NETWORK, "blend")]

    def way(self, name: str) -> Way:
        return self.pools[name], np.array(self.offsets[name])

    def applied(self, name: str, job: Job) -> tuple[Way, Facts]:
        """Return the way with any threshold of the user's, and what metrics.json says of that."""
        (pool, offsets), positive = self.way(name), job.saved.spec.task.positive
        if job.threshold:
            offsets = deciding.given_offsets(job.threshold, self.targets, positive)
        threshold = deciding.threshold_of(offsets, self.targets, positive)
        return (pool, offsets), {} if threshold is None else {"threshold": threshold}


def choose(
    job: Job,
    task: NodeTask,
    targets: Targets,
    outputs: Outputs,
    labels: ndarray,
    alone: list[str],
    is_cheap: bool = True,
) -> Chosen:
    """`alone` are the methods that are also scored by themselves."""
    some = some_of(POOLED_VALUES // targets.width, len(labels))
    outputs, labels = {name: x[some] for name, x in outputs.items()}, labels[some]
    rows, pools, misfits = targets.rows(labels), {}, {}
    for name in (NETWORK, *alone):
        pools[name], misfits[name] = fit_pool(targets, {name: outputs[name]}, rows)
    if not job.calibrate:
        pools[NETWORK] = Pool({NETWORK: 1.0})
    pools["blend"] = pools[NETWORK]
    if job.blend and (is_cheap or targets.width <= MAX_PASSED_OUTPUTS):
        pool, misfit = fit_pool(targets, outputs, rows)
        whole = len(rows) / 2 if targets.kind == "number" else misfits[NETWORK]
        if misfit < misfits[NETWORK] - (0 if is_cheap else WORTH_A_PASS * whole):
            pools["blend"] = pool
    offsets = {
        name: deciding.chosen_offsets(task, targets, pool(outputs), labels).tolist()
        if job.calibrate
        else [0.0]
        for name, pool in pools.items()
    }
    return Chosen(targets, pools, offsets, pools["blend"].shares(outputs) if len(labels) else {})


def beside(
    task: NodeTask,
    ours: Way,
    ways: dict[str, Way],
    outputs: dict[str, Outputs],
    labels: dict[str, ndarray],
) -> Facts:
    """Score each of `ways` on both parts, and compare `ours` with the best."""

    def scores(way: Way, part: str, rows: Any = slice(None)) -> dict[str, float]:
        task.offsets, own = torch.from_numpy(way[1]), labels[part][rows]
        made = way[0]({name: outputs[part][name][rows] for name in way[0].weights})
        return task.metrics(torch.from_numpy(made), own) if len(own) else {}

    baselines = {name: {part: scores(way, part) for part in PARTS} for name, way in ways.items()}
    if not (best := best_baseline(baselines, score := task.monitor)):
        return {"baselines": baselines}
    name, part = best
    groups = task.turns(labels[part]) % GROUPS
    leads = [
        scores(ours, part, rows).get(score, np.nan) - scores(ways[name], part, rows).get(score, 0)
        for rows in (groups == at for at in range(GROUPS))
    ]
    pair = scores(ours, part)[score], baselines[name][part][score]
    return {"baselines": baselines} | comparison(best, score, *pair, leads)


def final_scores(job: Job, applied: Facts, folder: Folder) -> Facts:
    graph, model, found = job.saved.prepared.graph.by_rows, job.saved.load(), Facts()
    blended = Blended(job.outputs.folder, folder, applied)
    for name, part in PARTS.items():
        found[name] = {}
        if scored := graph.examples(part, job.saved.spec.seed):
            outputs = blended.outputs(model, scored.items)
            found[name] = model.node_task.metrics(outputs, scored.labels)
            if counts := model.node_task.counts(outputs, scored.labels):
                found["classes"] = by_class(graph.facts.classes, *counts)
    return found
