"""The defaults for labels on nodes."""

from dataclasses import replace

import numpy as np

from transgnn.config.learning import MAX_NEAR
from transgnn.config.schema import Config
from transgnn.defaults.positive import has_two_classes
from transgnn.defaults.shared import ALWAYS, BATCH, GraphStats, Values, is_default_model
from transgnn.execution.shards import shards
from transgnn.graph.features import redundancy
from transgnn.graph.homophily import adjusted_homophily
from transgnn.graph.split import Split
from transgnn.graph.store import Graph
from transgnn.loader.reach import NEVER_IN_PLACE

FEW_LABELS = 1000  # training nodes; up to here, what limits a model is overfitting
RARE = 0.1  # of two classes; ROC AUC then says little about the top of the ranking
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
    degree = graph.facts.num_edges / graph.num_nodes
    stats = GraphStats(graph.num_nodes, len(known), graph.facts.num_features, degree=degree)
    if has_two_classes(config, graph.facts):
        parts = (graph.by_rows.labels[x.start : x.stop] for x in shards(graph.num_nodes))
        lead = sum(int((labels == 1).sum() - (labels == 0).sum()) for labels in parts)
        share = float(graph.examples(Split.TRAIN, config.seed).labels.mean()) if len(known) else 0.5
        stats = replace(stats, rarer=int(lead <= 0), is_rare=min(share, 1 - share) < RARE)
    if stats.num_train > FEW_LABELS and not stats.is_small:
        return stats
    if not config.train.inductive:
        known = np.concatenate([known, graph.examples(Split.VAL, config.seed).items[:5000]])
    return replace(stats, homophily=adjusted_homophily(graph, known))


def values(config: Config, stats: GraphStats) -> Values:
    model, samples = config.model, config.samples
    adds, k = is_default_model(config), samples.count
    near = min(int(k // 2 * stats.smallness + 0.5), MAX_NEAR) * adds
    found: Values = {"model.bypass": adds, "samples.near": near}
    if stats.is_rare and not config.task.custom:
        found["train.monitor"] = "average_precision"
    if not stats.searches:
        found |= {"samples.k": 0, "samples.near": 0, "model.order": "none"}
    homophilous = stats.homophily is None or stats.homophily >= LOW_HOMOPHILY
    if config.task.kind == "classification" and stats.num_train <= FEW_LABELS and homophilous:
        if (
            near
            and stats.is_small
            and stats.searches
            and samples.near
            and model.sample_states != "stored"
        ):
            found["model.bypass"] = "samples"
        return (
            found | SMOOTH | {"model.input_dropout": round(0.7 * redundancy(stats.num_features), 1)}
        )
    size = BATCH if config.loader.batch_size == "auto" else config.loader.batch_size
    # A step hides its own labels, so the layers learn to read them only if there are others.
    found["features.labels"] = adds and stats.num_train > size and not config.train.inductive
    found["model.input_dropout"] = 0.3 * (adds and stats.num_features > NEVER_IN_PLACE)
    found["train.average"] = 30 if adds and config.model.id_embeddings is not True else 1
    waited = round(100 + (50 if adds else 150) * stats.smallness)  # steps; its epochs cost more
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
