"""Try on validation whether similar nodes know something that a node's surroundings do not."""

import numpy as np
import torch
from numpy import ndarray
from scipy import sparse

from transgnn.baselines.labels.excerpt import Excerpt, Matrix
from transgnn.baselines.labels.panel import Panel, sample
from transgnn.baselines.labels.pool import fit_pool
from transgnn.baselines.labels.targets import Targets
from transgnn.config.learning import USUAL_K, Samples
from transgnn.config.spec import RunSpec
from transgnn.execution.shards import ranges
from transgnn.graph.split import Split
from transgnn.graph.store import Graph
from transgnn.storage.artifact import Facts
from transgnn.tasks.edges import some_of

MIN_ASKED, MAX_ASKED, MAX_KEYS, AT_ONCE = 200, 2000, 2**14, 256
WORTH_A_SEARCH = 0.03  # the share of the misfit that the samples must save


def try_samples(spec: RunSpec, graph: Graph) -> Facts:
    """Pool the linear model and label propagation, without and with the samples' labels."""
    targets = Targets.of(
        spec.task, graph.facts, graph.by_rows.examples(Split.TRAIN, spec.seed).labels
    )
    (train, val, _), around = sample(spec, graph, targets.width)
    if len(val) < MIN_ASKED or len(train) <= USUAL_K:
        return {"pays": True}
    val, keys = val[some_of(MAX_ASKED, len(val))], train[some_of(MAX_KEYS, len(train))]
    panel, rows = Panel(graph, around, targets, spec.seed), targets.rows(val.labels)
    outputs = panel.outputs(panel.fit(["linear", "label_propagation"], train, val), val.items)
    similar = _similar(panel.setting.part, panel.places(val.items), panel.places(keys.items))
    votes = targets.rows(keys.labels)[similar].sum(1) + np.array(targets.prior, np.float32)
    without = fit_pool(targets, outputs, rows)[1]
    gain = (
        without - fit_pool(targets, outputs | {"": targets.outputs(votes / (USUAL_K + 1))}, rows)[1]
    )
    gain /= len(rows) / 2 if targets.kind == "number" else without
    return {"pays": bool(gain >= WORTH_A_SEARCH), "gain": max(float(gain), 0.0), "nodes": len(val)}


def _similar(part: Excerpt, nodes: ndarray, among: ndarray) -> ndarray:
    """Return the places in `among` that the search's score would choose."""

    def unit(x: Matrix) -> Matrix:
        return sparse.diags_array(1 / np.sqrt((x * x).sum(1)).clip(1e-12)) @ x

    keys, found = unit(part.x[among]), []
    for chunk in ranges(range(len(nodes)), AT_ONCE):
        near = part.mean[some := nodes[chunk]]
        read = np.unique(near.indices)
        queries = unit(part.x[some]) + Samples().alpha * (near[:, read] @ unit(part.x[read]))
        scores = keys @ (queries.toarray() if sparse.issparse(queries) else queries).T
        found.append(torch.from_numpy(scores).topk(USUAL_K, 0).indices.T.numpy())
    return np.concatenate(found)
