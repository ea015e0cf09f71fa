"""What the defaults of every level follow, and the values that they have in common."""

from dataclasses import dataclass
from typing import Any

from transgnn.config.learning import USUAL_K
from transgnn.config.schema import Config

Values = dict[str, Any]  # by dotted key

SMALL_GRAPH = 50_000  # nodes; a batch soon reaches all of them, so depth costs little
BATCH = 1024

ALWAYS: Values = {
    "task.score": "cosine",
    "features.structural": False,
    "features.labels": False,
    "samples.k": USUAL_K,
    "samples.update": "none",
    "samples.near": 0,
    "encodings.kinds": ["hops", "degree", "pagerank"],
    "model.gnn": "gat",
    "model.order": "last",
    "model.share": 0.0,
    "model.bypass": False,
    "model.residual": True,
    "model.id_embeddings": False,
    "model.input_layer": False,
    "model.encoders": "linear",
    "model.dropout": 0.3,
    "model.input_dropout": 0.0,
    "model.attention_dropout": 0.0,
    "loader.batch_size": BATCH,
    "loader.past": "uniform",
    "train.monitor": "usual",
    "train.id_lr": 0.03,
    "train.weight_decay": 0.0,
    "train.average": 1,
    "train.consistency": 0.0,
    "train.detach_last": False,
    "export.all_edges": False,
}
# Computing every sample's state multiplies a batch by k + 1, which only a small graph absorbs.
EVERY_SAMPLE: Values = {"model.sample_states": "fresh", "loader.draw": -1}
NARROW, WIDE, NARROW_UP_TO = 64, 128, 24_000  # the widths, and the examples that the first suits
FANOUT, DRAWN = 10, 4


@dataclass(frozen=True)
class GraphStats:
    num_nodes: int
    num_train: int  # examples
    num_features: int = 0
    homophily: float | None = None  # adjusted; where the defaults follow it, and edges show it
    rarer: int = 1  # of two classes
    density: float = 0.0  # the share of the possible edges that training has
    is_rare: bool = False  # that class
    degree: float = FANOUT  # the mean
    edge_types: int = 1
    features_suffice: bool = True  # for links, unless a trial has shown that the edges say more
    searches: bool = True  # unless a trial has shown that the semantic samples would not pay

    @property
    def is_small(self) -> bool:
        return self.num_nodes <= SMALL_GRAPH

    @property
    def smallness(self) -> float:
        """1 for a small graph. What only those can afford fades with it."""
        return min(SMALL_GRAPH / self.num_nodes, 1) ** 2


def by_size(stats: GraphStats) -> Values:
    """The width grows with the examples. There is a third layer where a step can afford it."""
    grown = NARROW * (stats.num_train / NARROW_UP_TO) ** (1 / 3)
    width = min(max(16 * round(grown / 16), NARROW), WIDE)
    reached = BATCH * (1 + min(stats.degree, FANOUT)) ** 2 * (1 + DRAWN * stats.searches)
    depth = 2 + (min(reached, stats.num_nodes) <= SMALL_GRAPH)
    return (EVERY_SAMPLE if stats.is_small else {}) | {
        "model.hidden": width,
        "train.lr": round(0.01 * (NARROW / width) ** 1.75, 4),
        "loader.fanout": [FANOUT] * depth,
    }


def is_default_model(config: Config) -> bool:
    """Whether it gets what the default TransGNN adds to the paper's. An order names all of it."""
    return config.model.kind == "transgnn" and config.model.order == "auto"
