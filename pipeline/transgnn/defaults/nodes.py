"""The defaults for labels on nodes."""

from dataclasses import replace

import numpy as np

from transgnn.config.learning import MAX_NEAR
from transgnn.config.schema import Config
from transgnn.defaults.positive import has_two_classes
from transgnn.defaults.shared import ALWAYS, BATCH, GraphStats, Values
from transgnn.execution.shards import shards
from transgnn.graph.features import redundancy
from transgnn.graph.homophily import adjusted_homophily
from transgnn.graph.split import Split
from transgnn.graph.store import Graph

FEW_LABELS = 1000  # training nodes; up to here, what limits a model is overfitting
LOW_HOMOPHILY = 0.3  # adjusted; below it, a node must be able to differ from its neighbours
SOME_HOMOPHILY = 0.05  # adjusted; below it, a node's place in the graph says nothing of its label

# For few classification labels on a homophilous graph.
SMOOTH = {
    "encodings.kinds": [],
    "model.share": 0.8,
    "model.residual": False,
    "model.dropout": 0.5,
    "loader.fanout": [10, 10],
    "train.epochs": 300,
    "train.patience": 200,
    "train.weight_decay": 1.5e-3,
    "train.consistency": 1.5,
    "train.detach_last": True,
}


def measure(config: Config, graph: Graph) -> GraphStats:
    """What the model follows reads no test label, nor if inductive any of val."""
    known = graph.examples(Split.TRAIN, config.seed).items
    stats = GraphStats(graph.num_nodes, len(known), graph.facts.num_features)
    if has_two_classes(config, graph.facts):
        parts = (graph.by_rows.labels[x.start : x.stop] for x in shards(graph.num_nodes))
        lead = sum(int((labels == 1).sum() - (labels == 0).sum()) for labels in parts)
        stats = replace(stats, rarer=int(lead <= 0))
    if stats.num_train > FEW_LABELS and not stats.is_small:
        return stats
    if not config.train.inductive:
        known = np.concatenate([known, graph.examples(Split.VAL, config.seed).items[:5000]])
    return replace(stats, homophily=adjusted_homophily(graph, known))


def values(config: Config, stats: GraphStats) -> Values:
    model, samples = config.model, config.samples
    # What the default TransGNN adds to the paper's. A given order names all of the model.
    adds = model.kind == "transgnn" and model.order == "auto"
    near = min(samples.k // 2, MAX_NEAR) if adds and stats.is_small else 0
    found: Values = {"model.bypass": adds, "samples.near": near}
    homophilous = stats.homophily is None or stats.homophily >= LOW_HOMOPHILY
    if config.task.kind == "classification" and stats.num_train <= FEW_LABELS and homophilous:
        if near and samples.near and model.sample_states != "stored":
            found["model.bypass"] = "samples"
        return (
            found | SMOOTH | {"model.input_dropout": round(0.7 * redundancy(stats.num_features), 1)}
        )
    size = BATCH if config.loader.batch_size == "auto" else config.loader.batch_size
    waited = 250 if stats.is_small else 100  # steps
    patience = min(max(waited // -(-stats.num_train // size), 5), 100)
    has_mlp = adds if model.bypass == "auto" else model.bypass is True
    if has_mlp and _suits_communities(config, stats):
        found["encodings.kinds"] = [*ALWAYS["encodings.kinds"], "community"]
    return found | {"train.patience": patience, "train.epochs": max(5 * patience, 100)}


def _suits_communities(config: Config, stats: GraphStats) -> bool:
    """The encoding nearly names a node, so without many labels that follow it, it is memorised.

    Structural features hold it already, and an inductive model is meant for other graphs.
    """
    agree = (stats.homophily or 0) >= SOME_HOMOPHILY and stats.num_train > FEW_LABELS
    return agree and stats.num_features > 0 and not config.train.inductive
