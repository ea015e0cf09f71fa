"""The defaults for learning from edges."""

import math
from dataclasses import replace

from transgnn.config.schema import Config
from transgnn.defaults.shared import EVERY_SAMPLE, GraphStats, Values
from transgnn.graph.features import WIDE, redundancy
from transgnn.graph.split import Split
from transgnn.graph.store import Graph

FEW_EDGES = 2_000_000  # to train on; up to here, a step can afford to read them all
MAX_BATCH = 32_768


def measure(config: Config, graph: Graph) -> GraphStats:
    sources, targets = graph.ends
    density = graph.by_rows.outgoing.ptr[sources.stop] / (len(sources) * len(targets))
    count = graph.count(Split.TRAIN, config.seed)
    stats = GraphStats(graph.num_nodes, count, graph.facts.num_features, density=float(density))
    return replace(stats, edge_types=len(graph.facts.edge_types))


def values(config: Config, stats: GraphStats) -> Values:
    size = 2 ** round(math.log2(max(stats.num_train / 24, 256)))
    has_ids = config.task.entry.bipartite or not (stats.num_features and stats.features_suffice)
    reads_all = {"loader.fanout": [-1, -1], **EVERY_SAMPLE}
    score = "rotate" if config.data.directed else "distmult" if stats.edge_types > 1 else "cosine"
    return {
        "task.score": score if config.task.kind == "link" and not config.task.custom else "cosine",
        "task.temperature": round(0.75 / math.log(max(0.5 / max(stats.density, 1e-15), 5)), 2),
        "features.structural": has_ids and 0 < stats.num_features <= WIDE,
        "samples.update": "message" if has_ids else "none",
        "encodings.kinds": [],
        "model.gnn": "lightgcn",
        "model.hidden": 64,
        "model.id_embeddings": has_ids,
        "model.dropout": 0.0,
        "model.input_dropout": round(0.5 * redundancy(stats.num_features), 1),
        "loader.batch_size": min(size, MAX_BATCH),
        "train.epochs": 100,
        "train.patience": round(3 + 7 * stats.smallness**4),  # an epoch soon takes minutes
        "train.lr": 0.0003 if has_ids else 0.003,
        "train.id_lr": 0.3,
        "export.all_edges": config.task.kind == "embedding",
    } | (reads_all if stats.num_train <= FEW_EDGES else {"loader.fanout": [10, 10]})
