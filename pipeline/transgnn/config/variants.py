"""Draw the configs of a search. They follow from the seed, so a second search continues it."""

import json
import math
import random
from dataclasses import dataclass
from typing import Any

from transgnn.config.load import load_config, takes_fractions
from transgnn.config.schema import Config
from transgnn.config.tune import Range
from transgnn.errors import InputError

DRAWS_PER_TRIAL = 100  # then a space is taken to hold no further config


@dataclass(frozen=True)
class Variant:
    values: dict[str, Any]  # of the searched settings
    config: Config

    def __str__(self) -> str:
        return " ".join(_overrides(self.values))


def variants(config: Config) -> list[Variant]:
    """Return up to `tune.trials` different configs from `tune.space`."""
    space, rng = config.tune.space, random.Random(config.seed)
    if not space:
        raise InputError(
            'tune.space is empty.\nName what to search, as in "tune.space.train.lr=[0.003, 0.01]".'
        )
    drawn: dict[str, dict[str, Any]] = {}
    for _ in range(DRAWS_PER_TRIAL * config.tune.trials):
        values = {key: _draw(key, space[key], rng) for key in sorted(space)}
        drawn[repr(values)] = values
        if len(drawn) == config.tune.trials:
            break
    return [_variant(config, values) for values in drawn.values()]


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
