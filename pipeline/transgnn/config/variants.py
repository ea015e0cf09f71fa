"""Draw the configs of a search. They follow from the seed, so a second search continues it."""

import json
import math
import random
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from transgnn.config.load import load_config, takes_fractions
from transgnn.config.schema import Config
from transgnn.config.tune import Range
from transgnn.errors import InputError

DRAWS_PER_TRIAL = 100  # then a space is taken to hold no further config
# None of these changes the samples.
FOR_LABELS: dict[str, Any] = {
    "model.gnn": ["gat", "sage", "gcn"],
    "model.hidden": [64, 128],
    "model.dropout": [0.1, 0.3, 0.5],
    "loader.fanout": [[20, 10], [10, 10, 10], [10, 5, 5, 5, 5]],
    "train.lr": [0.003, 0.01],
}
FOR_EDGES: dict[str, Any] = {
    "model.hidden": [64, 128],
    "task.temperature": [0.07, 0.1, 0.15, 0.2, 0.3],
    "loader.fanout": [[-1], [-1, -1], [10, 10]],
    "train.id_lr": [0.1, 0.3, 0.6],
}
FOR_EVENTS: dict[str, Any] = {
    "model.gnn": ["gat", "sage"],
    "model.hidden": [32, 64, 128],
    "model.dropout": [0.0, 0.1, 0.3],
    "loader.fanout": [[10], [30], [8, 4]],
    "train.lr": [0.001, 0.003],
}


@dataclass(frozen=True)
class Variant:
    values: dict[str, Any]  # of the searched settings
    config: Config

    def __str__(self) -> str:
        return " ".join(_overrides(self.values)) or "the defaults"


def variants(config: Config) -> list[Variant]:
    """Return up to `tune.trials` different configs. Without a space, the defaults are the first."""
    space, rng = config.tune.space or _usual_space(config), random.Random(config.seed)
    drawn: dict[str, dict[str, Any]] = {} if config.tune.space else {"defaults": {}}
    for _ in range(DRAWS_PER_TRIAL * config.tune.trials):
        if len(drawn) == config.tune.trials:
            break
        values = {key: _draw(key, space[key], rng) for key in sorted(space)}
        drawn[repr(values)] = values
    return [_variant(config, values) for values in drawn.values()]


def _usual_space(config: Config) -> dict[str, Any]:
    """Return the part of it that the config leaves open, and that suits the model."""
    model, space = config.model, dict(FOR_LABELS if config.task.entry.labels else FOR_EDGES)
    space = dict(FOR_EVENTS) if config.entry.level.events else space
    if model.order.isupper() or config.train.init_from:
        del space["loader.fanout"]
    if model.kind != "transgnn" or model.layer or config.train.init_from:
        space.pop("model.gnn", None)
    if config.train.init_from or 32 % model.heads:
        del space["model.hidden"]
    space = {key: values for key, values in space.items() if attrgetter(key)(config) == "auto"}
    if not space:
        raise InputError(
            "tune.space is empty, and the config gives every setting that is searched without one."
            '\nName what to search, as in "tune.space.train.lr=[0.003, 0.01]".'
        )
    return space


def _draw(key: str, values: list[Any] | Range, rng: random.Random) -> Any:
    if isinstance(values, list):
        return rng.choice(values)
    if values.log:
        number = math.exp(rng.uniform(math.log(values.low), math.log(values.high)))
    else:
        number = rng.uniform(values.low, values.high)
    return float(f"{number:.3g}") if takes_fractions(key) else round(number)


def _overrides(values: dict[str, Any]) -> list[str]:
    return [f"{key}={x if isinstance(x, str) else json.dumps(x)}" for key, x in values.items()]


def _variant(config: Config, values: dict[str, Any]) -> Variant:
    try:
        chosen = load_config(config, *_overrides(values), "tune=null")
    except InputError as error:
        raise InputError(f"tune.space: {error}") from None
    typed = {key: getattr(getattr(chosen, key.split(".")[0]), key.split(".")[1]) for key in values}
    return Variant(typed, chosen)
