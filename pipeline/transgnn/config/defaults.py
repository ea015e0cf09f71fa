"""Replace each `auto` by a value that follows the graph's size and its number of labels.

The values were chosen on validation scores; docs/models.md gives the reasons.
"""

from dataclasses import dataclass
from typing import Any

from transgnn.config.plan import refresh_rows, steps, training_rows
from transgnn.config.schema import Config
from transgnn.config.section import dump

FEW_LABELS = 1000  # training nodes; up to here, what limits a model is overfitting
SMALL_GRAPH = 50_000  # nodes; a batch soon reaches all of them, so depth costs little

WITH_FEW_LABELS = {
    "model.order": "ends",
    "model.input_layer": False,
    "model.residual": False,
    "model.dropout": 0.5,
    "model.input_dropout": 0.5,
    "model.attention_dropout": 0.3,
    "loader.fanout": [10, 10],
    "loader.batch_size": 1024,
    "train.epochs": 500,
    "train.patience": 100,
    "train.lr": 0.01,
    "train.weight_decay": 5e-4,
    "train.consistency": 1.0,
}
WITH_MANY_LABELS = {
    "model.order": "last",
    "model.input_layer": False,
    "model.residual": True,
    "model.dropout": 0.3,
    "model.input_dropout": 0.0,
    "model.attention_dropout": 0.0,
    "loader.fanout": [10, 10],
    "loader.batch_size": 1024,
    "train.epochs": 200,
    "train.patience": 30,
    "train.lr": 0.003,
    "train.weight_decay": 0.0,
    "train.consistency": 0.0,
}


@dataclass(frozen=True)
class Size:
    num_nodes: int
    num_train: int


def resolve(config: Config, size: Size) -> Config:
    """Return `config` with no `auto` left in what is learned."""
    values = dict(WITH_FEW_LABELS if size.num_train <= FEW_LABELS else WITH_MANY_LABELS)
    if config.model.kind == "transgnn" and config.model.order.isupper():
        values["loader.fanout"] = [10] * config.model.order.count("G")
    return _cheapest_samples(_fill(config, values), size)


def _fill(config: Config, values: dict[str, Any]) -> Config:
    tree = dump(config)
    for key, value in values.items():
        section, name = key.split(".")
        if tree[section][name] == "auto":
            tree[section][name] = value
    return Config.model_validate(tree)


def _cheapest_samples(config: Config, size: Size) -> Config:
    """Keep the cost of the samples near that of the GNN layers alone.

    Computing every sample's state multiplies a batch by k + 1, which only a small graph absorbs.
    Stored states avoid that, but only where an epoch is long enough to pay for their refresh.
    """
    if size.num_nodes <= SMALL_GRAPH:
        return _fill(config, {"model.sample_states": "fresh", "loader.draw": -1})
    stored = _fill(config, {"model.sample_states": "stored", "loader.draw": 4})
    layers = steps(stored, size.num_nodes)
    epoch = training_rows(stored, size.num_nodes, size.num_train)
    if refresh_rows(layers, size.num_nodes) > config.train.refresh_share * epoch:
        return _fill(config, {"model.sample_states": "fresh", "loader.draw": 4})
    if all(step.stored for step in layers if step.reads == "samples"):
        return _fill(config, {"model.sample_states": "stored", "loader.draw": -1})
    return stored
