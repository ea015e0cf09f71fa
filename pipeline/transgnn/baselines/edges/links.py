"""Set a link predictor beside Adamic-Adar and the targets' degrees, and blend them."""

from functools import partial

import numpy as np
from numpy import ndarray

from transgnn.baselines.edges.scorers import ADAMIC_ADAR, NETWORK, POPULARITY, Weights
from transgnn.baselines.edges.weighing import Candidates
from transgnn.baselines.job import GROUPS, Job, best_baseline, comparison, noise
from transgnn.execution.executor import Executor
from transgnn.graph.split import Split
from transgnn.kernels.negatives import common_neighbours
from transgnn.loader.remote import tensor_of
from transgnn.storage.artifact import Facts
from transgnn.storage.folder import Folder
from transgnn.storage.spread import spread
from transgnn.tasks.edges import some_of
from transgnn.tasks.link import MAX_EDGES, Link, link_metrics, link_pairs
from transgnn.tasks.relations import MAX_PAIRS
from transgnn.tasks.triples import Triples

WEIGHED_EDGES = 2**12
Scores = dict[str, ndarray]  # by method: of an edge, and then of its negatives


def blend(job: Job, executor: Executor, folder: Folder) -> Facts:
    return executor.call("export", partial(_blend, job))


def _blend(job: Job) -> Facts:
    chosen, k = job.earlier and job.earlier.facts["chosen"], job.saved.spec.task.k
    if job.saved.prepared.graph.facts.reads_held_out:
        return {"chosen": chosen}
    scores = {part.name.lower(): _scores(job, part) for part in (Split.VAL, Split.TEST)}
    chosen = chosen or _weights(job, scores["val"])
    ways = {name: {name: 1.0} for name in (ADAMIC_ADAR, POPULARITY)}

    def measured(weights: Weights) -> dict[str, dict[str, float]]:
        return {part: _measured(x, weights, k) for part, x in scores.items()}

    found: Facts = {"chosen": chosen, "baselines": {x: measured(ways[x]) for x in ways}}
    if chosen["shares"]:
        blended = measured(chosen["weights"])  # the filtered ranks stay the model's own
        found |= {part: job.outputs.facts[part] | x for part, x in blended.items()}
        found["blend"] = chosen["shares"]
    if job.saved.spec.task.score != "cosine":
        known = Triples(job.saved.prepared.graph)
        for name, own in found["baselines"][POPULARITY].items():
            own |= known.filtered(known.held_out(Split[name.upper()], MAX_PAIRS), known.popularity)
    if best := best_baseline(found["baselines"], "roc_auc"):
        name, part = best
        ours, theirs = (job.outputs.facts | found)[part], found["baselines"][name][part]
        leads = _leads(scores[part], chosen["weights"], ways[name], "roc_auc")
        found |= comparison(best, "roc_auc", ours["roc_auc"], theirs["roc_auc"], leads)
    return found


def _scores(job: Job, part: Split) -> Scores:
    graph = job.saved.prepared.graph.by_rows
    pairs = link_pairs(graph, part, MAX_EDGES)
    if not len(pairs):
        return {}
    sources, targets = pairs[:, 0], pairs[:, 1:]
    starts, stops = graph.incoming.bounds(targets.ravel())
    shared = common_neighbours(graph.outgoing, graph.incoming, sources, targets, by_rarity=True)
    task, x = job.saved.load().task, tensor_of(spread(job.outputs.folder, "x"))
    assert isinstance(task, Link)
    return {
        NETWORK: task.scores(graph, x, tensor_of(pairs)),
        ADAMIC_ADAR: np.log1p(shared),
        POPULARITY: np.log1p(stops - starts, dtype=np.float32).reshape(targets.shape),
    }


def _measured(
    scores: Scores, weights: Weights, k: int, rows: slice = slice(None)
) -> dict[str, float]:
    if not scores or not len(scores[NETWORK][rows]):
        return {}
    return link_metrics(np.sum([x * scores[name][rows] for name, x in weights.items()], 0), k)


def _leads(scores: Scores, ours: Weights, theirs: Weights, *names: str) -> list[float]:
    pairs = (
        [_measured(scores, weights, 1, slice(at, None, GROUPS)) for weights in (ours, theirs)]
        for at in range(GROUPS)
    )
    return [sum(one[name] - other[name] for name in names) for one, other in pairs if one]


def _weights(job: Job, val: Scores) -> Facts:
    """The blend is taken only where its lead over the network is beyond the noise."""
    plain: Facts = {"weights": {NETWORK: 1.0}, "shares": {}}
    if not (job.blend and val):
        return plain
    scores = np.stack([x[some_of(WEIGHED_EDGES, len(x))] for x in val.values()])
    hits = np.eye(1, scores.shape[2], dtype=np.float32).repeat(scores.shape[1], 0)
    found = Candidates(list(val), scores, hits >= 0, hits)
    weights = found.weigh(val) or plain["weights"]
    leads = _leads(val, weights, plain["weights"], "roc_auc", "mrr")
    if np.mean(leads) <= (noise(leads) or np.inf):
        return plain
    return {"weights": weights, "shares": found.shares(weights)}
