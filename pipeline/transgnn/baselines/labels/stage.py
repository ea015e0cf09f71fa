"""Fit the simple methods for labels, blend them with the model, and score all."""

from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy import ndarray

from transgnn.baselines.job import GROUPS, Job, best_baseline, comparison
from transgnn.baselines.labels import deciding
from transgnn.baselines.labels.blended import NETWORK, Blended
from transgnn.baselines.labels.excerpt import most_nodes
from transgnn.baselines.labels.method import Fitted
from transgnn.baselines.labels.panel import METHODS, Panel, read_fitted, sample, write_fitted
from transgnn.baselines.labels.pool import Pool, fit_pool
from transgnn.baselines.labels.propagation import correct_and_smooth
from transgnn.baselines.labels.targets import Targets
from transgnn.execution.executor import Executor
from transgnn.execution.shards import fill, ranges
from transgnn.graph.examples import Examples
from transgnn.graph.split import Split
from transgnn.models.model import Model
from transgnn.preprocess.known import keep_known
from transgnn.storage.artifact import Facts
from transgnn.storage.folder import Folder
from transgnn.storage.spread import spread
from transgnn.tasks.edges import some_of
from transgnn.tasks.metrics import by_class

Outputs = dict[str, ndarray]  # by method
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
        return [name for name in METHODS if name in self.pools]


def blend(job: Job, executor: Executor, folder: Folder) -> Facts:
    found = executor.call("export", partial(_compare, job, folder))
    if most := found.pop("shard", None):
        pieces = ranges(range(job.saved.prepared.graph.num_nodes), most)
        fill(executor, "export", "blending", partial(_shard, job, found, folder), pieces, folder)
    return found | executor.call("export", partial(_score, job, found["applied"], folder))


def _compare(job: Job, folder: Folder) -> Facts:
    """Choose or adopt the blend, and set it beside each method on the same nodes."""
    spec, graph, model = job.saved.spec, job.saved.prepared.graph.by_rows, job.saved.load()
    if job.earlier:
        chosen: Chosen | None = Chosen.of(job.earlier.facts["chosen"])
        assert chosen
        targets, fitted = chosen.targets, read_fitted(chosen.methods, job.earlier.folder)
    else:
        labels = job.seen.by_rows.examples(Split.TRAIN, spec.seed).labels
        chosen, targets, fitted = None, Targets.of(spec.task, graph.facts, labels), {}
    (train, *parts), around = sample(spec, graph, targets.width)
    scored, panel = dict(zip(PARTS, parts, strict=True)), None
    if job.known:
        known = spread(job.known.folder, "labels")
        panel, nodes = Panel(graph, around, targets, known), spread(job.known.folder, "nodes")[:]
        fitted = fitted if chosen else _fit(job, panel, targets, train, scored["val"])
        write_fitted(fitted, folder)
        keep_known(graph, nodes, known[nodes], folder)
    # The whole graph's outputs cost little more than those of its test nodes.
    is_whole = around is None and job.blend
    nodes = np.arange(graph.num_nodes) if is_whole else np.concatenate([x.items for x in parts])
    outputs = _outputs(job, model, panel, fitted, nodes, job.blend)
    first = len(scored["val"])
    places = [x.items for x in parts] if is_whole else np.split(np.arange(len(nodes)), [first])
    by_part = {
        part: {name: x[at] for name, x in outputs.items()}
        for part, at in zip(PARTS, places, strict=True)
    }
    chosen = chosen or _choose(job, model, targets, by_part["val"], scored["val"], around is None)
    # Without any label to read, as on another graph, the methods have nothing to go by.
    own = "blend" if job.known and job.known.facts["count"] else NETWORK
    pool, offsets = chosen.pools[own], np.array(chosen.offsets[own])
    if job.threshold:
        offsets = deciding.given_offsets(job.threshold, targets, spec.task.positive)
    found: Facts = {
        "chosen": asdict(chosen),
        "applied": {"pool": asdict(pool), "offsets": offsets.tolist()},
    }
    found |= _beside(job, model, chosen, (pool, offsets), by_part, scored)
    if (threshold := deciding.threshold_of(offsets, targets, spec.task.positive)) is not None:
        found["threshold"] = threshold
    if len(pool.weights) == 1:
        return found
    if is_whole:
        folder.save("outputs", pool(outputs))
    return found | {"blend": chosen.shares, "shard": most_nodes(graph, targets.width, spec.memory)}


def _fit(
    job: Job, panel: Panel, targets: Targets, train: Examples, val: Examples
) -> dict[str, Fitted]:
    if job.seen != job.saved.prepared.graph:  # inductive, so it has no validation node
        (train, val, _), around = sample(job.saved.spec, job.seen, targets.width)
        panel = Panel(job.seen, around, targets, job.saved.spec.seed)
    return panel.fit(list(METHODS), train, val[some_of(POOLED_VALUES // targets.width, len(val))])


def _outputs(
    job: Job,
    model: Model,
    panel: Panel | None,
    fitted: dict[str, Fitted],
    nodes: ndarray,
    smooths: bool,
) -> Outputs:
    network = partial(Blended(job.outputs.folder).network, model)
    found = {NETWORK: network(nodes)} | (panel.outputs(fitted, nodes) if panel else {})
    if panel and smooths:
        everyone = network(panel.setting.part.nodes)
        found |= correct_and_smooth(panel.setting, everyone, panel.places(nodes))
    return found


def _choose(
    job: Job, model: Model, targets: Targets, outputs: Outputs, val: Examples, is_cheap: bool
) -> Chosen:
    some = some_of(POOLED_VALUES // targets.width, len(val))
    outputs, labels = {name: x[some] for name, x in outputs.items()}, val.labels[some]
    rows, pools, misfits = targets.rows(labels), {}, {}
    for name in (name for name in (NETWORK, *METHODS) if name in outputs):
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
        name: deciding.chosen_offsets(model.node_task, targets, pool(outputs), labels).tolist()
        if job.calibrate
        else [0.0]
        for name, pool in pools.items()
    }
    return Chosen(targets, pools, offsets, pools["blend"].shares(outputs) if val else {})


def _beside(
    job: Job,
    model: Model,
    chosen: Chosen,
    ours: tuple[Pool, ndarray],
    outputs: dict[str, Outputs],
    scored: dict[str, Examples],
) -> Facts:
    task = model.node_task
    ways = {name: (chosen.pools[name], np.array(chosen.offsets[name])) for name in chosen.methods}

    def scores(way: tuple[Pool, ndarray], part: str, rows: Any = slice(None)) -> dict[str, float]:
        task.offsets, labels = torch.from_numpy(way[1]), scored[part].labels[rows]
        made = way[0]({name: outputs[part][name][rows] for name in way[0].weights})
        return task.metrics(torch.from_numpy(made), labels) if len(labels) else {}

    baselines = {name: {part: scores(way, part) for part in PARTS} for name, way in ways.items()}
    if not (best := best_baseline(baselines, score := task.monitor)):
        return {"baselines": baselines}
    name, part = best
    labels = scored[part].labels
    order = np.argsort(labels if labels.ndim == 1 else labels.sum(1), kind="stable")
    leads = [
        scores(ours, part, rows).get(score, np.nan) - scores(ways[name], part, rows).get(score, 0)
        for rows in (order[at::GROUPS] for at in range(GROUPS))
    ]
    pair = scores(ours, part)[score], baselines[name][part][score]
    return {"baselines": baselines} | comparison(best, score, *pair, leads)


def _shard(job: Job, found: Facts, folder: Folder, shard: range) -> Outputs:
    assert job.known
    chosen, nodes = Chosen.of(found["chosen"]), np.arange(shard.start, shard.stop)
    pool, known = chosen.pools["blend"], spread(job.known.folder, "labels")
    panel = Panel(job.saved.prepared.graph, nodes, chosen.targets, known)
    fitted = read_fitted([name for name in chosen.methods if name in pool.weights], folder)
    smooths = len(pool.weights) > 1 + len(fitted)
    return {"outputs": pool(_outputs(job, job.saved.load(), panel, fitted, nodes, smooths))}


def _score(job: Job, applied: Facts, folder: Folder) -> Facts:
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
