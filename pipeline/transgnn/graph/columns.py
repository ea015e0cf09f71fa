"""How a column of the user's became features. A model keeps these, to treat new data alike."""

from itertools import accumulate
from typing import Any

import numpy as np
from pydantic import BaseModel, SerializationInfo, model_serializer, model_validator

from transgnn.config.registry import COLUMNS
from transgnn.errors import InputError

# Features that no column holds: a flag for a dense column's empty cells, and the node's type.
EMPTY, TYPE = "empty", "type"


class FeatureColumn(BaseModel):
    """A dense column is stored as (given - shift) / scale, after any taming."""

    name: str
    kind: str  # one of `COLUMNS`, or `EMPTY` or `TYPE`
    width: int
    node_type: str = "node"  # for nodes of other types, its features are zero
    table: str = "0"  # its table's place in `data.nodes`, then any feature file's
    shift: list[float] = []  # an entry for each feature
    scale: list[float] = []  # likewise; a sparse column has one for all
    fill: list[float] = []  # what stands for an empty cell, after taming and before scaling
    taming: list[float] = []  # centre and unit: x becomes asinh((x - centre) / unit)
    values: list[str] = []  # of a category or list; one more feature stands for all others
    rarity: list[float] = []  # of words: the weight of each feature
    bounds: list[float] = []  # the least and greatest scaled value that the fit saw

    def given(self, stored: np.ndarray) -> np.ndarray:
        """Return the user's own values of its first feature."""
        values = stored.astype(np.float64) * self.scale[0] + self.shift[0]
        return self.taming[0] + self.taming[1] * np.sinh(values) if self.taming else values

    @model_serializer(mode="wrap")
    def _dump(self, dump: Any, info: SerializationInfo) -> Any:
        """Fingerprints, which leave out defaults, omit `bounds`: the features' digest has them."""
        fields = dump(self)
        if info.exclude_defaults:
            fields.pop("bounds", None)
        return fields

    @model_validator(mode="after")
    def _is_known(self) -> "FeatureColumn":
        if self.kind not in COLUMNS and self.kind not in (EMPTY, TYPE):
            raise InputError(
                f'column "{self.name}" was stored as the kind "{self.kind}", which this '
                "installation lacks.\nUse the version of transgnn-pipeline that trained the model."
            )
        return self


def starts_of(columns: list[FeatureColumn]) -> dict[int, FeatureColumn]:
    """Return them by their first feature."""
    return dict(zip(accumulate((x.width for x in columns), initial=0), columns, strict=False))
