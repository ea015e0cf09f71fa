"""How a column of the user's became features. A model keeps these, to treat new data alike."""

from typing import Literal

from pydantic import BaseModel

DenseKind = Literal["number", "vector", "date", "sentence"]
BagKind = Literal["category", "list", "text", "sparse"]  # mostly zeros, and never held dense


class FeatureColumn(BaseModel):
    """A dense column is stored as (given - shift) / scale, after any taming."""

    name: str
    # `empty` flags the empty cells of the dense column of that name, and `type` the node's type.
    kind: Literal[DenseKind, BagKind, "empty", "type"]
    width: int
    node_type: str = "node"  # for nodes of other types, its features are zero
    table: str = "0"  # its table's place in `data.nodes`, then any feature file's
    shift: list[float] = []  # an entry for each feature
    scale: list[float] = []  # likewise; a sparse column has one for all
    fill: list[float] = []  # what stands for an empty cell, after taming and before scaling
    taming: list[float] = []  # centre and unit: x becomes asinh((x - centre) / unit)
    values: list[str] = []  # of a category or list; one more feature stands for all others
