"""The search that `transgnn tune` makes."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from transgnn.config.section import Section

SEARCHABLE = (
    "features.labels",
    "features.structural",
    "samples",
    "encodings",
    "model",
    "loader",
    "train",
    "task.loss",
    "task.negatives",
    "task.hard_negatives",
    "task.temperature",
)


class Range(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    low: float
    high: float
    log: bool = False


def _checked(space: Any, prefix: str = "") -> Any:
    """Return the space with dotted keys, as `tune.space.train.lr=...` gives nested ones."""
    if not isinstance(space, dict):
        return space
    flat: dict[str, Any] = {}
    for name, values in space.items():
        key = f"{prefix}{name}"
        if isinstance(values, dict) and values and not values.keys() & Range.model_fields.keys():
            flat |= _checked(values, f"{key}.")
            continue
        is_searchable = key in SEARCHABLE or key.partition(".")[0] in SEARCHABLE
        if not is_searchable or key in ("train.workers", "train.device"):
            raise ValueError(f"{key} cannot be searched, only how the model is built and trained")
        try:
            span = None if isinstance(values, list) and values else Range.model_validate(values)
        except ValueError:
            raise ValueError(f"{key} needs a list of choices, or a low and a high") from None
        if span and (span.low >= span.high or (span.log and span.low <= 0)):
            raise ValueError(f"{key} needs low < high, and with log, 0 < low")
        flat[key] = span or values
    return flat


class Tune(Section):
    space: Annotated[dict[str, list[Any] | Range], BeforeValidator(_checked)] = Field(
        default_factory=dict
    )
    """For each setting to search, a list of choices or `{low: 0.001, high: 0.1, log: true}`.
    By default [the few that matter most](cluster.md#tuning)."""
    trials: int = Field(16, ge=1, le=10_000)
    """How many configs to try. A space that holds fewer is tried whole."""
    grace_epochs: int = Field(10, ge=1)
    """Epochs that every trial gets. Then, and at each doubling, the worse half is stopped."""
