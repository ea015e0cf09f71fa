"""Fit the simple methods for labels, blend them with the model, and score all."""

from dataclasses import asdict
from functools import partial

import numpy as np
from numpy import ndarray

from transgnn.baselines.job import Job
from transgnn.baselines.labels.blended import NETWORK, Blended
from transgnn.baselines.labels.choosing import (
    PARTS,
    POOLED_VALUES,
    Chosen,
    Outputs,
    beside,
    choose,
    final_scores,
)
from transgnn.baselines.labels.excerpt import most_nodes
from transgnn.baselines.labels.method import Fitted
from transgnn.baselines.labels.panel import METHODS, Panel, read_fitted, sample, write_fitted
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


def blend(job: Job, executor: Executor, folder: Folder) -> Facts:
    found = executor.call("export", partial(_compare, job, folder))
    if most := found.pop("shard", None):
        pieces = ranges(range(job.saved.prepared.graph.num_nodes), most)
        fill(executor, "export", "blending", partial(_shard, job, found, folder), pieces, folder)
    return found | executor.call("export", partial(final_scores, job, found["applied"], folder))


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
    task, labels_of = model.node_task, {part: x.labels for part, x in scored.items()}
    chosen = chosen or choose(
        job, task, targets, by_part["val"], labels_of["val"], list(fitted), around is None
    )
    # Without any label to read, as on another graph, the methods have nothing to go by.
    (pool, offsets), found = chosen.applied(
        "blend" if job.known and job.known.facts["count"] else NETWORK, job
    )
    found["chosen"] = asdict(chosen)
    found["applied"] = {"pool": asdict(pool), "offsets": offsets.tolist()}
    ways = {name: chosen.way(name) for name in chosen.methods}
    found |= beside(task, (pool, offsets), ways, by_part, labels_of)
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


def _shard(job: Job, found: Facts, folder: Folder, shard: range) -> Outputs:
    assert job.known
    chosen, nodes = Chosen.of(found["chosen"]), np.arange(shard.start, shard.stop)
    pool, known = chosen.pools["blend"], spread(job.known.folder, "labels")
    panel = Panel(job.saved.prepared.graph, nodes, chosen.targets, known)
    fitted = read_fitted([name for name in chosen.methods if name in pool.weights], folder)
    smooths = len(pool.weights) > 1 + len(fitted)
    return {"outputs": pool(_outputs(job, job.saved.load(), panel, fitted, nodes, smooths))}
