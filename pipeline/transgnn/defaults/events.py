"""The defaults for examples that read events. They follow the training period alone."""

from transgnn.config.schema import Config
from transgnn.config.section import changed
from transgnn.defaults.nodes import RARE
from transgnn.defaults.positive import has_two_classes
from transgnn.defaults.shared import DRAWN, FANOUT, GraphStats, Values
from transgnn.graph.split import Split
from transgnn.graph.store import Graph

MIN_BATCH, MAX_BATCH, STEPS = 64, 1024, 128  # the last, of an epoch
WAITED, MOST_STEPS = 250, 1200
PARENTS, FEW = 3, 50_000


def measure(config: Config, graph: Graph) -> GraphStats:
    rarer, is_rare = 1, False
    if has_two_classes(config, graph.facts):
        rarer, labels = graph.events.facts.labels[0].rarer, graph.examples(Split.TRAIN, 0).labels
        is_rare = bool(len(labels) and (labels == rarer).mean() < RARE)
    count = max(graph.count(Split.TRAIN, config.seed), 1)
    return GraphStats(graph.num_nodes, count, rarer=rarer, is_rare=is_rare)


def values(config: Config, stats: GraphStats) -> Values:
    size = min(max(2 ** (stats.num_train // STEPS).bit_length(), MIN_BATCH), MAX_BATCH)
    steps = -(
        -stats.num_train
        // (size if config.loader.batch_size == "auto" else config.loader.batch_size)
    )
    # Samples multiply a batch, and the histories leave them little to add, so they are asked for.
    asked = changed(config.samples, exclude={"partition"}) or config.export.samples
    searches = bool(asked) or config.model.order not in ("auto", "none")
    found: Values = {
        "encodings.kinds": ["hops"] * searches,
        "model.hidden": 64,
        "model.input_layer": True,
        "model.dropout": 0.1,
        "model.sample_states": "fresh",
        "loader.draw": DRAWN,
        "loader.fanout": [FANOUT],
        "loader.batch_size": size,
        "loader.past": "recent" if _has_timed_edges(config) else "uniform",
        "train.lr": 0.003,
        "train.average": 100,
        "train.patience": min(max(WAITED // steps, 2), 30),
        "train.epochs": min(max(MOST_STEPS // steps, 3), 200),
    }
    if config.data.database:  # a row's other parents are two steps away
        found["loader.fanout"] = [FANOUT, PARENTS]
        if stats.num_train < FEW:  # beside its hundreds of aggregates
            found |= {"train.lr": 0.001, "model.dropout": 0.3}
    if config.task.entry.labels == "number":
        found["train.monitor"] = "mae"
    elif stats.is_rare and not config.task.custom:
        found["train.monitor"] = "average_precision"
    return found | ({} if searches else {"samples.k": 0, "model.order": "none"})


def _has_timed_edges(config: Config) -> bool:
    data = config.data
    return data.has_times if data.database else bool(data.edges[0].time)
